/* The `functions` and `skip` of a request, which choose functions by name. */
#pragma once

#include "daemon/base/throttle.h"
#include "daemon/symbols/symbols.h"

/* A name that takes this many steps to match is not chosen, and its request is refused. */
enum { GLOBS_NAME_STEPS_MAX = 20 * 1000 * 1000 };

/* A zeroed struct chooses everything. It may not be moved once it has matched a table. */
struct globs {
    struct buffer functions; /* Terminated strings, end to end. So is `skip`. */
    struct buffer skip;
    uint64_t choice_token; /* Says which functions of planned libraries there are to choose from. */
    struct id_map matches; /* By symbol table. */
};

/*
 * Which functions of one symbol table are chosen. It never changes, so the processes of one
 * program share it, and their names are matched once.
 */
struct glob_matches {
    size_t references;
    struct globs *globs; /* NULL once they are released, or if the matching was refused. */
    const struct symbols *symbols;
    uint32_t chosen_count;
    bool chosen[]; /* By index in the table. */
};

void globs_release(struct globs *globs);
bool globs_equal(const struct globs *a, const struct globs *b);

static inline bool globs_are_empty(const struct globs *globs)
{
    return globs->functions.size == 0 && globs->skip.size == 0;
}

/* Adds its work to `*steps`. */
bool globs_choose(const struct globs *globs, const char *name, uint64_t *steps);
/* The same, charging the throttle. Once that has refused, nothing is chosen. */
bool globs_choose_throttled(const struct globs *globs, const char *name, struct throttle *throttle);

/* The caller holds one reference, and keeps `symbols` for as long. */
struct glob_matches *globs_match_table(struct globs *globs, const struct symbols *symbols,
                                       struct throttle *throttle);
void glob_matches_release(struct glob_matches *matches);
