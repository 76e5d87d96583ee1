/*
 * How a function's slow calls differ from its usual ones: where their extra time went, and which
 * values they share. It is given every slow call, and a sample of the others, each of which stands
 * for some number of them. A zeroed struct is empty.
 */
#pragma once

#include "xrayctl/model/call_tree.h"

enum side { SIDE_SLOW, SIDE_USUAL, SIDE_COUNT };

/* A function's own time, in all the calls of each side. */
struct function_times {
    struct symbol *symbol;
    uint64_t self_ns[SIDE_COUNT];
    struct waits slow_waits;
    double growth_ns; /* For each call. Set by contrast_differences(). */
};

/* A captured or logged value, and how many calls of each side have it. */
struct shared_value {
    const char *name; /* As a filter spells it, such as `captured.tenant` or `data.user`. */
    const char *json;
    uint64_t count[SIDE_COUNT];
    uint64_t last_call; /* So that a call which logs it twice counts once. */
};

struct contrast {
    struct contrast_side {
        uint64_t count;  /* Of all its calls. */
        uint64_t given;  /* How many of those were added. */
        uint64_t weight; /* How many those stand for. The sums are over this many. */
        uint64_t total_ns;
        struct call_tree tree; /* Its roots are the explained functions. */
    } sides[SIDE_COUNT];
    bool ticks;      /* Durations are in ticks. */
    bool is_partial; /* Some tree was, or there were too many values to keep all. */

    struct names names;
    struct id_map functions; /* By the symbol's id. */
    struct id_map values;    /* By a hash of the name and value. */
    size_t values_bytes;
};

/* `call` stands for `weight` calls. It may be NULL, and then they are only counted. */
void contrast_add(struct contrast *contrast, enum side side, struct process *process,
                  const struct call_row *call, uint64_t weight);
void contrast_release(struct contrast *contrast);

/* These two give arrays of pointers, with NULL last, which the caller frees. */

/* The functions whose own time for each call is longer in the slow calls, the most first. */
struct function_times **contrast_differences(const struct contrast *contrast);
/* The values that chance cannot explain so many slow calls to have, the commonest first. */
struct shared_value **contrast_values(const struct contrast *contrast);

/* `sum` is over a side's calls. */
static inline double contrast_mean(const struct contrast *contrast, enum side side, uint64_t sum)
{
    return contrast->sides[side].weight ? (double)sum / (double)contrast->sides[side].weight : 0;
}
