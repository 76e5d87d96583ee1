/*
 * Reads the records of a basic-mode file. It is that half of trace_reader.h. There are no
 * buffers, so after damage it goes on at the next record that resembles the last good one.
 */
#pragma once

#include "proto/batcher.h"
#include "proto/byte_stream.h"

struct basic_reader {
    const struct trace_header *header;
    struct batcher *batcher;
    bool is_in_damage;
    uint32_t last_id; /* Of the last good record, or 0. */
    uint64_t last_tsc;
};

/* Uses up the stream's piece. */
void basic_reader_read(struct basic_reader *reader, struct byte_stream *stream);
/* No more bytes follow on from these. */
void basic_reader_break(struct basic_reader *reader, const struct byte_stream *stream);
