#include "proto/trace/fdr_file.h"

#define BUFFER_PLAUSIBLE_MAX_BYTES (UINT64_C(1) << 40)

void fdr_file_init(struct fdr_file *file, const struct trace_header *header)
{
    uint64_t size = header->buffer_size_bytes;
    bool plausible = size >= FDR_SIGNATURE_BYTES && size <= BUFFER_PLAUSIBLE_MAX_BYTES;
    *file = (struct fdr_file){
        .format = {header->version, header->big_endian ? FDR_BIG_ENDIAN : FDR_LITTLE_ENDIAN},
        .fixed_buffer_bytes = plausible ? size : 0,
        .tid = GAP_ANY_THREAD,
    };
}

struct fdr_format fdr_buffer_format(struct fdr_format format, uint8_t first_byte)
{
    if (format.order != FDR_LITTLE_ENDIAN)
        format.order = first_byte & 0x80 ? FDR_BIG_ENDIAN : FDR_BIG_ENDIAN_SWAPPED;
    return format;
}

bool fdr_buffer_starts_at(struct fdr_format format, const uint8_t bytes[FDR_SIGNATURE_BYTES])
{
    format = fdr_buffer_format(format, bytes[0]);
    if (format.version == 1)
        return fdr_kind(&format, bytes[0]) == FDR_NEW_BUFFER &&
               fdr_kind(&format, bytes[16]) == FDR_WALL_CLOCK &&
               fdr_kind(&format, bytes[32]) == FDR_NEW_CPU;

    if (fdr_kind(&format, bytes[0]) != FDR_BUFFER_EXTENTS ||
        fdr_kind(&format, bytes[16]) != FDR_NEW_BUFFER ||
        fdr_kind(&format, bytes[32]) != FDR_WALL_CLOCK)
        return false;
    uint64_t size = load_u64(bytes + 1, format.order != FDR_LITTLE_ENDIAN);
    return size >= FDR_SIGNATURE_BYTES && size <= BUFFER_PLAUSIBLE_MAX_BYTES;
}

size_t fdr_buffer_find(struct fdr_format format, const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    while (size - at >= FDR_SIGNATURE_BYTES && !fdr_buffer_starts_at(format, bytes + at))
        at++;
    return at;
}

struct fdr_damage fdr_file_reject(struct fdr_file *file, uint64_t offset, const char *detail)
{
    file->place = FDR_IN_DAMAGE;
    file->buffer_end = UINT64_MAX;
    file->unwanted_bytes = 0;
    return (struct fdr_damage){detail, offset, file->tid};
}

static void leave_buffer(struct fdr_file *file)
{
    file->place = FDR_BETWEEN_BUFFERS;
    file->unwanted_bytes = 0;
    file->tid = GAP_ANY_THREAD;
}

bool fdr_file_break(struct fdr_file *file, const struct byte_stream *stream,
                    struct fdr_damage *damage)
{
    bool whole = file->place == FDR_IN_PADDING || file->place == FDR_IN_DAMAGE ||
                 (file->place == FDR_BETWEEN_BUFFERS && byte_stream_unread(stream) == 0);
    *damage = (struct fdr_damage){"the buffer is cut short", stream->offset, file->tid};
    leave_buffer(file);
    return !whole;
}

/* Passes over padding or damage. Returns false if the stream's piece ends first. */
static bool find_buffer(struct fdr_file *file, struct byte_stream *stream)
{
    while (stream->offset < file->buffer_end) {
        size_t size = byte_stream_direct(stream);
        if (size < FDR_SIGNATURE_BYTES)
            size = FDR_SIGNATURE_BYTES;
        const uint8_t *bytes = byte_stream_peek(stream, size);
        if (!bytes)
            return false;
        size_t at = fdr_buffer_find(file->format, bytes, size);
        if (at == 0)
            break;
        uint64_t left = file->buffer_end - stream->offset;
        byte_stream_skip(stream, at < left ? at : (size_t)left);
    }
    leave_buffer(file);
    return true;
}

static bool skip_unwanted(struct fdr_file *file, struct byte_stream *stream)
{
    size_t size = byte_stream_unread(stream);
    if (size > file->unwanted_bytes)
        size = (size_t)file->unwanted_bytes;
    if (size > 0)
        byte_stream_skip(stream, size);
    file->unwanted_bytes -= size;
    return file->unwanted_bytes == 0;
}

