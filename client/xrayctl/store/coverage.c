#include "xrayctl/store/coverage.h"

#include "proto/base/numbers.h"
#include "proto/base/quantity.h"
#include "xrayctl/store/bounds.h"

enum { HOLES_SHOWN = 8 };

static void kinds_find(struct coverage *coverage, struct store *store, const struct cell *ends)
{
    sqlite3_stmt *query = store_query(
        store,
        "SELECT function, filter, over_ns, max(min(start_ns), ?1), min(max(end_ns), ?2)"
        " FROM watches WHERE end_ns >= ?1 AND start_ns < ?2 GROUP BY 1, 2, 3 ORDER BY 1, 4",
        ends);
    struct period *all = &coverage->watched;
    for (size_t i = 0; store_next(store, query); coverage->kind_count = ++i) {
        struct period period = {column_number(query, 3), column_number(query, 4)};
        coverage->kinds = allocated(reallocarray(coverage->kinds, i + 1, sizeof *coverage->kinds));
        coverage->kinds[i] = (struct watched){allocated(strdup(column_text(query, 0))),
                                              allocated(strdup(column_text(query, 1))),
                                              column_number(query, 2), period};
        all->since_ns = i == 0 ? period.since_ns : MIN(all->since_ns, period.since_ns);
        all->until_ns = MAX(all->until_ns, period.until_ns);
    }
}

static void hole_add(struct coverage *coverage, const char *function, struct period period)
{
    if (period.since_ns == 0 || period.since_ns >= period.until_ns)
        return;
    coverage->holes =
        allocated(reallocarray(coverage->holes, coverage->hole_count + 1, sizeof(struct hole)));
    coverage->holes[coverage->hole_count++] = (struct hole){function, period};
}

/* A period with no start begins with the function's first watch. */
static void holes_find(struct coverage *coverage, struct store *store, const char *function,
                       uint64_t now_ns)
{
    struct period period = coverage->period;
    uint64_t reached_ns = period.since_ns;
    sqlite3_stmt *query = store_query(
        store,
        "SELECT start_ns, end_ns FROM watches"
        " WHERE end_ns >= ? AND start_ns < ? AND function = ? ORDER BY start_ns",
        CELLS(cell_number(period.since_ns), cell_number(period.until_ns), cell_text(function)));
    while (store_next(store, query)) {
        hole_add(coverage, function, (struct period){reached_ns, column_number(query, 0)});
        reached_ns = MAX(reached_ns, column_number(query, 1));
    }
    /* A watch that goes on has not yet noted its last few seconds. */
    if (!store->has_other_writer || !function ||
        reached_ns + 2 * (STORE_HEARTBEAT_MS * NS_PER_MS) < now_ns)
        hole_add(coverage, function, (struct period){reached_ns, MIN(period.until_ns, now_ns)});
}

static void losses_find(struct coverage *coverage, struct store *store, const struct cell *ends)
{
    sqlite3_stmt *query = store_query(store,
                                      "SELECT left_out, gaps, minute_ns FROM losses"
                                      " WHERE minute_ns + 60000000000 > ? AND minute_ns < ?",
                                      ends);
    struct buffer minutes = {0};
    for (; store_next(store, query); coverage->lossy_minute_count++) {
        struct period all = coverage->watched;
        uint64_t minute_ns = column_number(query, 2);
        struct period minute = {MIN(MAX(minute_ns, all.since_ns), all.until_ns),
                                MAX(MIN(minute_ns + NS_PER_MINUTE, all.until_ns), all.since_ns)};
        coverage->left_out += column_number(query, 0);
        coverage->gaps += column_number(query, 1);
        buffer_append(&minutes, &minute, sizeof minute);
    }
    buffer_check(&minutes);
    coverage->lossy_minutes = (struct period *)minutes.data;
}

/* Each run of a watch warns anew, so the latest of each function stands for the others. */
static void warnings_find(struct coverage *coverage, struct store *store, const struct cell *ends)
{
    sqlite3_stmt *query = store_query(store,
                                      "SELECT warnings, max(id) FROM watches WHERE end_ns >= ?"
                                      " AND start_ns < ? AND warnings NOT NULL GROUP BY function",
                                      ends);
    struct buffer lines = {0};
    while (store_next(store, query))
        text_put(&lines, column_text(query, 0));
    coverage->warnings = text_finish(&lines);
}

