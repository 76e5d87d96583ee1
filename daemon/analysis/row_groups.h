/*
 * The rows of a batch, grouped by function. They are grouped when the first filter asks, and once
 * for all filters, so a narrow filter costs a look at the groups that it could match and no more.
 */
#pragma once

#include "daemon/calls/calls.h"
#include "daemon/functions/functions.h"

enum {
    ROWS_MAX = CALL_STARTS_MAX,
    NO_ROW = UINT16_MAX,
    /* A row's key is its ordinal times this, plus for a record its kind modulo this. */
    KEYS_PER_ORDINAL = RECORD_CUSTOM_EVENT,
};

/* The rows with one key, chained from the last to the first through `previous`. */
struct row_group {
    uint32_t key;
    uint16_t last;
    uint64_t longest_ns; /* Of calls. */
};

/* A zeroed struct is ready for a batch. */
struct row_groups {
    bool is_built; /* Whoever brings a new batch clears this. */
    size_t count;
    uint64_t longest_ns;
    uint16_t *group_of_key; /* Plus one, or 0 if there is none. */
    size_t key_capacity;
    struct row_group groups[ROWS_MAX];
    uint16_t previous[ROWS_MAX];
};

/* Both do nothing if the groups are built. */
void row_groups_build_records(struct row_groups *groups, const struct numbered_batch *batch,
                              size_t ordinal_count);
void row_groups_build_calls(struct row_groups *groups, const struct call_batch *batch,
                            size_t ordinal_count);
void row_groups_release(struct row_groups *groups);

/* Some rows of a batch, as rising indices. They last until their pick_space is used again. */
struct picks {
    const uint16_t *indices;
    size_t count;
};

static inline struct picks picks_after(struct picks picks, size_t count)
{
    return (struct picks){picks.indices + count, picks.count - count};
}

/* Zero it. */
struct pick_space {
    uint64_t marks[ROWS_MAX / 64 + 1]; /* All zero between uses. */
    uint16_t groups[ROWS_MAX];
    uint16_t picked[ROWS_MAX];
    uint16_t all[ROWS_MAX];
    size_t all_count;
};

static inline void picks_mark(struct pick_space *space, size_t row)
{
    space->marks[row / 64] |= UINT64_C(1) << row % 64;
}

/* Also clears the marks. */
struct picks picks_of_marks(struct pick_space *space, size_t row_count);
struct picks picks_of_all(struct pick_space *space, size_t row_count);
