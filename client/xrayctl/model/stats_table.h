/*
 * Adds up `stats` rows by function name. It copies what it needs, so entries outlive their
 * processes. A zeroed struct, with `by` set, is an empty table. Exits when out of memory.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/histogram.h"
#include "subscriber/catalog.h"
#include "xrayctl/base/key_map.h"

/* What keeps entries apart, besides the function. A thread implies its process, and that its host.
 */
enum {
    STATS_BY_HOST = 1 << 0,
    STATS_BY_PROCESS_NAME = 1 << 1,
    STATS_BY_PROCESS = 1 << 2,
    STATS_BY_THREAD = 1 << 3,
    STATS_BY_ID = 1 << 4,
};

enum { STATS_LIMIT_BYTES = 192 << 20 };
#define STATS_OTHER "(other)"

struct stats_entry {
    const char *function;
    const char *place; /* In the source. NULL unless the table's user sets it. */
    /* These five are the first row's, so they hold for all only as far as `by` says. */
    const char *host; /* NULL for this machine. */
    const char *process;
    uint32_t pid, tid, func_id;
    bool ticks; /* The rate is unknown, so the times are in ticks. */
    bool muted; /* The budget has left out some of its calls. */
    uint64_t count, total_ns, self_ns, min_ns, max_ns;
    struct histogram histogram;
};

struct stats_table {
    unsigned by;
    struct stats_entry **entries; /* In order of arrival, or of the last sort. */
    size_t count;
    /*
     * Hosts and their processes come and go without end. Once their entries take `limit_bytes`, or
     * STATS_LIMIT_BYTES if that is 0, new ones add up by function under STATS_OTHER.
     */
    size_t limit_bytes;
    bool overflowed;

    size_t size_bytes;
    size_t capacity;
    struct key_map index;
    struct buffer key;
};

/* Takes a `stats` or a `muted` frame. */
void stats_table_add(struct stats_table *table, struct process *process, const struct frame *frame);
/* Adds one row, and returns its entry. */
struct stats_entry *stats_table_add_row(struct stats_table *table, struct process *process,
                                        const struct stats_row *row);
/* `into` must be empty. Its entries come in no particular order. */
void stats_table_copy(struct stats_table *into, const struct stats_table *from);
/* Leaves the table empty, and ready for use. */
void stats_table_release(struct stats_table *table);

enum stats_column {
    STATS_TOTAL,
    STATS_SELF,
    STATS_COUNT,
    STATS_MIN,
    STATS_P50,
    STATS_P90,
    STATS_P99,
    STATS_MAX,
    STATS_NAME,
    STATS_COLUMN_COUNT
};

/* With NULL last, as option_choice() wants. */
extern const char *const stats_column_names[STATS_COLUMN_COUNT + 1];

/* 0 for STATS_NAME. */
uint64_t stats_entry_value(const struct stats_entry *entry, enum stats_column column);
/* The largest first. Names, and ties, go in alphabetical order. */
void stats_table_sort(struct stats_table *table, enum stats_column column);
