/* The slices and processes that the page is looking at, added up. It borrows from the history. */
#pragma once

#include "xrayctl/views/web/history.h"

/* The page's Query, as client/web/page/api.js describes it. An id or a time of 0 stands for none.
 */
struct page_query {
    uint64_t window_ns, until_ns, moment_ns;
    uint64_t process, function, zoom;
    const char *sort;
    const char *search;
    size_t offset;
    bool calls_of_chosen;
    bool reveal;
};

struct range {
    const struct names *names;
    const struct slice *slices;
    size_t slice_count;
    const struct slice *moment; /* The slice that the query's moment is in, or NULL. */
    uint64_t start_ns, end_ns;
    uint64_t
        paused_ns; /* What happened after this is not shown. UINT64_MAX if there is no pause. */
    bool trimmed;  /* It would begin earlier, had older slices not been dropped. */
    const struct known_process *process; /* The chosen one, or NULL for all. */
    struct model model;     /* Of the chosen processes together. It has no slow calls. */
    struct model processes; /* Only totals, of each process that is running or was. */
    uint64_t observed_ns;
    struct key_map programs; /* By name: for how long each was observed. */
};

void range_build(struct range *range, struct history *history, const struct page_query *query);
void range_release(struct range *range);

/* For how much of the range some chosen process of the symbol's program was observed. */
uint64_t range_observed_ns(const struct range *range, const struct symbol *symbol);
/* As it was at the pause. */
enum process_state range_process_state(const struct range *range,
                                       const struct known_process *process);

static inline bool range_covers(const struct range *range, const struct known_process *process)
{
    return !range->process || process == range->process;
}
