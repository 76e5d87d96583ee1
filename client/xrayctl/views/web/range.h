/* The slices and processes of a history that the page is looking at, added up. It borrows from the
 * history. */
#pragma once

#include "xrayctl/views/web/history.h"

/* The page's Query, as client/web/page/api.js describes it. An id of 0 stands for none. */
struct page_query {
    uint64_t window_ns, until_ns;
    uint64_t process, function, zoom;
    const char *sort;
    const char *search;
    size_t offset;
    bool calls_of_chosen;
};

struct range {
    const struct history *history;
    const struct slice *slices;
    size_t slice_count;
    const struct known_process *process; /* The chosen one, or NULL for all. */
    struct model model;     /* Of the chosen processes together. It has no slow calls. */
    struct model processes; /* Only totals, of each process that is running or was. */
    uint64_t observed_ns;
};

void range_build(struct range *range, const struct history *history,
                 const struct page_query *query);
void range_release(struct range *range);

static inline bool range_covers(const struct range *range, const struct known_process *process)
{
    return !range->process || process == range->process;
}
