/*
 * Reads the records of a basic-mode file. It is that half of trace_reader.h. There are no
 * buffers, so after damage it goes on at the next record that resembles the last good one.
 */
#pragma once

#include "proto/base/byte_stream.h"
#include "proto/trace/batcher.h"

/* What is remembered of a function record. Its id is 0 if there has been none. */
struct basic_mark {
    uint32_t id, tid, pid;
    uint64_t tsc;
};

struct basic_reader {
    const struct trace_header *header;
    struct batcher *batcher;
    bool is_in_damage;
    struct basic_mark last;
    /* Damage may begin inside the last one. This is the last that the next one bore out. */
    struct basic_mark trusted;
};

/* Uses up the stream's piece. */
void basic_reader_read(struct basic_reader *reader, struct byte_stream *stream);
/* No more bytes follow on from these. */
void basic_reader_break(struct basic_reader *reader, const struct byte_stream *stream);
