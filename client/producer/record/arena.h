/*
 * The *arena* is the memory that threads record in. It lasts while anyone subscribes. The sender
 * maps all of it beforehand, so the program's threads only take pieces from pools.
 */
#pragma once

#include <stdalign.h>

#include "producer/base/wakeup.h"
#include "producer/record/fibers.h"
#include "producer/record/handovers.h"

enum { CHUNK_BYTES = 16 << 10, RECORDER_BYTES = 4 << 10, HEAP_UNIT_BYTES = FIBER_BYTES };

struct arena {
    uint64_t serial;
    uint64_t first_position; /* Past all those of earlier arenas. */

    /* Private. This struct is at its start. */
    size_t size_bytes;
    struct pool recorders;
    struct pool heap;                /* For frames, fibers and deferred records. */
    _Atomic uint32_t recorders_used; /* All that were ever taken are below this. */
    struct fibers fibers;

    /* In the ring file. The daemon could write there, so nothing that is read back is trusted. */
    uint8_t *file;
    size_t file_bytes;
    volatile struct ring_chunk_owner *owners;
    struct pool chunks;
    struct handovers handovers;

    struct arena *older; /* For the sender, once it has ended. */
};

/*
 * A record that comes this long after the last takes the slow path, which measures the wait and
 * wakes the sender.
 */
enum { PAUSE_TICKS = 1 << 14 };

/* What the sender tells every traced thread. */
struct tracing {
    alignas(CACHE_LINE_BYTES) struct arena *_Atomic arena; /* NULL if nobody subscribes. */
    struct binding *_Atomic bindings;
    _Atomic size_t binding_mask;
    _Atomic uint64_t pause_ticks;
    atomic_bool lossless;     /* Wait for room, never drop. */
    atomic_bool is_full;      /* A new thread would get no recorder. */
    atomic_bool is_crowded;   /* It would be no use to wait for one: all their threads are alive. */
    atomic_bool has_unloaded; /* A library's sleds may be gone. */
    /* The ring file's first page, always at one address. A forked child lacks it. */
    volatile struct ring_file_header *_Atomic header;

    alignas(CACHE_LINE_BYTES) _Atomic uint64_t dropped; /* By threads that have no recorder. */
    _Atomic uint32_t needs_room;                        /* A futex: 1 while a thread waits. */
};

extern struct tracing tracing __attribute__((visibility("hidden")));

static inline bool step_is_pause(uint64_t step_ticks)
{
    return step_ticks >= atomic_load_explicit(&tracing.pause_ticks, memory_order_relaxed);
}
