#include "proto/frames/frame_reader.h"

#include "proto/base/buffer.h"
#include "proto/base/byte_stream.h"
#include "proto/base/extent.h"
#include "proto/frames/frame_decode.h"

enum {
    FRAME_LIMIT_BYTES = 32 << 20,
    ZONE_BYTES = 256 << 10,
    PLAIN_ROW_BYTES = 16,
    SMALLEST_ROW_BYTES = 2,
};

/* How xrayd starts every `records` frame. The dots stand for big-endian numbers. */
static const char records_head[] = "\x87\xa4type\xa7records\xa4proc\xce....\xa3pid\xce...."
                                   "\xa3tid\xce....\xa3"
                                   "cpu\xce....\xa4size\xce....\xa4rows\xdd....";
enum { HEAD_BYTES = sizeof records_head - 1 };
enum { PROC_AT = 20, PID_AT = 29, TID_AT = 38, CPU_AT = 47, SIZE_AT = 57, COUNT_AT = 67 };

static const bool BIG_END = true;

struct frame_reader {
    struct buffer input;
    size_t taken_bytes;
    size_t needed_bytes; /* The next frame is at least this long. */
    struct frame_decoder decoder;
    struct frame frame;
    const msgpack_object *rows; /* NULL if the frame took the fast path. */
    struct buffer records;
};

struct frame_reader *frame_reader_new(void)
{
    struct frame_reader *reader = calloc(1, sizeof *reader);
    if (!reader || !msgpack_zone_init(&reader->decoder.zone, ZONE_BYTES)) {
        free(reader);
        return NULL;
    }
    return reader;
}

void frame_reader_free(struct frame_reader *reader)
{
    if (!reader)
        return;
    msgpack_zone_destroy(&reader->decoder.zone);
    buffer_release(&reader->input);
    buffer_release(&reader->records);
    free(reader);
}

uint8_t *frame_reader_reserve(struct frame_reader *reader, size_t size)
{
    buffer_consume(&reader->input, reader->taken_bytes);
    reader->taken_bytes = 0;
    return buffer_reserve(&reader->input, size);
}

void frame_reader_commit(struct frame_reader *reader, size_t size)
{
    reader->input.size += size;
}

const char *frame_reader_fault(const struct frame_reader *reader)
{
    return reader->decoder.fault[0] ? reader->decoder.fault : NULL;
}

/* msgpack-c allocates as soon as it sees a count, so it gets only values that were measured. */
static bool unpack(struct frame_reader *reader, const uint8_t *bytes, size_t size,
                   msgpack_object *object)
{
    if (msgpack_unpack((const char *)bytes, size, NULL, &reader->decoder.zone, object) ==
        MSGPACK_UNPACK_SUCCESS)
        return true;
    frame_decoder_fail(&reader->decoder, "a frame", "is not msgpack, or nests too deeply");
    return false;
}

static bool within_limit(struct frame_reader *reader, uint64_t size_bytes)
{
    if (size_bytes > FRAME_LIMIT_BYTES)
        frame_decoder_fail(&reader->decoder, "a frame", "is larger than 32 MiB");
    return size_bytes <= FRAME_LIMIT_BYTES;
}

static bool has_records_head(const uint8_t *bytes, size_t size)
{
    if (size < HEAD_BYTES)
        return false;
    for (size_t i = 0; i < HEAD_BYTES; i++)
        if (records_head[i] != '.' && (uint8_t)records_head[i] != bytes[i])
            return false;
    return true;
}

/* These two return the frame's size, or 0 if it is not all there. */
static size_t read_records_head(struct frame_reader *reader, const uint8_t *bytes, size_t size)
{
    uint64_t rows_bytes = load_u32(bytes + SIZE_AT, BIG_END);
    if (!within_limit(reader, rows_bytes) || HEAD_BYTES + rows_bytes > size)
        return 0;

    struct frame *frame = &reader->frame;
    frame->type = FRAME_RECORDS;
    frame->proc = load_u32(bytes + PROC_AT, BIG_END);
    frame->pid = load_u32(bytes + PID_AT, BIG_END);
    frame->tid = load_u32(bytes + TID_AT, BIG_END);
    frame->cpu = load_u32(bytes + CPU_AT, BIG_END);
    frame->count = load_u32(bytes + COUNT_AT, BIG_END);
    reader->rows = NULL;
    if (frame->proc == ID_NONE)
        frame_decoder_fail(&reader->decoder, "records", "frame has no proc");
    if (frame->count > rows_bytes / SMALLEST_ROW_BYTES)
        frame_decoder_fail(&reader->decoder, "size", "does not match the rows");
    return HEAD_BYTES + rows_bytes;
}

