/*
 * What has changed from one model to another, and what is only noise. docs/diff.md gives the
 * rules. Functions are matched by their symbols' ids, so each model may have its own name table.
 */
#pragma once

#include "xrayctl/model/model.h"

enum change {
    CHANGE_SLOWER,
    CHANGE_FASTER,
    CHANGE_MORE_CALLS,
    CHANGE_FEWER_CALLS,
    CHANGE_NEW,
    CHANGE_GONE,
    CHANGE_COUNT
};

struct difference {
    const struct symbol *symbol;
    const struct model_row *before, *after; /* One of them may be NULL. */
    int64_t self_change_ns;
    double slowdown;  /* Of each call, as a share. It is 0 without CHANGE_SLOWER. */
    unsigned changes; /* A bit for each enum change. None, if all is within the noise. */
    bool is_muted;    /* On either side, so it is not compared. */
};

struct comparison {
    /* The largest change of self time first, and the muted last. */
    struct difference *differences;
    size_t count, changed_count, muted_count, shared_count;
    uint64_t before_self_ns, after_self_ns;
    bool ticks;
    bool has_gaps;    /* Then counts are not compared. */
    bool knows_drift; /* Enough functions are busy to tell how the machine's speed has moved. */
    double shift;     /* By what factor the median call of most functions has grown. */
    double margin;    /* The share by which a call's time must change. */
    double floor_ns;  /* The least change of self time that matters. */
    struct id_map by_symbol;
};

#define COMPARISON_MARGIN 0.1

/* Borrows the models, whose rows are by function alone. `least_margin` is a share. */
void comparison_init(struct comparison *comparison, const struct model *before,
                     const struct model *after, double least_margin);
void comparison_release(struct comparison *comparison);
/* NULL if the function has no row on either side. */
const struct difference *comparison_find(const struct comparison *comparison,
                                         const struct symbol *symbol);

/*
 * The share by which a change has raised the function's self time, in all or for each call. For a
 * new function it is a share of the whole run before. It is 0 unless the change is for the worse.
 */
double comparison_regression(const struct comparison *comparison,
                             const struct difference *difference);
