/* Expands the buffers of an FDR file. It is the FDR half of trace_reader.h. */
#pragma once

#include "proto/trace/expansion.h"
#include "proto/trace/fdr_file.h"

struct fdr_reader {
    const struct trace_header *header;
    struct expansion *expansion;
    struct fdr_file file;
    bool has_seen_time;
    bool has_warned;
};

/* Borrows both. */
void fdr_reader_init(struct fdr_reader *reader, const struct trace_header *header,
                     struct expansion *expansion);
/* Uses up the stream's piece. */
void fdr_reader_read(struct fdr_reader *reader, struct byte_stream *stream);
/* No more bytes follow on from these. */
void fdr_reader_break(struct fdr_reader *reader, const struct byte_stream *stream);
