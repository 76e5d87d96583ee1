/*
 * One function's latency over the length of a file. A file's statistics have no times, so this is
 * made from its single calls, which may come in any order. A zeroed struct is an empty chart.
 */
#pragma once

#include "xrayctl/model/model.h"

enum { CHART_BINS = 128, CALLS_SHOWN = 30 };

struct latency_chart {
    uint64_t symbol_id;
    bool used;
    unsigned shift;       /* A call that ends at `t` belongs to bin number t >> shift. */
    uint64_t first, last; /* The numbers of the bins in use. */
    struct figures bins[CHART_BINS];
    struct slow_call *slowest[CALLS_SHOWN];
};

/* Widens the bins if that is needed to take the call in. */
void latency_chart_add(struct latency_chart *chart, const struct call_row *call);
void latency_chart_release(struct latency_chart *chart);

static inline const struct figures *latency_chart_bin(const struct latency_chart *chart,
                                                      uint64_t number)
{
    return &chart->bins[number % CHART_BINS];
}

/* Appends a filter for those of `filter`'s calls that may be `symbol`'s, and a terminator. */
void latency_chart_write_filter(struct buffer *out, const char *filter,
                                const struct symbol *symbol);
