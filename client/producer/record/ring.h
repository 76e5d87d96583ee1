/*
 * One thread's unsent bytes. The thread writes at `head`, taking chunks from the arena's pool
 * as it goes, and the sender gives back those that it has sent. Positions count bytes.
 */
#pragma once

#include "producer/record/arena.h"
#include "proto/trace/note.h"

enum { RING_CHUNKS_MAX = 512, RING_CHUNKS_WITH_SPARE = RING_CHUNKS_MAX + 128 };

struct ring {
    _Atomic uint64_t head; /* The end of the last whole record. */
    volatile struct ring_slot *shared;
    _Atomic uint64_t dropped;
    uint64_t end; /* Of the last chunk. */
    struct arena *arena;
    uint32_t slot;
    uint64_t start;
    uint64_t dropped_at_start;
    _Atomic uint64_t released; /* The start of the first chunk. */
    bool is_full;              /* What room it has left is spare. */
    uint16_t chunks[RING_CHUNKS_WITH_SPARE];
};

/* Starts a stream, after those that earlier threads had in this slot. */
void ring_begin(struct ring *ring, struct arena *arena, uint32_t slot, int tid);

/* Makes room after the head. One ring never gets more than a third of the pool. */
bool ring_reserve(struct ring *ring, size_t size_bytes);

/* The same for a record that must not be lost. With its *spare room*, a ring may have half. */
bool ring_reserve_spare(struct ring *ring, size_t size_bytes);

/* Whether the sender should hurry. */
bool ring_is_filling(const struct ring *ring);

/* How much it holds, of what it could get. */
uint32_t ring_fill_percent(const struct ring *ring);

/* Copies bytes to `position`, which must have been reserved. Returns their end. */
uint64_t ring_write(struct ring *ring, uint64_t position, const void *data, size_t size_bytes);

/* Needs NOTE_ENCODED_BYTES(note.size) of room at `position`. Returns the note's end. */
uint64_t ring_write_note(struct ring *ring, uint64_t position, struct note note);

/* Counts a lost record. A signal handler may call it at any point of a write. */
void ring_drop(struct ring *ring);

/* Changes the number of records that are held elsewhere, and so lost if the process ends now. */
void ring_owe(struct ring *ring, int64_t records);

/* For the sender: gives back the chunks that lie wholly before `position`. */
void ring_release(struct ring *ring, uint64_t position);

static inline uint8_t *ring_address(const struct ring *ring, uint64_t position)
{
    size_t chunk = ring->chunks[position / CHUNK_BYTES % RING_CHUNKS_WITH_SPARE];
    return ring->arena->chunks.base + chunk * CHUNK_BYTES + position % CHUNK_BYTES;
}

/* How many of the bytes from `position` on lie in its chunk. */
static inline size_t ring_span_bytes(uint64_t position, size_t size_bytes)
{
    size_t left_bytes = CHUNK_BYTES - position % CHUNK_BYTES;
    return size_bytes < left_bytes ? size_bytes : left_bytes;
}

static inline void ring_publish(struct ring *ring, uint64_t head)
{
    atomic_store_explicit(&ring->head, head, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    ring->shared->head = head;
}
