/*
 * The records of a signal handler that has interrupted a record on its own thread. They are kept
 * here until that record is finished. Only one thread uses it, but at any instruction.
 */
#pragma once

#include <stdbool.h>

#include "producer/base/pool.h"

enum { DEFERRED_BYTES = 32 << 10 };

/* No smaller than the same in FDR. An event's payload follows it. */
struct deferred_record {
    uint64_t ticks;
    uint64_t argument;
    uint32_t id; /* Or an event's type. */
    uint32_t kind : 8;
    uint32_t payload_bytes : 24;
};

struct deferred {
    _Atomic uint32_t used_bytes;
    uint32_t taken_bytes;
    atomic_bool adding;
    uint64_t *words; /* DEFERRED_BYTES of them, taken from the heap when first needed. */
};

static inline bool deferred_is_empty(const struct deferred *deferred)
{
    return atomic_load_explicit(&deferred->used_bytes, memory_order_relaxed) == 0;
}

/* False if there is no room, or if a further signal has interrupted this too. */
bool deferred_add(struct deferred *deferred, struct pool *heap,
                  const struct deferred_record *record, const void *payload);

/*
 * The next record before `end_bytes`, an earlier value of `used_bytes`, or NULL. Signal handlers
 * that had run by then are whole. The record lasts until the next call.
 */
const struct deferred_record *deferred_take(struct deferred *deferred, uint32_t end_bytes);
