#include "record/ring.h"

#include <linux/prctl.h>

#include "record/bytes.h"

enum { RING_WAIT_MS = 10 };

struct ring_file ring_file;

/*
 * Only the sender has the file's descriptor, and mapping every ring in advance would take 32 GiB
 * of address space. But mremap from a size of 0 maps more of a shared file with no descriptor.
 */
static uint8_t *map_from_file(uint32_t slot)
{
    size_t skipped_bytes = (size_t)slot * RING_BYTES;
    uint8_t *first = kernel_address(kernel_call(SYS_mremap, (long)ring_file.anchor, 0,
                                                (long)skipped_bytes + RING_BYTES, MREMAP_MAYMOVE));
    if (!first)
        return NULL;
    if (skipped_bytes > 0)
        kernel_unmap(first, skipped_bytes);
    uint8_t *bytes = first + skipped_bytes;
    if (kernel_protect((uintptr_t)bytes, RING_BYTES, PROT_READ | PROT_WRITE))
        return bytes;
    kernel_unmap(bytes, RING_BYTES);
    return NULL;
}

bool ring_map(struct ring *ring, uint32_t slot)
{
    uintptr_t table = (uintptr_t)atomic_load(&ring_file.header);
    ring->bytes = table && slot < ring_file.slot_count ? map_from_file(slot) : NULL;
    ring->in_file = ring->bytes != NULL;
    if (ring->in_file) {
        ring->shared = (struct ring_slot *)(table + (slot + 1) * (size_t)RING_ENTRY_BYTES);
        return true;
    }
    ring->shared = &ring->unshared;
    ring->bytes = kernel_allocate(RING_BYTES);
    if (!ring->bytes)
        return false;
    kernel_advise(ring->bytes, RING_BYTES, MADV_DONTFORK);
    kernel_advise(ring->bytes, RING_BYTES, MADV_DONTDUMP);
    return true;
}

void ring_begin(struct ring *ring, uint64_t epoch)
{
    ring->start = atomic_load(&ring->head);
    ring->dropped_at_start = atomic_load(&ring->dropped);
    kernel_call(SYS_prctl, PR_GET_NAME, (long)ring->thread_name, 0, 0);

    volatile struct ring_slot *shared = ring->shared;
    shared->epoch = 0;
    shared->start = ring->start;
    shared->head = ring->start;
    shared->dropped = ring->dropped_at_start;
    shared->dropped_at_start = ring->dropped_at_start;
    shared->tid = (uint32_t)ring->tid;
    shared->epoch = epoch;
    atomic_store(&ring->epoch, epoch);
}

uint64_t ring_write(struct ring *ring, uint64_t position, const void *data, size_t size_bytes)
{
    size_t offset = position % RING_BYTES;
    size_t first_bytes = size_bytes < RING_BYTES - offset ? size_bytes : RING_BYTES - offset;
    bytes_copy(ring->bytes + offset, data, first_bytes);
    if (first_bytes < size_bytes)
        bytes_copy(ring->bytes, (const uint8_t *)data + first_bytes, size_bytes - first_bytes);
    return position + size_bytes;
}

/* Only this thread counts, so one instruction is atomic enough, and needs no bus lock. */
void ring_owe(struct ring *ring, int64_t records)
{
    __asm__ volatile("addq %1, %0" : "+m"(ring->shared->dropped) : "r"(records) : "cc");
}

void ring_drop(struct ring *ring)
{
    __asm__ volatile("incq %0" : "+m"(ring->dropped) : : "cc");
    ring_owe(ring, 1);
}

void ring_wait(struct ring *ring)
{
    uint64_t released = atomic_load(&ring->released);
    atomic_store(&ring->waiting, true);
    kernel_wait(&ring->released, (uint32_t)released, RING_WAIT_MS);
}

void ring_release(struct ring *ring, uint64_t position)
{
    atomic_store(&ring->released, position);
    if (atomic_exchange(&ring->waiting, false))
        kernel_wake(&ring->released);
}

void ring_discard(struct ring *ring, uint64_t from, uint64_t to)
{
    from = page_floor(from + PAGE_BYTES - 1);
    to = page_floor(to);
    while (from < to) {
        size_t offset = from % RING_BYTES;
        size_t size_bytes = to - from < RING_BYTES - offset ? to - from : RING_BYTES - offset;
        kernel_advise(ring->bytes + offset, size_bytes,
                      ring->in_file ? MADV_REMOVE : MADV_DONTNEED);
        from += size_bytes;
    }
}
