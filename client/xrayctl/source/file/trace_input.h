/* A trace that the user named: a file or a pipe. Each function says why if it fails. */
#pragma once

#include <sys/types.h>

#include "proto/trace/fdr.h"
#include "proto/trace/record.h"
#include "xrayctl/base/progress.h"

enum { TRACE_CHUNK_BYTES = 256 << 10 };

struct trace_input {
    const char *name; /* For messages. */
    const char *path; /* NULL for standard input. */
    int fd;
    bool seekable;
    uint64_t size_bytes; /* 0 unless seekable. */
    uint8_t header_bytes[FDR_HEADER_BYTES];
    size_t header_size;
    struct trace_header header;
    const char *refusal; /* If it is no binary trace, what it seems to be. */
};

/* Borrows `path`, where "-" is standard input. Reads the header, and refuses what is no trace. */
bool trace_input_open(struct trace_input *input, const char *path);
/* The same, but it only sets `refusal`. */
bool trace_input_open_any(struct trace_input *input, const char *path);
/* Goes on with the regular file `fd`, which it takes, under the same name. */
bool trace_input_replace(struct trace_input *input, int fd);
void trace_input_close(struct trace_input *input);

/* Reads on from after the header. Returns the size, 0 at the end, or -1. */
ssize_t trace_input_read(const struct trace_input *input, uint8_t *bytes, size_t size);
bool trace_input_read_at(const struct trace_input *input, uint8_t *bytes, size_t size,
                         uint64_t offset);

/* Makes a pipe seekable, by copying all of it to a temporary file. */
bool trace_input_spool(struct trace_input *input, struct progress *progress);
