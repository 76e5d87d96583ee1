/*
 * The NAME.xray of one recorded process. Each thread's records are gathered into large buffers,
 * and the file only ever grows by whole ones, so it can be read at any time.
 */
#pragma once

#include "proto/base/id_map.h"
#include "proto/frames/frame_reader.h"

/* Zero it, and set `path`, which is borrowed, and `is_from_stock`. Functions that fail set errno.
 */
struct trace_file {
    const char *path;
    bool is_from_stock; /* Its records have no exits for unwound frames. */
    uint64_t size_bytes;
    uint64_t ticks_per_second;
    uint64_t record_count;
    struct thread_state state; /* Of the next records. */
    uint32_t buffer_count;
    size_t gathered_bytes;
    struct id_map threads;
    struct id_map fibers; /* The one of `threads` that has each fiber's last records. */
};

/* Fails with EEXIST rather than replace a file. */
bool trace_file_create(struct trace_file *file);
void trace_file_release(struct trace_file *file);

bool trace_file_add_records(struct trace_file *file, const struct frame *frame);
/* The calls that are open at the end of the trace lasted until `tsc`. */
bool trace_file_add_end(struct trace_file *file, uint32_t pid, uint64_t tsc);
bool trace_file_add_gap(struct trace_file *file, const struct gap *gap);
bool trace_file_add_muting(struct trace_file *file, const struct frame *frame,
                           const struct timebase *clock);
bool trace_file_add_clock(struct trace_file *file, uint32_t pid, const struct timebase *clock);

/* Writes all that is gathered. If the disk fills up, the file ends with whole records and a gap. */
bool trace_file_flush(struct trace_file *file);
