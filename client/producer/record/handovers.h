/*
 * Keeps a fiber's records in order when it moves to another thread. Before that thread writes one,
 * it logs a *handover*: how far the earlier thread's ring must be sent first. The log lies in the
 * ring file, so the order also holds for what the daemon reads there.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "proto/ingest/ingest.h"

struct handovers {
    _Atomic uint64_t *entries; /* RING_HANDOVERS of them. */
    _Atomic uint32_t count;
    _Atomic uint32_t sent_count;
};

static inline uint32_t handovers_unsent(const struct handovers *log)
{
    uint32_t sent_count = atomic_load(&log->sent_count);
    return atomic_load(&log->count) - sent_count;
}

static inline bool handovers_are_filling(const struct handovers *log)
{
    return handovers_unsent(log) >= RING_HANDOVERS / 4;
}

/* False if the log is full. Whoever finds an entry taken counts it, so no thread waits. */
static inline bool handovers_add(struct handovers *log, uint32_t slot, uint64_t position)
{
    for (bool is_added = false; !is_added;) {
        uint32_t sent_count = atomic_load(&log->sent_count);
        uint32_t number = atomic_load(&log->count);
        if (number - sent_count >= RING_HANDOVERS)
            return false;
        _Atomic uint64_t *entry = &log->entries[number % RING_HANDOVERS];
        uint64_t old = atomic_load(entry);
        is_added =
            handover_is_number(old, number - RING_HANDOVERS) &&
            atomic_compare_exchange_strong(entry, &old, handover_make(number, slot, position));
        atomic_compare_exchange_strong(&log->count, &number, number + 1);
    }
    return true;
}
