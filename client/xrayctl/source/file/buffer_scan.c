#include "xrayctl/source/file/buffer_scan.h"

#include "proto/trace/fdr_writer.h"

void buffer_scan_init(struct buffer_scan *scan, const struct trace_input *input)
{
    scan->input = input;
    fdr_file_init(&scan->file, &input->header);
    scan->offset = FDR_HEADER_BYTES;
    scan->failed = false;
    scan->window_offset = 0;
    scan->window_bytes = 0;
}

/* Sets `size` to how many bytes it returns: a preamble or more, unless the file ends first. */
static const uint8_t *look_at(struct buffer_scan *scan, uint64_t offset, size_t *size)
{
    uint64_t left = scan->input->size_bytes - offset;
    uint64_t wanted = left < FDR_PREAMBLE_BYTES ? left : FDR_PREAMBLE_BYTES;
    uint64_t window_end = scan->window_offset + scan->window_bytes;

    if (offset < scan->window_offset || offset + wanted > window_end) {
        /* Reading ahead pays only where buffers are small, or in a search. */
        bool is_near = offset - scan->offset < 2048 || offset < window_end;
        uint64_t ahead = is_near ? sizeof scan->window : FDR_PREAMBLE_BYTES;
        scan->window_offset = offset;
        scan->window_bytes = (size_t)(left < ahead ? left : ahead);
        if (scan->failed ||
            !trace_input_read_at(scan->input, scan->window, scan->window_bytes, offset)) {
            scan->failed = true;
            scan->window_bytes = 0;
        }
    }
    *size = scan->window_bytes - (size_t)(offset - scan->window_offset);
    return scan->window + (offset - scan->window_offset);
}

/* The size that the buffer at `offset` claims, or 0 if none starts there. */
static uint64_t claimed_bytes(struct buffer_scan *scan, uint64_t offset)
{
    size_t size = 0;
    const uint8_t *bytes = look_at(scan, offset, &size);
    if (size < FDR_METADATA_BYTES)
        return 0;
    struct fdr_format format = fdr_buffer_format(scan->file.format, bytes[0]);
    bool starts = size >= FDR_SIGNATURE_BYTES && fdr_buffer_starts_at(format, bytes);
    if (format.version == 1)
        return starts ? scan->file.fixed_buffer_bytes : 0;

    struct fdr_record extents;
    fdr_decode(&format, bytes, &extents);
    bool is_empty = extents.kind == FDR_BUFFER_EXTENTS && extents.value == 0;
    return starts || is_empty ? FDR_METADATA_BYTES + extents.value : 0;
}

static uint64_t find_buffer(struct buffer_scan *scan, uint64_t offset)
{
    for (;;) {
        size_t size = 0;
        const uint8_t *bytes = look_at(scan, offset, &size);
        if (size < FDR_SIGNATURE_BYTES)
            return scan->input->size_bytes;
        size_t at = fdr_buffer_find(scan->file.format, bytes, size);
        offset += at;
        if (size - at >= FDR_SIGNATURE_BYTES)
            return offset;
    }
}

static void read_time(struct buffer_scan *scan, struct span *span)
{
    size_t size = 0;
    const uint8_t *bytes = look_at(scan, span->offset, &size);
    for (size_t at = 0; at < FDR_PREAMBLE_BYTES && at + FDR_METADATA_BYTES <= size;
         at += FDR_METADATA_BYTES) {
        struct fdr_format format = fdr_buffer_format(scan->file.format, bytes[0]);
        struct fdr_record record;
        fdr_decode(&format, bytes + at, &record);
        if (record.kind == FDR_WALL_CLOCK)
            span->wall_us = record.value * 1000000 + record.microseconds;
        if (record.kind == FDR_NEW_CPU) {
            span->tsc = record.tsc;
            return;
        }
    }
}

bool buffer_scan_next(struct buffer_scan *scan, struct span *span)
{
    uint64_t file_end = scan->input->size_bytes;
    if (scan->offset == file_end)
        return false;
    *span = (struct span){.offset = scan->offset};
    uint64_t size = claimed_bytes(scan, scan->offset);
    /* xrayd writes buffers in order, and a clock note holds for all that follow it. */
    if (size != FDR_METADATA_BYTES && !scan->input->header.from_xrayd)
        read_time(scan, span);

    uint64_t end = scan->offset + size;
    span->irregular =
        size == 0 || end > file_end || (end < file_end && claimed_bytes(scan, end) == 0);
    scan->offset = span->irregular ? find_buffer(scan, scan->offset + 1) : end;
    span->size_bytes = scan->offset - span->offset;
    return !scan->failed;
}
