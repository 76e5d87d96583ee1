#include "xrayctl/store/coverage.h"

#include "proto/base/quantity.h"

enum { HOLES_SHOWN = 8 };

static void hole_add(struct buffer *holes, uint64_t since_ns, uint64_t until_ns)
{
    if (since_ns < until_ns)
        buffer_append(holes, &(struct period){since_ns, until_ns}, sizeof(struct period));
}

static void holes_find(struct coverage *coverage, struct store *store, struct period period,
                       uint64_t now_ns)
{
    struct buffer holes = {0};
    /* A period with no start begins with the first watch. */
    uint64_t reached_ns = period.since_ns;
    sqlite3_stmt *query =
        store_query(store,
                    "SELECT max(start_ns, ?1), min(end_ns, ?2) FROM watches"
                    " WHERE end_ns >= ?1 AND start_ns < ?2 ORDER BY start_ns",
                    CELLS(cell_number(period.since_ns), cell_number(period.until_ns)));
    while (store_next(store, query)) {
        uint64_t start_ns = column_number(query, 0), end_ns = column_number(query, 1);
        if (reached_ns > 0)
            hole_add(&holes, reached_ns, start_ns);
        if (coverage->watched.since_ns == 0)
            coverage->watched.since_ns = start_ns;
        coverage->watched.until_ns = reached_ns = end_ns > reached_ns ? end_ns : reached_ns;
    }
    /* A watch that goes on has not yet noted its last few seconds. */
    if (reached_ns > 0 && reached_ns + 2 * (STORE_HEARTBEAT_MS * NS_PER_MS) < now_ns)
        hole_add(&holes, reached_ns, period.until_ns < now_ns ? period.until_ns : now_ns);
    buffer_check(&holes);
    coverage->holes = (struct period *)holes.data;
    coverage->hole_count = holes.size / sizeof *coverage->holes;
}

struct coverage coverage_of(struct store *store, struct period period, uint64_t now_ns)
{
    struct coverage coverage = {0};
    const struct cell *ends = CELLS(cell_number(period.since_ns), cell_number(period.until_ns));
    holes_find(&coverage, store, period, now_ns);

    sqlite3_stmt *query = store_query(store,
                                      "SELECT DISTINCT function, filter, over_ns FROM watches"
                                      " WHERE end_ns >= ? AND start_ns < ?",
                                      ends);
    for (; store_next(store, query); coverage.kind_count++) {
        coverage.kinds = allocated(
            reallocarray(coverage.kinds, coverage.kind_count + 1, sizeof *coverage.kinds));
        coverage.kinds[coverage.kind_count] =
            (struct watched){allocated(strdup(column_text(query, 0))),
                             allocated(strdup(column_text(query, 1))), column_number(query, 2)};
    }

    query = store_query(store,
                        "SELECT left_out, gaps, minute_ns FROM losses"
                        " WHERE minute_ns + 60000000000 > ? AND minute_ns < ?",
                        ends);
    struct buffer minutes = {0};
    while (store_next(store, query)) {
        uint64_t gaps = column_number(query, 1), minute_ns = column_number(query, 2);
        coverage.left_out += column_number(query, 0);
        coverage.gaps += gaps;
        if (gaps > 0)
            hole_add(&minutes, minute_ns, minute_ns + NS_PER_MINUTE);
    }
    buffer_check(&minutes);
    coverage.gap_minutes = (struct period *)minutes.data;
    coverage.gap_minute_count = minutes.size / sizeof *coverage.gap_minutes;
    return coverage;
}

/* To the nearest second, or minute if it is long. */
static struct short_text span_text(uint64_t ns)
{
    uint64_t unit_ns = ns >= 2 * NS_PER_MINUTE ? NS_PER_MINUTE
                       : ns >= NS_PER_SECOND   ? NS_PER_SECOND
                                               : 0;
    struct short_text text = text_duration(ns, false);
    if (unit_ns > 0)
        quantity_format(QUANTITY_DURATION, (ns + unit_ns / 2) / unit_ns * unit_ns, text.text,
                        sizeof text.text);
    return text;
}

static uint64_t period_ns(struct period period)
{
    return period.until_ns - period.since_ns;
}

/* A store may have a hole for each restart of a month, and the long ones matter most. */
static void holes_put(struct buffer *out, const struct coverage *coverage)
{
    uint64_t other_ns = 0, others = 0;
    for (const struct period *hole = coverage->holes; hole < coverage->holes + coverage->hole_count;
         hole++) {
        size_t longer = 0;
        for (size_t i = 0; i < coverage->hole_count && longer < HOLES_SHOWN; i++)
            longer += period_ns(coverage->holes[i]) > period_ns(*hole);
        if (longer < HOLES_SHOWN) {
            text_printf(out, "Nobody was watching for %s, from %s to %s.\n",
                        span_text(period_ns(*hole)).text, text_date(hole->since_ns).text,
                        text_date(hole->until_ns).text);
        } else {
            others++;
            other_ns += period_ns(*hole);
        }
    }
    if (others > 0)
        text_printf(out, "Nor at %s other times, for %s in all.\n", text_count(others).text,
                    span_text(other_ns).text);
}

void coverage_put_text(struct buffer *out, const struct coverage *coverage)
{
    if (coverage->kind_count == 0)
        text_put(out, "Nobody was watching in this time.\n");
    else
        text_printf(out, "Watched from %s to %s, for", text_date(coverage->watched.since_ns).text,
                    text_date(coverage->watched.until_ns).text);
    for (size_t i = 0; i < coverage->kind_count; i++) {
        const struct watched *kind = &coverage->kinds[i];
        text_put(out, i > 0 ? "; " : " calls of ");
        text_name(out, kind->function);
        text_printf(out, " over %s%s", text_duration(kind->over_ns, false).text,
                    *kind->filter ? " with " : "");
        text_name(out, kind->filter);
        text_put(out, i + 1 == coverage->kind_count ? ".\n" : "");
    }
    if (coverage->kind_count > 0)
        holes_put(out, coverage);
    if (coverage->left_out > 0)
        text_printf(out,
                    "The store was full, so it left out %s of the faster calls in this time.\n",
                    text_count(coverage->left_out).text);
    if (coverage->gaps > 0)
        text_printf(out, "Tracing had %s gap%s, in which slow calls may have been lost.\n",
                    text_count(coverage->gaps).text, coverage->gaps > 1 ? "s" : "");
}

void coverage_release(struct coverage *coverage)
{
    for (size_t i = 0; i < coverage->kind_count; i++) {
        free(coverage->kinds[i].function);
        free(coverage->kinds[i].filter);
    }
    free(coverage->kinds);
    free(coverage->holes);
    free(coverage->gap_minutes);
}
