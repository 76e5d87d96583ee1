/* A sink that keeps all that it is given, until the test ends. */
#pragma once

#include "proto/trace/trace_reader.h"
#include "support/random.h"
#include "support/trace_model.h"

enum { COLLECTED_MAX = 20000, COLLECTED_GAPS_MAX = 64 };

struct collected {
    struct trace_sink sink;
    struct batch_space *space;
    struct trace_header header;
    struct timebase clock;
    const char *refusal;
    size_t warning_count;
    size_t gap_count;
    struct gap gaps[COLLECTED_GAPS_MAX];
    size_t gap_places[COLLECTED_GAPS_MAX]; /* How many records came before each. */
    size_t count;
    struct model_record records[COLLECTED_MAX];
    bool unwound[COLLECTED_MAX];
};

/* There is one collection at a time: this starts it afresh. */
struct collected *collect_begin(void);
/* Reads a whole trace, in pieces of random sizes unless `random` is NULL. */
struct collected *collect_trace(const uint8_t *bytes, size_t size, struct random *random);
/* A copy of the first few bytes that is freed by the next call, so that ASan sees a late use. */
const uint8_t *random_piece(struct random *random, const uint8_t *bytes, size_t *size);

void assert_records(const struct model_record *actual, const struct model_record *expected,
                    size_t count);
