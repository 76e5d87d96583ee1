/*
 * What has changed from some runs to others, and what may be noise. docs/diff.md gives the rules.
 * Functions are matched by their symbols' ids, so each run may have its own name table.
 */
#pragma once

#include "xrayctl/model/model.h"
#include "xrayctl/model/sample.h"

enum change {
    CHANGE_SLOWER,
    CHANGE_FASTER,
    CHANGE_MORE_CALLS,
    CHANGE_FEWER_CALLS,
    CHANGE_NEW,
    CHANGE_GONE,
    CHANGE_COUNT
};

/* One side of a comparison. The models are borrowed, and their rows are by function alone. */
struct runs {
    const struct model *models[SAMPLE_RUNS_MAX];
    size_t count;
};

struct verdict {
    unsigned changes; /* A bit for each enum change. None, if all is within the noise. */
    double p_value;   /* Of the change. NAN if there is none, or the runs are too few for a test. */
    /* The share by which it has got worse, as measured, and beyond the noise. Or 0. */
    double regression, sure_regression;
};

struct difference {
    const struct symbol *symbol;
    /* Each is from the run with the function's median time. One of them may be NULL. */
    const struct model_row *before, *after;
    int64_t self_change_ns;
    struct verdict verdict;
    bool is_muted; /* In some run, so it is not compared. */
};

struct comparison {
    /* The largest change of self time first, and the muted last. */
    struct difference **differences;
    size_t count, changed_count, muted_count, shared_count;
    size_t before_runs, after_runs;
    double before_ns, after_ns;         /* The time of all functions, in the median run. */
    size_t before_median, after_median; /* Which runs those are. */
    struct verdict whole;               /* On that time. */
    bool ticks;
    bool has_gaps;   /* Then counts are not compared, nor is the whole. */
    double margin;   /* The share by which a time or a count must change. */
    double scatter;  /* With too few runs for a test: by what share functions differ by chance. */
    double floor_ns; /* The least change of a function's time that matters. */
    struct id_map by_symbol;
};

#define COMPARISON_MARGIN 0.1

void comparison_init(struct comparison *comparison, const struct runs *before,
                     const struct runs *after, double margin);
void comparison_release(struct comparison *comparison);
/* NULL if the function has no row on either side. */
const struct difference *comparison_find(const struct comparison *comparison,
                                         const struct symbol *symbol);
