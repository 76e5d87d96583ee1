#include "xrayctl/store/bounds.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"

enum { DEFAULT_SIZE_BYTES = 256 << 20, DEFAULT_AGE_DAYS = 30 };

struct store_bounds bounds_of_last_watch(struct store *store)
{
    struct store_bounds bounds = {DEFAULT_SIZE_BYTES, NS_PER_HOUR * 24 * DEFAULT_AGE_DAYS};
    sqlite3_stmt *query =
        store_query(store, "SELECT size_bytes, age_ns FROM watches ORDER BY id DESC LIMIT 1", NULL);
    while (store_next(store, query))
        bounds = (struct store_bounds){column_number(query, 0), column_number(query, 1)};
    return bounds;
}

uint64_t bounds_oldest_ns(struct store *store, uint64_t age_ns)
{
    return excess(store_run(store, "SELECT max(end_ns) FROM watches", NULL), age_ns);
}

void losses_note(struct store *store, uint64_t time_ns, uint64_t left_out, uint64_t gaps)
{
    store_run(store,
              "INSERT INTO losses VALUES (?1, ?2, ?3)"
              " ON CONFLICT DO UPDATE SET left_out = left_out + ?2, gaps = gaps + ?3",
              CELLS(cell_number(time_ns - time_ns % NS_PER_MINUTE), cell_number(left_out),
                    cell_number(gaps)));
}

void bounds_keep_age(struct store *store, uint64_t age_ns)
{
    const struct cell *oldest = CELLS(cell_number(bounds_oldest_ns(store, age_ns)));
    store_run(store, "DELETE FROM calls WHERE start_ns < ?1 AND start_ns + duration_ns < ?1",
              oldest);
    store_run(store, "DELETE FROM losses WHERE minute_ns + 60000000000 < ?", oldest);
    store_run(store, "DELETE FROM watches WHERE end_ns < ?", oldest);
    store_run(store, "UPDATE watches SET start_ns = ?1 WHERE start_ns < ?1", oldest);
}

struct weighed_call {
    uint64_t id, start_ns, duration_ns, bytes;
    uint64_t slower_bytes; /* What the slower calls of its hour take. */
};

static int by_hour_and_slowest(const void *left, const void *right)
{
    const struct weighed_call *a = left, *b = right;
    int order = COMPARE(a->start_ns / NS_PER_HOUR, b->start_ns / NS_PER_HOUR);
    return order ? order : COMPARE(b->duration_ns, a->duration_ns);
}

static int by_first_to_go(const void *left, const void *right)
{
    const struct weighed_call *a = left, *b = right;
    int order = COMPARE(b->slower_bytes, a->slower_bytes);
    return order ? order : COMPARE(a->start_ns, b->start_ns);
}

static int by_id(const void *left, const void *right)
{
    return COMPARE(((const struct weighed_call *)left)->id,
                   ((const struct weighed_call *)right)->id);
}

/* Moves those that should go to the front, and returns how many: a quarter, by size. */
static size_t calls_choose(struct weighed_call *calls, size_t count)
{
    uint64_t all_bytes = 0;
    qsort(calls, count, sizeof *calls, by_hour_and_slowest);
    for (size_t i = 0; i < count; i++) {
        all_bytes += calls[i].bytes;
        if (i > 0 && calls[i].start_ns / NS_PER_HOUR == calls[i - 1].start_ns / NS_PER_HOUR)
            calls[i].slower_bytes = calls[i - 1].slower_bytes + calls[i - 1].bytes;
    }
    qsort(calls, count, sizeof *calls, by_first_to_go);
    size_t chosen = 0;
    for (uint64_t bytes = 0; chosen < count && bytes <= all_bytes / 4; chosen++)
        bytes += calls[chosen].bytes;
    qsort(calls, chosen, sizeof *calls, by_id);
    return chosen;
}

/* Returns false if there is no call left to give up. */
static bool calls_thin(struct store *store, struct floor *floor)
{
    struct buffer list = {0};
    sqlite3_stmt *query =
        store_query(store, "SELECT id, start_ns, duration_ns, bytes FROM calls", NULL);
    while (store_next(store, query)) {
        struct weighed_call call = {column_number(query, 0), column_number(query, 1),
                                    column_number(query, 2), column_number(query, 3), 0};
        buffer_append(&list, &call, sizeof call);
    }
    buffer_check(&list);
    struct weighed_call *calls = (struct weighed_call *)list.data;
    size_t count = list.size > 0 ? calls_choose(calls, list.size / sizeof *calls) : 0;
    if (floor->hour != floor->latest_ns / NS_PER_HOUR)
        *floor = (struct floor){floor->latest_ns, floor->latest_ns / NS_PER_HOUR, 0};
    for (const struct weighed_call *call = calls; count > 0 && call < calls + count; call++) {
        store_run(store, "DELETE FROM calls WHERE id = ?", CELLS(cell_number(call->id)));
        losses_note(store, call->start_ns, 1, 0);
        if (call->start_ns / NS_PER_HOUR == floor->hour && call->duration_ns > floor->duration_ns)
            floor->duration_ns = call->duration_ns;
    }
    buffer_release(&list);
    return count > 0;
}

void bounds_keep_size(struct store *store, uint64_t size_bytes, struct floor *floor)
{
    uint64_t pages_max = size_bytes / STORE_PAGE_BYTES;
    if (store_run(store, "PRAGMA page_count", NULL) <= pages_max)
        return;
    do
        store_run(store, "PRAGMA incremental_vacuum", NULL);
    while (store_run(store, "PRAGMA page_count", NULL) > pages_max && calls_thin(store, floor));
}
