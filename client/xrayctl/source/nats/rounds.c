#include "xrayctl/source/nats/rounds.h"

#include "proto/base/timebase.h"
#include "subscriber/clock.h"

void rounds_start(struct rounds *rounds, uint64_t length_ms)
{
    *rounds = (struct rounds){
        .length_ms = length_ms, .started_ms = clock_now_ms(), .started_unix_ns = clock_unix_ns()};
}

void rounds_report(struct rounds *rounds, struct round_share *share, uint64_t covered_ms)
{
    if (share->number != rounds->number)
        *share = (struct round_share){.number = rounds->number};
    bool was_done = share->covered_ms >= rounds->length_ms;
    share->covered_ms += covered_ms;
    rounds->hosts_done += !was_done && share->covered_ms >= rounds->length_ms;
}

bool rounds_is_due(const struct rounds *rounds, size_t hosts)
{
    uint64_t elapsed_ms = clock_now_ms() - rounds->started_ms;
    if (hosts == 0)
        return elapsed_ms >= rounds->length_ms;
    if (rounds->hosts_done >= hosts)
        return elapsed_ms >= rounds->length_ms - rounds->length_ms / 10;
    return elapsed_ms >= rounds->length_ms + rounds->length_ms / 2;
}

struct round_span rounds_close(struct rounds *rounds)
{
    uint64_t elapsed_ns = (clock_now_ms() - rounds->started_ms) * NS_PER_MS;
    struct round_span span = {rounds->started_unix_ns, clock_unix_ns()};
    if (span.end_ns <= span.start_ns) /* The wall clock was set back. */
        span.start_ns = span.end_ns - elapsed_ns;
    /* The first reports cover time from before the reader began. */
    if (rounds->number == 0 && rounds->hosts_done > 0)
        span.start_ns = span.end_ns - rounds->length_ms * NS_PER_MS;

    rounds->number++;
    rounds->started_ms = clock_now_ms();
    rounds->started_unix_ns = span.end_ns;
    rounds->hosts_done = 0;
    return span;
}
