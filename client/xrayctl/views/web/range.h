/* The slices and processes that the page is looking at, added up. It borrows from the history. */
#pragma once

#include "xrayctl/views/web/history.h"

/* The page's Query, as client/web/page/api.js describes it. An id or a time of 0 is none. */
struct page_query {
    uint64_t window_ns, until_ns, moment_ns;
    uint64_t process, function, fallback, zoom, call;
    uint64_t compare, over_ns;
    const char *sort;
    const char *search;
    size_t offset;
    bool calls_of_chosen;
    bool opens_slowest;
    bool reveal;
};

struct range {
    const struct names *names;
    const struct slices *all;   /* The history, or its pause. */
    const struct slice *slices; /* Those in the window. */
    size_t slice_count;
    const struct slice *moment; /* The slice that the query's moment is in, or NULL. */
    uint64_t start_ns, end_ns;
    uint64_t paused_ns; /* What happened later is not shown. UINT64_MAX with no pause. */
    bool trimmed;       /* It would begin earlier, had older slices not been dropped. */
    const struct known_process *process; /* The chosen one, or NULL for all. */
    struct model model;     /* Of the chosen processes together. It has no slow calls. */
    struct model processes; /* Only totals, of each process that is running or was. */
    uint64_t observed_ns;
};

/* The slices that the query looks at: those of its pause, if it has one. */
const struct slices *range_all_slices(struct history *history, const struct page_query *query);

void range_build(struct range *range, struct history *history, const struct page_query *query);
void range_release(struct range *range);

/* For how much of the range some chosen process of the symbol's program was observed. */
uint64_t range_observed_ns(const struct range *range, const struct symbol *symbol);
/* Whether a chosen process has a row for the function at any time, also outside the window. */
bool range_ever_has(const struct range *range, const struct symbol *symbol);
/* As it was at the pause. */
enum process_state range_process_state(const struct range *range,
                                       const struct known_process *process);

static inline bool range_covers(const struct range *range, const struct known_process *process)
{
    return !range->process || process == range->process;
}
