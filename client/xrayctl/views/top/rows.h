/* The table of functions: a copy of the figures at one moment, so that it can stand still. */
#pragma once

#include "xrayctl/base/short_names.h"
#include "xrayctl/model/model.h"

enum column {
    COLUMN_SELF,
    COLUMN_TOTAL,
    COLUMN_CALLS,
    COLUMN_RATE,
    COLUMN_P50,
    COLUMN_P99,
    COLUMN_MAX,
    COLUMN_RUNNING, /* These three are parts of the total. */
    COLUMN_BLOCKED,
    COLUMN_PREEMPTED,
    COLUMN_NAME,
    COLUMN_COUNT
};

/* With NULL last, as option_choice() wants. */
extern const char *const column_names[COLUMN_COUNT + 1];

struct top_row {
    const struct symbol *symbol;
    uint64_t values[COLUMN_NAME]; /* The rate is in calls per 1,000 s. */
    bool ticks;
    bool is_muted;
    bool has_waits;
    bool is_unsplit;
};

/* A zeroed struct is empty. */
struct top_rows {
    struct top_row *items;
    size_t count;
    size_t matching; /* The first so many match the search. */
    uint64_t self_ns;
    uint64_t rate;
    size_t muted_count; /* With those that have no row. */
    bool has_rates;
    bool has_waits; /* Some row has. */
    enum column sort;

    struct short_names labels;
};

/* Which figures to take. */
struct rows_source {
    const struct model *overall, *latest;
    bool latest_only;
    bool rates_are_overall;
    uint64_t rate_span_ns; /* 0 if there are no rates. */
};

/* Call rows_arrange() next. */
void rows_fill(struct top_rows *rows, const struct rows_source *source);
/* Sorts, with the names that contain `search` first. */
void rows_arrange(struct top_rows *rows, const char *search);
void rows_release(struct top_rows *rows);

/* NULL if it has no row. */
const struct top_row *rows_find(const struct top_rows *rows, const struct symbol *symbol);

/* These append lines for terminal_draw(), with the columns that fit in `width`. */
void rows_put_heading(const struct top_rows *rows, int width, struct buffer *line);
void rows_put_row(struct top_rows *rows, const struct top_row *row, int width, struct buffer *line);
/* "12.5k" */
struct short_text rate_text(uint64_t rate);
