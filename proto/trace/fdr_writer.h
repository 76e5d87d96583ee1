/*
 * Writes FDR version 5 that llvm-xray reads, with notes for what FDR has no record for.
 * Running out of memory shows in the output buffer's `failed`.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/trace/captured.h"
#include "proto/trace/note.h"
#include "proto/trace/record.h"

/* One thread's records. Zero it, and set `pid` and `tid`. */
struct fdr_writer {
    uint32_t pid;
    uint32_t tid; /* GAP_ANY_THREAD suits clocks, and gaps of no one thread. */
    uint32_t cpu;
    uint64_t base_tsc;
    uint32_t buffer_count;
    struct thread_state state;
};

/* BufferExtents, NewBuffer, WallClock, PID and NewCPUId. */
enum { FDR_PREAMBLE_BYTES = 5 * FDR_METADATA_BYTES };

void fdr_write_header(struct buffer *out, uint64_t ticks_per_second, uint64_t buffer_size_bytes);

/* Starts a buffer, which the functions below fill. Its size is 0 until fdr_write_extents(). */
void fdr_write_preamble(struct buffer *out, struct fdr_writer *writer);
/* Fills in the first record of a buffer of `size_bytes` in all. */
void fdr_write_extents(uint8_t start[FDR_METADATA_BYTES], uint64_t size_bytes);

/* Says where the next records ran, if that is news. `tsc` is the first one's. */
void fdr_write_cpu(struct buffer *out, struct fdr_writer *writer, uint32_t cpu, uint64_t tsc);
/* Says what holds for the next records, as far as that is news. */
void fdr_write_state(struct buffer *out, struct fdr_writer *writer, struct thread_state state);
void fdr_write_note(struct buffer *out, struct fdr_writer *writer, struct note note);
/* Comes before the record of the function `id` that it belongs to. */
void fdr_write_value(struct buffer *out, struct fdr_writer *writer, uint32_t id, bool is_first,
                     const struct captured *value);
/* Reads `extra` only for the kinds that have one. */
void fdr_write_record(struct buffer *out, struct fdr_writer *writer, const struct record *record,
                      const struct record_extra *extra);
void fdr_write_gap(struct buffer *out, struct fdr_writer *writer, const struct gap *gap);
/* `timebase` has Unix time. */
void fdr_write_clock(struct buffer *out, struct fdr_writer *writer,
                     const struct timebase *timebase);
/* `tsc` stands for its time. */
void fdr_write_muting(struct buffer *out, struct fdr_writer *writer, const struct muting *muting,
                      uint64_t tsc);
