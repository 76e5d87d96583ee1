#include "proto/trace/trace_reader.h"

#include <stdlib.h>

#include "proto/trace/basic_reader.h"
#include "proto/trace/fdr_reader.h"
#include "proto/trace/trace_header.h"

/* Leaves room to add a buffer's size to any offset. */
#define OFFSET_MAX (UINT64_C(1) << 62)

struct trace_reader {
    struct byte_stream stream;
    struct expansion expansion;
    const char *refusal;
    bool has_header;
    struct trace_header header;
    union {
        struct fdr_reader fdr;
        struct basic_reader basic;
    };
};

struct trace_reader *trace_reader_new(const struct trace_sink *sink, struct batch_space *space)
{
    struct trace_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    reader->expansion.batcher.sink = *sink;
    reader->expansion.batcher.space = space;
    return reader;
}

void trace_reader_free(struct trace_reader *reader)
{
    if (!reader)
        return;
    byte_stream_release(&reader->stream);
    expansion_release(&reader->expansion);
    free(reader);
}

static void read_header(struct trace_reader *reader)
{
    struct batcher *batcher = &reader->expansion.batcher;
    const uint8_t *bytes = byte_stream_peek(&reader->stream, FDR_HEADER_BYTES);
    if (!bytes)
        return;
    reader->refusal = trace_header_parse(bytes, FDR_HEADER_BYTES, &reader->header);
    if (reader->refusal)
        return;
    byte_stream_skip(&reader->stream, FDR_HEADER_BYTES);

    reader->has_header = true;
    if (reader->header.type == TRACE_FDR)
        fdr_reader_init(&reader->fdr, &reader->header, &reader->expansion);
    else
        reader->basic = (struct basic_reader){.header = &reader->header, .batcher = batcher};
    batcher->sink.header(batcher->sink.context, &reader->header);
    batcher_add_clock(batcher, timebase_from_rate(reader->header.ticks_per_second));
}

static void read_records(struct trace_reader *reader)
{
    batcher_resume(&reader->expansion.batcher);
    if (reader->header.type == TRACE_BASIC) {
        basic_reader_read(&reader->basic, &reader->stream);
    } else {
        fdr_reader_read(&reader->fdr, &reader->stream);
        if (reader->fdr.file.place == FDR_BETWEEN_BUFFERS)
            batcher_flush(&reader->expansion.batcher);
    }
    batcher_pause(&reader->expansion.batcher);
}

const char *trace_reader_feed(struct trace_reader *reader, const uint8_t *bytes, size_t size)
{
    if (reader->refusal)
        return reader->refusal;
    byte_stream_feed(&reader->stream, bytes, size);
    if (!reader->has_header)
        read_header(reader);
    if (reader->has_header)
        read_records(reader);
    if (reader->stream.carry.failed)
        reader->refusal = "out of memory";
    return reader->refusal;
}

static void break_off(struct trace_reader *reader)
{
    batcher_resume(&reader->expansion.batcher);
    batcher_flush(&reader->expansion.batcher);
    if (reader->header.type == TRACE_FDR)
        fdr_reader_break(&reader->fdr, &reader->stream);
    else
        basic_reader_break(&reader->basic, &reader->stream);
}

const char *trace_reader_finish(struct trace_reader *reader)
{
    struct byte_stream *stream = &reader->stream;
    if (reader->refusal)
        return reader->refusal;
    if (reader->has_header)
        break_off(reader);
    else
        reader->refusal =
            trace_header_parse(stream->carry.data, stream->carry.size, &reader->header);
    byte_stream_reset(stream, stream->offset);
    return reader->refusal;
}

void trace_reader_seek(struct trace_reader *reader, uint64_t offset)
{
    if (reader->refusal || offset == reader->stream.offset + byte_stream_unread(&reader->stream))
        return;
    if (!reader->has_header)
        reader->refusal = "a replay must start with the trace's header, at offset 0";
    else if (offset > OFFSET_MAX)
        reader->refusal = "a replay gave an offset that no file has";
    else
        break_off(reader);
    byte_stream_reset(&reader->stream, offset);
}

size_t trace_reader_memory_bytes(const struct trace_reader *reader)
{
    return sizeof *reader + reader->stream.carry.capacity;
}
