#include "proto/trace/fdr_writer.h"

enum { NOTE_NUMBER_BYTES = 6 };

static void write_metadata(struct buffer *out, struct fdr_metadata record)
{
    buffer_append(out, &record, sizeof record);
}

void fdr_write_note(struct buffer *out, struct fdr_writer *writer, struct note note)
{
    for (size_t i = 0; i < NOTE_RECORDS(note.size); i++)
        write_metadata(out, note_encode(&note, i));
    writer->base_tsc = note.tsc;
}

/* A note at the time of the last record. */
static void write_note(struct buffer *out, struct fdr_writer *writer, enum fdr_note tag,
                       uint64_t number)
{
    fdr_write_note(out, writer, (struct note){tag, writer->base_tsc, .number = number});
}

void fdr_write_header(struct buffer *out, uint64_t ticks_per_second, uint64_t buffer_size_bytes)
{
    const uint64_t constant_and_nonstop_tsc = 3;
    uint64_t words[] = {FDR_VERSION | TRACE_FDR << 16 | constant_and_nonstop_tsc << 32,
                        ticks_per_second, buffer_size_bytes};
    buffer_append(out, words, sizeof words);
    buffer_append(out, FDR_XRAYD_MARK, FDR_HEADER_BYTES - sizeof words);
}

void fdr_write_preamble(struct buffer *out, struct fdr_writer *writer)
{
    /*
     * llvm-xray sorts a thread's buffers by WallClock, but takes one to be earlier only if its
     * seconds and its microseconds both are. A serial number in both keeps any number in order.
     */
    uint32_t serial = ++writer->buffer_count;
    writer->state = (struct thread_state){0};
    write_metadata(out, fdr_metadata(FDR_BUFFER_EXTENTS, 0, 0));
    write_metadata(out, fdr_metadata(FDR_NEW_BUFFER, writer->tid, 0));
    write_metadata(out, fdr_metadata(FDR_WALL_CLOCK, serial, serial));
    write_metadata(out, fdr_metadata(FDR_PID, writer->pid, 0));
    write_metadata(out, fdr_new_cpu((uint16_t)writer->cpu, writer->base_tsc));
}

void fdr_write_extents(uint8_t start[FDR_METADATA_BYTES], uint64_t size_bytes)
{
    struct fdr_metadata extents =
        fdr_metadata(FDR_BUFFER_EXTENTS, size_bytes - FDR_METADATA_BYTES, 0);
    memcpy(start, &extents, sizeof extents);
}

static uint32_t advance_to(struct buffer *out, struct fdr_writer *writer, uint64_t tsc)
{
    uint64_t delta = tsc - writer->base_tsc;
    writer->base_tsc = tsc;
    if (delta <= INT32_MAX)
        return (uint32_t)delta;
    write_note(out, writer, FDR_NOTE_NONE, 0);
    return 0;
}

static void write_function(struct buffer *out, struct fdr_writer *writer,
                           const struct record *record)
{
    if (record->unwound)
        fdr_write_note(out, writer, (struct note){FDR_NOTE_UNWOUND, .tsc = record->tsc});
    uint64_t word = fdr_function(record->id, record->kind, advance_to(out, writer, record->tsc));
    buffer_append(out, &word, sizeof word);
}

static void write_arguments(struct buffer *out, const struct record_extra *extra)
{
    const uint64_t *args = extra->data;
    for (size_t i = 0; i < extra->size_bytes / sizeof *args; i++)
        write_metadata(out, fdr_metadata(FDR_CALL_ARGUMENT, args[i], 0));
}

static void write_event(struct buffer *out, struct fdr_writer *writer, const struct record *record,
                        const struct record_extra *payload)
{
    bool typed = record->kind == RECORD_TYPED_EVENT;
    uint16_t type = typed ? (uint16_t)record->id : 0;

    /* llvm-xray rejects a file with an event of size 0. */
    if (payload->size_bytes == 0) {
        writer->base_tsc = record->tsc;
        write_note(out, writer, typed ? FDR_NOTE_EMPTY_TYPED_EVENT : FDR_NOTE_EMPTY_CUSTOM_EVENT,
                   type);
        return;
    }
    uint32_t delta = advance_to(out, writer, record->tsc);
    write_metadata(out, fdr_event(typed ? FDR_TYPED_EVENT : FDR_CUSTOM_EVENT,
                                  (uint32_t)payload->size_bytes, delta, type));
    buffer_append(out, payload->data, payload->size_bytes);
}

void fdr_write_cpu(struct buffer *out, struct fdr_writer *writer, uint32_t cpu, uint64_t tsc)
{
    if (cpu == writer->cpu)
        return;
    writer->cpu = cpu;
    writer->base_tsc = tsc;
    write_metadata(out, fdr_new_cpu((uint16_t)cpu, tsc));
}

