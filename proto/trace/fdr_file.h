/*
 * The buffers of an FDR file: hands out their records one by one, names what is damaged, and
 * then finds the next buffer by its first records.
 */
#pragma once

#include "proto/base/byte_stream.h"
#include "proto/trace/fdr_decoder.h"

/* What fdr_buffer_starts_at() reads. */
enum { FDR_SIGNATURE_BYTES = 3 * FDR_METADATA_BYTES };

enum fdr_place {
    FDR_BETWEEN_BUFFERS,
    FDR_BEFORE_THREAD,
    FDR_BEFORE_CPU,
    FDR_IN_BUFFER,
    FDR_IN_PADDING,
    FDR_IN_DAMAGE,
};

struct fdr_file {
    struct fdr_format format;
    uint64_t fixed_buffer_bytes; /* Version 1's size of every buffer, or 0 if unknown. */
    enum fdr_place place;
    uint64_t buffer_end;
    uint64_t unwanted_bytes; /* What is left of a payload that is too large. */
    uint32_t tid;            /* Of the present buffer, or GAP_ANY_THREAD. */
};

struct fdr_damage {
    const char *detail; /* Static. */
    uint64_t offset;
    uint32_t tid; /* Or GAP_ANY_THREAD. */
};

enum fdr_step {
    FDR_STEP_MORE,      /* The stream's piece is used up. */
    FDR_STEP_RECORD,    /* Its payload lasts as a peek's bytes do. */
    FDR_STEP_TOO_LARGE, /* An event, without its payload of over RECORD_PAYLOAD_MAX_BYTES. */
    FDR_STEP_DAMAGE,
};

void fdr_file_init(struct fdr_file *file, const struct trace_header *header);

enum fdr_step fdr_file_next(struct fdr_file *file, struct byte_stream *stream,
                            struct fdr_record *record, struct fdr_damage *damage);

/* Gives up on the present buffer, for a fault at `offset` that the caller found. */
struct fdr_damage fdr_file_reject(struct fdr_file *file, uint64_t offset, const char *detail);

/* No more bytes follow on from these. Returns true if that cuts a buffer short. */
bool fdr_file_break(struct fdr_file *file, const struct byte_stream *stream,
                    struct fdr_damage *damage);

/* How many of the stream's direct bytes the caller may take as little-endian function records. */
static inline size_t fdr_file_direct(const struct fdr_file *file, const struct byte_stream *stream)
{
    if (file->place != FDR_IN_BUFFER || file->format.order != FDR_LITTLE_ENDIAN ||
        file->unwanted_bytes > 0)
        return 0;
    uint64_t left = file->buffer_end - stream->offset;
    return left < byte_stream_direct(stream) ? (size_t)left : byte_stream_direct(stream);
}

/* `format`, with the kind of big-endian order that a buffer's first byte shows. */
struct fdr_format fdr_buffer_format(struct fdr_format format, uint8_t first_byte);
bool fdr_buffer_starts_at(struct fdr_format format, const uint8_t bytes[FDR_SIGNATURE_BYTES]);
/*
 * The first position where a buffer starts, or else the first where fewer than
 * FDR_SIGNATURE_BYTES are left.
 */
size_t fdr_buffer_find(struct fdr_format format, const uint8_t *bytes, size_t size);