static size_t read_any_frame(struct frame_reader *reader, const uint8_t *bytes, size_t size)
{
    if ((bytes[0] & 0xf0) != 0x80 && bytes[0] != 0xde && bytes[0] != 0xdf) {
        frame_decoder_fail(&reader->decoder, "a frame", "is not a map");
        return 0;
    }
    reader->needed_bytes = extent_of_value(bytes, size);
    msgpack_object map;
    if (!within_limit(reader, reader->needed_bytes) || reader->needed_bytes > size ||
        !unpack(reader, bytes, reader->needed_bytes, &map))
        return 0;
    reader->rows = frame_decode(&reader->decoder, &map, &reader->frame);
    return reader->needed_bytes;
}

const struct frame *frame_reader_next(struct frame_reader *reader)
{
    size_t size = reader->input.size - reader->taken_bytes;
    if (size == 0 || size < reader->needed_bytes || frame_reader_fault(reader))
        return NULL;

    const uint8_t *bytes = reader->input.data + reader->taken_bytes;
    msgpack_zone_clear(&reader->decoder.zone);
    memset(&reader->frame, 0, sizeof reader->frame);
    size = has_records_head(bytes, size) ? read_records_head(reader, bytes, size)
                                         : read_any_frame(reader, bytes, size);
    if (size == 0 || frame_reader_fault(reader))
        return NULL;

    reader->frame.bytes = bytes;
    reader->frame.size_bytes = size;
    reader->taken_bytes += size;
    reader->needed_bytes = 0;
    return &reader->frame;
}

static bool is_plain_row(const uint8_t *at, const uint8_t *end)
{
    return end - at >= PLAIN_ROW_BYTES && at[0] == 0x93 && at[1] <= RECORD_TAIL_EXIT &&
           at[2] == 0xce && at[7] == 0xcf;
}

/* Returns where the row ends, or NULL. Advances `row` if it is one to keep. */
static const uint8_t *read_any_row(struct frame_reader *reader, const uint8_t *at,
                                   const uint8_t *end, struct record_row **row)
{
    size_t size = extent_of_value(at, (size_t)(end - at));
    msgpack_object object;
    if (size > (size_t)(end - at) || !unpack(reader, at, size, &object))
        return NULL;
    *row += frame_decode_record(&reader->decoder, &object, *row);
    return at + size;
}

static void read_fixed_rows(struct frame_reader *reader, struct frame *frame)
{
    struct record_row *row = (void *)buffer_reserve(&reader->records, frame->count * sizeof *row);
    if (!row) {
        frame_decoder_fail(&reader->decoder, "a frame", "does not fit in memory");
        return;
    }
    frame->records = row;

    const uint8_t *at = frame->bytes + HEAD_BYTES;
    const uint8_t *end = frame->bytes + frame->size_bytes;
    for (size_t left = frame->count; left > 0 && at; left--) {
        if (is_plain_row(at, end)) {
            *row++ = (struct record_row){
                .kind = at[1], .id = load_u32(at + 3, BIG_END), .tsc = load_u64(at + 8, BIG_END)};
            at += PLAIN_ROW_BYTES;
        } else {
            at = read_any_row(reader, at, end, &row);
        }
    }
    frame->count = (size_t)(row - frame->records);
    if (at != end)
        frame_decoder_fail(&reader->decoder, "size", "does not match the rows");
}

bool frame_reader_rows(struct frame_reader *reader)
{
    struct frame *frame = &reader->frame;
    if (frame->type == FRAME_RECORDS && !frame->records) {
        if (reader->rows)
            frame->records = frame_decode_records(&reader->decoder, reader->rows, &frame->count);
        else
            read_fixed_rows(reader, frame);
    }
    return !frame_reader_fault(reader);
}
