#include "proto/trace/fdr_reader.h"

void fdr_reader_init(struct fdr_reader *reader, const struct trace_header *header,
                     struct expansion *expansion)
{
    *reader = (struct fdr_reader){.header = header, .expansion = expansion};
    fdr_file_init(&reader->file, header);
    expansion->has_notes = header->from_xrayd;
}

static void report_damage(const struct fdr_reader *reader, struct fdr_damage damage)
{
    struct gap gap = {
        .pid = reader->expansion->batcher.pid,
        .tid = damage.tid,
        .lost = GAP_LOST_UNKNOWN,
        .cause = GAP_DAMAGED,
        .detail = damage.detail,
        .offset = damage.offset,
    };
    batcher_add_gap(&reader->expansion->batcher, &gap);
}

static void report_too_large(const struct fdr_reader *reader, const struct fdr_record *event,
                             uint64_t offset)
{
    struct gap gap = {
        .pid = reader->expansion->batcher.pid,
        .tid = reader->file.tid,
        .lost = 1,
        .cause = GAP_LIMIT,
        .detail = FDR_EVENT_TOO_LARGE,
        .offset = offset,
    };
    reader->expansion->base_tsc += (uint64_t)event->delta;
    batcher_add_gap(&reader->expansion->batcher, &gap);
}

static void warn_of_typed_events(struct fdr_reader *reader)
{
    struct batcher *batcher = &reader->expansion->batcher;
    if (reader->has_warned || reader->header->from_xrayd)
        return;
    reader->has_warned = true;
    batcher_flush(batcher);
    batcher->sink.warning(batcher->sink.context,
                          "the trace has typed events, and the stock XRay runtime counts each 16 "
                          "bytes short, which cuts the last records off its buffer, often without "
                          "a sign; record with `xrayctl record` to keep them all");
}

static void follow_buffer(struct fdr_reader *reader, const struct fdr_record *record)
{
    struct batcher *batcher = &reader->expansion->batcher;
    switch (record->kind) {
    case FDR_NEW_BUFFER:
        reader->expansion->unwound = false;
        buffer_clear(&reader->expansion->pieces);
        buffer_clear(&reader->expansion->values.list);
        batcher_switch(batcher, reader->header->version == 2 ? record->id : batcher->pid,
                       record->id, batcher->cpu);
        if (batcher->state.stack || batcher->state.period || batcher->state.stalled_ticks)
            *batcher_change_state(batcher) = (struct thread_state){0};
        break;
    case FDR_PID:
        batcher_switch(batcher, record->id, batcher->tid, batcher->cpu);
        break;
    case FDR_NEW_CPU:
        if (!reader->has_seen_time)
            batcher_infer_clock(batcher, reader->header, record->tsc);
        reader->has_seen_time = true;
        break;
    case FDR_TYPED_EVENT:
        warn_of_typed_events(reader);
        break;
    default:
        break;
    }
}

static void take_record(struct fdr_reader *reader, const struct fdr_record *record, uint64_t end)
{
    follow_buffer(reader, record);
    struct batcher *batcher = &reader->expansion->batcher;
    uint32_t cpu = batcher->cpu;
    bool has_own_cpu = record->has_own_tsc && reader->header->version == 4;
    if (has_own_cpu)
        batcher_switch(batcher, batcher->pid, batcher->tid, record->cpu);
    const char *fault = expansion_take(reader->expansion, record);
    if (has_own_cpu)
        batcher_switch(batcher, batcher->pid, batcher->tid, cpu);
    if (fault)
        report_damage(reader, fdr_file_reject(&reader->file, end - FDR_METADATA_BYTES, fault));
}

void fdr_reader_read(struct fdr_reader *reader, struct byte_stream *stream)
{
    for (;;) {
        size_t taken = expansion_take_run(reader->expansion, stream->piece,
                                          fdr_file_direct(&reader->file, stream));
        if (taken > 0)
            byte_stream_skip(stream, taken);

        bool is_copy = byte_stream_direct(stream) == 0;
        struct fdr_record record = {0};
        struct fdr_damage damage;
        switch (fdr_file_next(&reader->file, stream, &record, &damage)) {
        case FDR_STEP_MORE:
            return;
        case FDR_STEP_RECORD:
            take_record(reader, &record, stream->offset);
            if (is_copy && record.payload_bytes > 0)
                batcher_flush(&reader->expansion->batcher);
            break;
        case FDR_STEP_TOO_LARGE:
            report_too_large(reader, &record, stream->offset - FDR_METADATA_BYTES);
            break;
        case FDR_STEP_DAMAGE:
            if (record.kind == FDR_TYPED_EVENT)
                warn_of_typed_events(reader);
            report_damage(reader, damage);
            break;
        }
    }
}

void fdr_reader_break(struct fdr_reader *reader, const struct byte_stream *stream)
{
    struct fdr_damage damage;
    if (fdr_file_break(&reader->file, stream, &damage))
        report_damage(reader, damage);
}
