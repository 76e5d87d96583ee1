#include "proto/frame_reader.h"

#include <endian.h>

#include "proto/buffer.h"
#include "proto/frame_decode.h"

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

/* Progress through one msgpack value whose end may not have arrived. */
struct scan {
    uint64_t size_bytes;
    uint64_t values_due;
};

#define SCAN_START ((struct scan){.values_due = 1})

struct frame_reader {
    struct buffer input;
    size_t taken_bytes;
    struct scan scan;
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
    reader->scan = SCAN_START;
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

static uint32_t load_u32(const uint8_t *bytes)
{
    uint32_t value = 0;
    memcpy(&value, bytes, sizeof value);
    return be32toh(value);
}

static uint64_t load_u64(const uint8_t *bytes)
{
    uint64_t value = 0;
    memcpy(&value, bytes, sizeof value);
    return be64toh(value);
}

/* What follows each of the tags from 0xc0 to 0xdf. */
static const struct shape {
    uint8_t length_bytes;
    uint8_t fixed_bytes;
    uint8_t values_each; /* 0 if the length counts bytes. */
} shapes[32] = {
    [0x04] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* bin */
    [0x07] = {1, 1, 0}, {2, 1, 0}, {4, 1, 0},                        /* ext */
    [0x0a] = {0, 4, 0}, {0, 8, 0},                                   /* float */
    [0x0c] = {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
    [0x10] = {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
    [0x14] = {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    [0x19] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* str */
    [0x1c] = {2, 0, 1}, {4, 0, 1}, {2, 0, 2}, {4, 0, 2},             /* array, map */
};

/* Steps over one tag and what it alone covers. Returns false if its length is still to come. */
static bool scan_tag(struct scan *scan, const uint8_t *tag, size_t size)
{
    struct shape shape = {0};
    uint64_t length = 0;
    if (*tag >= 0x80 && *tag < 0xc0) {
        shape.values_each = *tag < 0x90 ? 2 : *tag < 0xa0;
        length = *tag & (*tag < 0xa0 ? 0x0f : 0x1f);
    } else if (*tag >= 0xc0 && *tag < 0xe0) {
        shape = shapes[*tag - 0xc0];
    }
    if (size <= shape.length_bytes)
        return false;
    for (size_t i = 1; i <= shape.length_bytes; i++)
        length = length << 8 | tag[i];

    scan->size_bytes += 1U + shape.length_bytes + shape.fixed_bytes;
    scan->size_bytes += shape.values_each == 0 ? length : 0;
    scan->values_due += shape.values_each * length - 1;
    return true;
}

/*
 * Returns whether the value is all there. msgpack-c allocates for an array as soon as it sees the
 * count, so it is given only values that have been measured.
 */
static bool scan_value(struct scan *scan, const uint8_t *bytes, size_t size)
{
    while (scan->values_due > 0 && scan->size_bytes < size)
        if (!scan_tag(scan, bytes + scan->size_bytes, size - scan->size_bytes))
            return false;
    return scan->values_due == 0 && scan->size_bytes <= size;
}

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
    uint64_t rows_bytes = load_u32(bytes + SIZE_AT);
    if (!within_limit(reader, rows_bytes) || HEAD_BYTES + rows_bytes > size)
        return 0;

    struct frame *frame = &reader->frame;
    frame->type = FRAME_RECORDS;
    frame->proc = load_u32(bytes + PROC_AT);
    frame->pid = load_u32(bytes + PID_AT);
    frame->tid = load_u32(bytes + TID_AT);
    frame->cpu = load_u32(bytes + CPU_AT);
    frame->count = load_u32(bytes + COUNT_AT);
    reader->rows = NULL;
    if (frame->proc == FRAME_NONE)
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
    struct scan *scan = &reader->scan;
    bool whole = scan_value(scan, bytes, size);
    msgpack_object map;
    if (!within_limit(reader, scan->size_bytes + scan->values_due) || !whole ||
        !unpack(reader, bytes, scan->size_bytes, &map))
        return 0;
    reader->rows = frame_decode(&reader->decoder, &map, &reader->frame);
    return scan->size_bytes;
}

const struct frame *frame_reader_next(struct frame_reader *reader)
{
    size_t size = reader->input.size - reader->taken_bytes;
    if (size == 0 || frame_reader_fault(reader))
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
    reader->scan = SCAN_START;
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
    struct scan scan = SCAN_START;
    msgpack_object object;
    if (!scan_value(&scan, at, (size_t)(end - at)) || !unpack(reader, at, scan.size_bytes, &object))
        return NULL;
    *row += frame_decode_record(&reader->decoder, &object, *row);
    return at + scan.size_bytes;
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
            *row++ =
                (struct record_row){.kind = at[1], .id = load_u32(at + 3), .tsc = load_u64(at + 8)};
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