struct coverage coverage_of(struct store *store, struct period period, uint64_t now_ns)
{
    uint64_t oldest_ns = bounds_oldest_ns(store, bounds_of_last_watch(store).age_ns);
    struct coverage coverage = {
        .period = period,
        .is_cut = period.since_ns > 0 ? period.since_ns < oldest_ns : period.until_ns < oldest_ns,
    };
    if (coverage.is_cut)
        coverage.period.since_ns = oldest_ns;
    const struct cell *ends =
        CELLS(cell_number(coverage.period.since_ns), cell_number(period.until_ns));
    kinds_find(&coverage, store, ends);
    for (size_t i = 0; i < coverage.kind_count; i++)
        if (i == 0 || strcmp(coverage.kinds[i].function, coverage.kinds[i - 1].function) != 0)
            holes_find(&coverage, store, coverage.kinds[i].function, now_ns);
    if (coverage.kind_count == 0)
        holes_find(&coverage, store, NULL, now_ns);
    losses_find(&coverage, store, ends);
    warnings_find(&coverage, store, ends);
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

static uint64_t hole_ns(const struct hole *hole)
{
    return hole->period.until_ns - hole->period.since_ns;
}

/* A store may have a hole for each restart of a month, and the long ones matter most. */
static void holes_put(struct buffer *out, const struct coverage *coverage)
{
    uint64_t other_ns = 0, others = 0;
    for (const struct hole *hole = coverage->holes; hole < coverage->holes + coverage->hole_count;
         hole++) {
        size_t longer = 0;
        for (size_t i = 0; i < coverage->hole_count && longer < HOLES_SHOWN; i++)
            longer += hole_ns(&coverage->holes[i]) > hole_ns(hole);
        if (longer >= HOLES_SHOWN) {
            others++;
            other_ns += hole_ns(hole);
            continue;
        }
        bool is_named = hole->function && coverage->kind_count > 1;
        text_put(out, is_named ? "Nobody was watching " : "Nobody was watching");
        text_name(out, is_named ? hole->function : "");
        text_printf(out, " for %s, from %s to %s.\n", span_text(hole_ns(hole)).text,
                    text_date(hole->period.since_ns).text, text_date(hole->period.until_ns).text);
    }
    if (others > 0)
        text_printf(out, "Nor at %s other times, for %s in all.\n", text_count(others).text,
                    span_text(other_ns).text);
}

void coverage_put_text(struct buffer *out, const struct coverage *coverage)
{
    struct period period = coverage->period;
    if (coverage->is_cut)
        text_printf(out, "The store keeps nothing from before %s.\n",
                    text_date(period.since_ns).text);
    else if (coverage->kind_count + coverage->hole_count == 0)
        text_printf(out, "Nobody was watching %s%s.\n",
                    period.until_ns < INT64_MAX ? "before " : "in this time",
                    period.until_ns < INT64_MAX ? text_date(period.until_ns).text : "");
    for (size_t i = 0; i < coverage->kind_count; i++) {
        const struct watched *kind = &coverage->kinds[i];
        text_printf(out, "Watched from %s to %s, for calls of ",
                    text_date(kind->period.since_ns).text, text_date(kind->period.until_ns).text);
        text_name(out, kind->function);
        text_printf(out, " over %s%s", text_duration(kind->over_ns, false).text,
                    *kind->filter ? " with " : "");
        text_name(out, kind->filter);
        text_put(out, ".\n");
    }
    if (coverage->hole_count > 0)
        holes_put(out, coverage);
    for (const char *line = coverage->warnings, *end; (end = strchr(line, '\n')); line = end + 1) {
        char *warning = allocated(strndup(line, (size_t)(end - line)));
        text_put(out, "The watch warned: ");
        text_name(out, warning);
        text_char(out, '\n');
        free(warning);
    }
    if (coverage->left_out > 0)
        text_printf(out,
                    "The store was full, so it left out %s of the faster calls in these minutes.\n",
                    text_count(coverage->left_out).text);
    if (coverage->gaps > 0)
        text_printf(out,
                    "Tracing had %s gap%s in these minutes, where slow calls may have been lost.\n",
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
    free(coverage->warnings);
    free(coverage->lossy_minutes);
}