static const char *enter_buffer(struct fdr_file *file, const struct fdr_record *record,
                                uint64_t offset)
{
    bool has_extents = file->format.version > 1;
    if (record->kind != (has_extents ? FDR_BUFFER_EXTENTS : FDR_NEW_BUFFER))
        return "no buffer starts where one should";

    /* With a size that cannot be right, the records are still good up to the next buffer. */
    uint64_t size = has_extents ? record->value : file->fixed_buffer_bytes;
    if (size > BUFFER_PLAUSIBLE_MAX_BYTES || (size == 0 && !has_extents))
        size = 2 * BUFFER_PLAUSIBLE_MAX_BYTES;
    file->buffer_end = offset + size + (has_extents ? FDR_METADATA_BYTES : 0);
    file->place = has_extents ? FDR_BEFORE_THREAD : FDR_BEFORE_CPU;
    if (!has_extents)
        file->tid = record->id;
    return NULL;
}

static const char *follow_record(struct fdr_file *file, const struct fdr_record *record)
{
    if (file->place == FDR_BEFORE_THREAD) {
        if (record->kind != FDR_NEW_BUFFER)
            return "the buffer does not name its thread";
        file->tid = record->id;
        file->place = FDR_BEFORE_CPU;
        return NULL;
    }
    switch (record->kind) {
    case FDR_BUFFER_EXTENTS:
    case FDR_NEW_BUFFER:
        return "the buffer is shorter than it claims";
    case FDR_END_OF_BUFFER:
        file->place = FDR_IN_PADDING;
        return NULL;
    case FDR_NEW_CPU:
    case FDR_TSC_WRAP:
        file->place = FDR_IN_BUFFER;
        return NULL;
    case FDR_WALL_CLOCK:
    case FDR_PID:
        return NULL;
    default:
        return file->place == FDR_IN_BUFFER ? NULL : "the buffer does not give its starting time";
    }
}

/* Returns false if the record has not all come. Otherwise sets its `size`, or a `fault`. */
static bool peek_record(struct fdr_file *file, struct byte_stream *stream,
                        struct fdr_record *record, size_t *size, const char **fault)
{
    static const char *const cut = "a record runs past the end of its buffer";
    const uint8_t *bytes = byte_stream_peek(stream, 1);
    if (!bytes)
        return false;
    uint64_t left = file->buffer_end - stream->offset;
    if (file->place == FDR_BETWEEN_BUFFERS) {
        file->format = fdr_buffer_format(file->format, bytes[0]);
        left = FDR_METADATA_BYTES;
    }

    *size = fdr_head_bytes(&file->format, bytes[0]);
    *fault = *size > left ? cut : NULL;
    if (*fault)
        return true;
    bytes = byte_stream_peek(stream, *size);
    if (!bytes)
        return false;
    *fault = fdr_decode(&file->format, bytes, record);
    if (!*fault && record->payload_bytes > left - *size)
        *fault = cut;
    if (*fault || record->payload_bytes > RECORD_PAYLOAD_MAX_BYTES)
        return true;

    *size += record->payload_bytes;
    bytes = byte_stream_peek(stream, *size);
    record->payload = bytes ? bytes + (*size - record->payload_bytes) : NULL;
    return bytes != NULL;
}

enum fdr_step fdr_file_next(struct fdr_file *file, struct byte_stream *stream,
                            struct fdr_record *record, struct fdr_damage *damage)
{
    if (file->unwanted_bytes > 0 && !skip_unwanted(file, stream))
        return FDR_STEP_MORE;
    if (file->place >= FDR_IN_PADDING && !find_buffer(file, stream))
        return FDR_STEP_MORE;
    if (stream->offset == file->buffer_end)
        leave_buffer(file);

    size_t size = 0;
    const char *fault = NULL;
    if (!peek_record(file, stream, record, &size, &fault))
        return FDR_STEP_MORE;
    if (!fault)
        fault = file->place == FDR_BETWEEN_BUFFERS ? enter_buffer(file, record, stream->offset)
                                                   : follow_record(file, record);
    if (fault) {
        *damage = fdr_file_reject(file, stream->offset, fault);
        return FDR_STEP_DAMAGE;
    }

    byte_stream_skip(stream, size);
    if (record->payload_bytes <= RECORD_PAYLOAD_MAX_BYTES)
        return FDR_STEP_RECORD;
    file->unwanted_bytes = record->payload_bytes;
    return FDR_STEP_TOO_LARGE;
}