static void write_wait(struct buffer *out, struct fdr_writer *writer, enum fdr_note note,
                       uint64_t wait_ns)
{
    for (uint64_t part_ns; wait_ns > 0; wait_ns -= part_ns) {
        part_ns = wait_ns < NOTE_NUMBER_MAX ? wait_ns : NOTE_NUMBER_MAX;
        write_note(out, writer, note, part_ns);
    }
}

void fdr_write_state(struct buffer *out, struct fdr_writer *writer, struct thread_state state)
{
    struct thread_state known = writer->state;
    if (state.stack != known.stack)
        write_note(out, writer, FDR_NOTE_STACK, state.stack);
    if (state.stalled_ticks != known.stalled_ticks)
        write_note(out, writer, FDR_NOTE_STALLED, state.stalled_ticks & NOTE_NUMBER_MAX);
    /* Totals fall where a new thread has taken the id of an old one. */
    if (state.period != known.period || state.blocked_ns < known.blocked_ns ||
        state.preempted_ns < known.preempted_ns || state.unsplit_ns < known.unsplit_ns) {
        write_note(out, writer, FDR_NOTE_PERIOD, state.period);
        known = (struct thread_state){0};
    }
    write_wait(out, writer, FDR_NOTE_BLOCKED, state.blocked_ns - known.blocked_ns);
    write_wait(out, writer, FDR_NOTE_PREEMPTED, state.preempted_ns - known.preempted_ns);
    write_wait(out, writer, FDR_NOTE_UNSPLIT, state.unsplit_ns - known.unsplit_ns);
    if (state.doubt_ns != known.doubt_ns)
        write_note(out, writer, FDR_NOTE_DOUBT, state.doubt_ns & NOTE_NUMBER_MAX);
    writer->state = state;
}

void fdr_write_value(struct buffer *out, struct fdr_writer *writer, uint32_t id, bool is_first,
                     const struct captured *value)
{
    uint8_t bytes[CAPTURED_MAX_BYTES];
    size_t size = captured_store(value, bytes);
    fdr_write_note(out, writer, note_of_value(writer->base_tsc, id, is_first, bytes, size));
}

void fdr_write_record(struct buffer *out, struct fdr_writer *writer, const struct record *record,
                      const struct record_extra *extra)
{
    if (record_is_event(record))
        write_event(out, writer, record, extra);
    else
        write_function(out, writer, record);
    if (record->kind == RECORD_ENTER_ARG)
        write_arguments(out, extra);
}

static void write_gap_detail(struct buffer *out, struct fdr_writer *writer, const struct gap *gap)
{
    write_note(out, writer, FDR_NOTE_GAP_OFFSET, gap->offset);
    size_t length = strnlen(gap->detail, FDR_GAP_DETAIL_MAX_BYTES);
    for (size_t at = 0; at < length; at += NOTE_NUMBER_BYTES) {
        uint64_t text = 0;
        memcpy(&text, gap->detail + at,
               length - at < NOTE_NUMBER_BYTES ? length - at : NOTE_NUMBER_BYTES);
        write_note(out, writer, FDR_NOTE_GAP_DETAIL, text);
    }
}

void fdr_write_gap(struct buffer *out, struct fdr_writer *writer, const struct gap *gap)
{
    if (gap->detail)
        write_gap_detail(out, writer, gap);
    uint64_t lost = gap->lost < FDR_GAP_LOST_UNKNOWN ? gap->lost : FDR_GAP_LOST_UNKNOWN;
    write_note(out, writer, FDR_NOTE_GAP, (uint64_t)gap->cause << FDR_GAP_CAUSE_SHIFT | lost);
}

void fdr_write_clock(struct buffer *out, struct fdr_writer *writer, const struct timebase *timebase)
{
    writer->base_tsc = timebase->tsc;
    write_note(out, writer, FDR_NOTE_CLOCK_RATE, timebase->ticks_per_second);
    write_note(out, writer, FDR_NOTE_CLOCK_SECONDS, timebase->unix_ns / NS_PER_SECOND);
    write_note(out, writer, FDR_NOTE_CLOCK_NANOSECONDS, timebase->unix_ns % NS_PER_SECOND);
}

void fdr_write_muting(struct buffer *out, struct fdr_writer *writer, const struct muting *muting,
                      uint64_t tsc)
{
    writer->base_tsc = tsc;
    for (size_t i = 0; i < muting->count; i++)
        write_note(out, writer, muting->is_over ? FDR_NOTE_UNMUTED : FDR_NOTE_MUTED,
                   muting->ids[i] | (i + 1 < muting->count ? FDR_MUTING_GOES_ON : 0));
}
