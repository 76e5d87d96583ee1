/*
 * The plans for capturing values, which the sender replaces while threads follow them. A thread
 * names the set that it reads in its binding, and the sender unmaps no set that is named.
 */
#pragma once

#include "producer/record/bindings.h"
#include "producer/record/reader.h"
#include "producer/record/ring.h"

/* One function's plans, for its entry or for its exit. */
struct capture_point {
    uint32_t key;         /* The id, times two, plus one for the exit. */
    uint32_t first_plan;  /* The offset of the function's first. */
    uint32_t notes_bytes; /* The most that its values take in a ring. */
};

struct capture_set {
    struct capture_set *older;
    size_t size_bytes;
    const uint8_t *plans;
    size_t plans_bytes;
    size_t point_count;
    struct capture_point points[]; /* In rising order. */
};

/* For a thread inside its binding. NULL if the sled has no plans. Let go of it either way. */
const struct capture_point *captures_hold(struct binding *binding, uint32_t id, bool at_exit);
void captures_let_go(struct binding *binding);
/* Writes the notes of the point's values at `position`, and returns their end. */
uint64_t captures_write(const struct binding *binding, const struct capture_point *point,
                        const struct capture_registers *registers, struct ring *ring,
                        uint64_t position, uint64_t ticks);

/* The rest is for the sender. */

/* Checks the body of a CAPTURE message. If it is malformed or there is no memory, no plan is left.
 */
bool captures_replace(const void *plans, size_t size_bytes);
bool captures_exist(void);
bool captures_cover(uint32_t id, bool at_exit);
/* Unmaps the older sets that no thread reads any more. */
void captures_tidy(void);
