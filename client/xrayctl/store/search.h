/* Finds the stored calls that ran in a range of time and pass a request's filter. */
#pragma once

#include "xrayctl/source/common/sieve.h"
#include "xrayctl/store/entry.h"

/* From `since_ns` up to, and not including, `until_ns`. */
struct period {
    uint64_t since_ns, until_ns;
};

#define ALL_TIME ((struct period){0, INT64_MAX})

struct found_call {
    uint64_t id, start_ns, duration_ns;
};

/* The calls in which one function took the most time, and spent it in one way. */
struct cause {
    const char *function;
    const char *state; /* Such as "blocked in fsync". "" if unknown. */
    const char *on;    /* What they waited on most often, or "". */
    uint64_t count, on_count, total_ns;
};

struct search {
    struct found_call *calls; /* By their starts. */
    size_t count;
    struct cause *causes; /* The commonest first. */
    size_t cause_count;
    struct key_map cause_names; /* To a cause's place, plus 1. With what it was on, to a count. */
};

/*
 * Takes the request's `filter`, `functions`, `skip`, `explain` and `over_ns`. Returns false, and
 * fills `refusal`, if the filter is at fault. Release the search in either case.
 */
bool search_run(struct search *search, struct store *store, struct period period,
                const struct request *request, struct refusal *refusal);
/* Keeps only this many of the calls: the slowest, still by their starts. */
void search_keep_slowest(struct search *search, size_t count);
void search_release(struct search *search);
