#include "producer/record/slots.h"

#include "producer/base/barrier.h"
#include "producer/base/memory.h"

/* Stands in for the table until the first recording. */
static struct slot no_slot;

struct tracing tracing = {.slots = &no_slot, .pause_ticks = PAUSE_TICKS};

/* Probing does not wrap around, so there are more slots than the mask allows. */
static size_t slots_count(void)
{
    return tracing.slots == &no_slot ? 0 : tracing.slot_mask + 1 + SLOT_PROBES;
}

struct slot *slots_claim(uintptr_t key, uintptr_t here)
{
    for (size_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct slot *slot = slots_probe(key, probe);
        uintptr_t found = atomic_load(&slot->key);
        if ((found != SLOT_UNUSED && found != SLOT_FREE) ||
            !atomic_compare_exchange_strong(&slot->key, &found, SLOT_CLAIMING))
            continue;
        slot->recorder = NULL;
        slot->recording = atomic_load(&tracing.recording);
        slot->tid = kernel_tid();
        slot->stack_bytes = 0;
        atomic_store(&slot->has_deferred, false);
        atomic_store(&slot->busy, here);
        atomic_store(&slot->key, key);
        /* Either the sender sees the slot busy, or this thread sees that the recording has ended.
         */
        if (slot->recording && slot->recording == atomic_load(&tracing.recording))
            return slot;
        slot_retire(slot);
        slot_leave(slot);
        break;
    }
    return NULL;
}

struct slot *slots_find_shared(uintptr_t pointer, uintptr_t here, int *tid)
{
    for (size_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct slot *slot = slots_probe(pointer, probe);
        uintptr_t found = atomic_load(&slot->key);
        if (found == SLOT_UNUSED)
            break;
        if (found != (pointer | SLOT_SHARED))
            continue;
        if (slot_has_stack(slot, here))
            return slot;
        *tid = *tid ? *tid : kernel_tid();
        if (slot->tid == *tid)
            return slot;
    }
    return NULL;
}

void slot_share(struct slot *slot, uintptr_t pointer, uintptr_t other_stack)
{
    if (slot_has_stack(slot, other_stack))
        atomic_store(&slot->stack_bytes, 0);
    atomic_compare_exchange_strong(&slot->key, &pointer, pointer | SLOT_SHARED);
}

void slot_retire(struct slot *slot)
{
    uintptr_t key = atomic_load(&slot->key);
    while (key > SLOT_CLAIMING &&
           !atomic_compare_exchange_weak(&slot->key, &key, key | SLOT_RETIRED))
        continue;
}

bool slots_create(size_t count)
{
    if (atomic_load(&tracing.slots) != &no_slot)
        return true;
    struct slot *slots = memory_take((count + SLOT_PROBES) * sizeof *slots);
    if (slots) {
        atomic_store(&tracing.slots, slots);
        atomic_store(&tracing.slot_mask, count - 1);
    }
    return slots != NULL;
}

void slots_retire_all(void)
{
    for (size_t i = 0; i < slots_count(); i++)
        slot_retire(&tracing.slots[i]);
    barrier_all_threads();
}

bool slots_sweep(const struct recording *ended)
{
    const struct recording *current = atomic_load(&tracing.recording);
    bool is_deserted = true;
    for (size_t i = 0; i < slots_count(); i++) {
        struct slot *slot = &tracing.slots[i];
        if (!(atomic_load(&slot->key) & SLOT_RETIRED))
            continue;
        if (atomic_load(&slot->busy) != 0 && !kernel_thread_has_ended(slot->tid))
            is_deserted &= slot->recording != ended;
        else if (slot->recording != current || !slot->recorder)
            atomic_store(&slot->key, current ? SLOT_FREE : SLOT_UNUSED);
    }
    return is_deserted;
}

void slots_forget(void)
{
    for (size_t i = 0; i < slots_count(); i++) {
        if (atomic_load(&tracing.slots[i].key) != SLOT_UNUSED)
            atomic_store(&tracing.slots[i].key, SLOT_UNUSED);
    }
}
