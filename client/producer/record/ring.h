/*
 * One thread's ring of bytes. The thread writes at `head`, and the sender reads behind it and
 * gives room back through `released`. Positions count bytes and never go back.
 *
 * What the daemon needs after a crash is copied to `shared`, in the ring file. The daemon could
 * write there, so nothing is ever read back.
 */
#pragma once

#include <stdatomic.h>

#include "proto/ingest/ingest.h"
#include "record/kernel.h"

enum { RING_BYTES = 8 << 20, RING_SLOTS = 4096 };

struct ring {
    _Atomic uint64_t head; /* The end of the last whole record. */
    volatile struct ring_slot *shared;
    uint8_t *bytes;
    bool in_file;

    _Atomic uint64_t dropped;
    /* The stream that is being written. The others are settled once `epoch` has been stored. */
    _Atomic uint64_t epoch;
    uint64_t start;
    uint64_t dropped_at_start;
    int tid;
    char thread_name[THREAD_NAME_BYTES];

    struct ring_slot unshared; /* Stands in for `shared` if the ring is not in the file. */

    _Atomic uint64_t released; /* Its low half is a futex. */
    atomic_bool waiting;
};

/* The ring file's mappings, which the sender makes before the first record. */
struct ring_file {
    volatile struct ring_file_header *_Atomic header; /* NULL if there is no file. */
    void *anchor; /* The first page of the first ring, mapped without access. */
    uint32_t slot_count;
};

extern struct ring_file ring_file;

/* Maps a zeroed ring, in the ring file if it can. False if there is no memory. */
bool ring_map(struct ring *ring, uint32_t slot);

/* Starts a stream for the calling thread, disowning all that is unsent. */
void ring_begin(struct ring *ring, uint64_t epoch);

/* Copies bytes to `position` and returns their end. The caller has made sure of room. */
uint64_t ring_write(struct ring *ring, uint64_t position, const void *data, size_t size_bytes);

/* Counts a lost record. A signal handler may call it at any point of a write. */
void ring_drop(struct ring *ring);

/* Changes the number of records that are held elsewhere, and so lost if the process ends now. */
void ring_owe(struct ring *ring, int64_t records);

/* Sleeps for a moment, or until the sender has released more. */
void ring_wait(struct ring *ring);

/* For the sender: lets the thread overwrite all before `position`. */
void ring_release(struct ring *ring, uint64_t position);

/* For the sender: frees the whole pages between two positions, which it has not yet released. */
void ring_discard(struct ring *ring, uint64_t from, uint64_t to);

static inline void ring_publish(struct ring *ring, uint64_t head)
{
    atomic_store_explicit(&ring->head, head, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    ring->shared->head = head;
}

/* The first position that the thread may not write. */
static inline uint64_t ring_end(struct ring *ring)
{
    uint64_t released = atomic_load_explicit(&ring->released, memory_order_acquire);
    return (released > ring->start ? released : ring->start) + RING_BYTES;
}
