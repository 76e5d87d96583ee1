/*
 * Walks from buffer to buffer of a seekable FDR file, reading only their first records. A buffer
 * whose size does not lead to another runs up to the next one that can be found.
 */
#pragma once

#include "proto/trace/fdr_file.h"
#include "xrayctl/source/file/span_sorter.h"
#include "xrayctl/source/file/trace_input.h"

struct buffer_scan {
    const struct trace_input *input;
    struct fdr_file file;
    uint64_t offset; /* Of the next buffer. */
    bool failed;
    uint64_t window_offset;
    size_t window_bytes;
    uint8_t window[64 << 10];
};

void buffer_scan_init(struct buffer_scan *scan, const struct trace_input *input);
/* Returns false at the end of the file, or with `failed` set after saying why. */
bool buffer_scan_next(struct buffer_scan *scan, struct span *span);
