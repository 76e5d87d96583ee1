#include "producer/record/ring.h"

#include "producer/base/bytes.h"

enum { FILLING_CHUNKS = 32 };

void ring_begin(struct ring *ring, struct arena *arena, uint32_t slot, int tid)
{
    ring->arena = arena;
    ring->slot = slot;
    ring->is_full = false;
    ring->start = ring->end = ring->end ? ring->end : arena->first_position;
    ring->dropped_at_start = atomic_load(&ring->dropped);
    atomic_store(&ring->head, ring->start);
    atomic_store(&ring->released, ring->start);

    volatile struct ring_slot *shared =
        (struct ring_slot *)(arena->file + (slot + 1) * (size_t)RING_ENTRY_BYTES);
    ring->shared = shared;
    shared->start = ring->start;
    shared->head = ring->start;
    shared->dropped = ring->dropped_at_start;
    shared->dropped_at_start = ring->dropped_at_start;
    shared->tid = (uint32_t)tid;
}

static uint64_t ring_chunk_count(const struct ring *ring, uint64_t end)
{
    return (end - atomic_load(&ring->released) + CHUNK_BYTES - 1) / CHUNK_BYTES;
}

/* Takes chunks up to `end`, if the ring then has `most` or fewer, and one `share` of the pool. */
static bool ring_grow(struct ring *ring, uint64_t end, uint64_t most, uint64_t share)
{
    struct pool *pool = &ring->arena->chunks;
    uint64_t wanted = ring_chunk_count(ring, end);
    uint64_t available = ring_chunk_count(ring, ring->end) + atomic_load(&pool->free_count);
    if (wanted > most || (wanted > 2 && wanted > available / share))
        return false;
    for (uint8_t *bytes; ring->end < end; ring->end += CHUNK_BYTES) {
        if (!(bytes = pool_take(pool, CHUNK_BYTES)))
            return false;
        uint32_t chunk = pool_index(pool, bytes);
        ring->chunks[ring->end / CHUNK_BYTES % RING_CHUNKS_WITH_SPARE] = (uint16_t)chunk;
        ring->arena->owners[chunk].slot = UINT64_MAX;
        ring->arena->owners[chunk].position = ring->end;
        ring->arena->owners[chunk].slot = ring->slot;
    }
    return true;
}

bool ring_reserve(struct ring *ring, size_t size_bytes)
{
    uint64_t end = atomic_load(&ring->head) + size_bytes;
    if (end > ring->end || ring->is_full)
        ring->is_full = !ring_grow(ring, end, RING_CHUNKS_MAX, 3);
    return !ring->is_full;
}

bool ring_reserve_spare(struct ring *ring, size_t size_bytes)
{
    uint64_t end = atomic_load(&ring->head) + size_bytes;
    return end <= ring->end || ring_grow(ring, end, RING_CHUNKS_WITH_SPARE, 2);
}

bool ring_is_filling(const struct ring *ring)
{
    uint64_t held = ring_chunk_count(ring, atomic_load(&ring->head));
    return held >= FILLING_CHUNKS ||
           (held > 1 && held * 8 > atomic_load(&ring->arena->chunks.free_count));
}

uint32_t ring_fill_percent(const struct ring *ring)
{
    uint64_t held = (atomic_load(&ring->head) - atomic_load(&ring->released)) / CHUNK_BYTES;
    uint64_t most = (held + atomic_load(&ring->arena->chunks.free_count)) / 3 + 1;
    return (uint32_t)(100 * held / (most < RING_CHUNKS_MAX ? most : RING_CHUNKS_MAX));
}

uint64_t ring_write(struct ring *ring, uint64_t position, const void *data, size_t size_bytes)
{
    for (size_t done = 0, part; done < size_bytes; done += part) {
        part = ring_span_bytes(position + done, size_bytes - done);
        bytes_copy(ring_address(ring, position + done), (const uint8_t *)data + done, part);
    }
    return position + size_bytes;
}

uint64_t ring_write_note(struct ring *ring, uint64_t position, struct note note)
{
    for (size_t i = 0; i < NOTE_RECORDS(note.size); i++) {
        struct fdr_metadata record = note_encode(&note, i);
        position = ring_write(ring, position, &record, sizeof record);
    }
    return position;
}

void ring_owe(struct ring *ring, int64_t records)
{
    machine_add(&ring->shared->dropped, records);
}

void ring_drop(struct ring *ring)
{
    machine_add(&ring->dropped, 1);
    ring_owe(ring, 1);
}

void ring_release(struct ring *ring, uint64_t position)
{
    uint64_t released = atomic_load(&ring->released);
    for (; released + CHUNK_BYTES <= position; released += CHUNK_BYTES)
        pool_give(&ring->arena->chunks, ring_address(ring, released), CHUNK_BYTES);
    atomic_store(&ring->released, released);
}
