/*
 * Finds the calling thread's recorder. Thread-local variables would need the dynamic loader's help,
 * so this is a table, keyed by the thread pointer. The table is never unmapped. That lets the
 * sender unmap all else: a thread marks its slot busy before it touches a recording.
 */
#pragma once

#include "producer/arch/offsets.h"
#include "producer/record/recording.h"

enum {
    SLOT_UNUSED = 0,
    SLOT_RETIRED = 1, /* Added to a key. No thread will find the slot again. */
    SLOT_FREE = 2,
    SLOT_CLAIMING = 4,
    /* Added to a key that another task may have too. The fast path does not find the slot. */
    SLOT_SHARED = 8,
};

struct slot {
    alignas(CACHE_LINE_BYTES) _Atomic uintptr_t key;
    /* While a record is being written, where the thread is on its stack. Otherwise 0. */
    _Atomic uintptr_t busy;
    struct recorder *recorder;
    struct recording *recording;
    atomic_bool has_deferred;
    int tid;
    /* The thread's own stack. Empty if another task with its thread pointer runs there too. */
    uintptr_t stack_low;
    _Atomic size_t stack_bytes;
    const struct capture_set *_Atomic captures; /* The plans that it is following, or NULL. */
};

static inline struct slot *slots_probe(uintptr_t key, size_t probe)
{
    size_t home = (key & ~(uintptr_t)SLOT_SHARED) * SLOT_HASH >> SLOT_HASH_SHIFT;
    size_t mask = atomic_load_explicit(&tracing.slot_mask, memory_order_acquire);
    return atomic_load_explicit(&tracing.slots, memory_order_relaxed) + (home & mask) + probe;
}

/* The calling thread's slot, or NULL. */
static inline struct slot *slots_find(uintptr_t key)
{
    for (size_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct slot *slot = slots_probe(key, probe);
        uintptr_t found = atomic_load_explicit(&slot->key, memory_order_relaxed);
        if (__builtin_expect(found == key, true))
            return slot;
        if (found == SLOT_UNUSED)
            break;
    }
    return NULL;
}

static inline void slot_leave(struct slot *slot)
{
    atomic_store_explicit(&slot->busy, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

/* False if it is busy, or has been retired since it was found. */
static inline bool slot_try_enter(struct slot *slot, uintptr_t key, uintptr_t here)
{
    if (__builtin_expect(atomic_load_explicit(&slot->busy, memory_order_relaxed) != 0, false))
        return false;
    atomic_store_explicit(&slot->busy, here, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (__builtin_expect(atomic_load_explicit(&slot->key, memory_order_relaxed) == key, true))
        return true;
    slot_leave(slot);
    return false;
}

/*
 * Takes a slot and enters it, for the present recording. NULL if there is none of either. Signals
 * must be blocked until it has a recorder, or has been retired.
 */
struct slot *slots_claim(uintptr_t key, uintptr_t here);

static inline bool slot_has_stack(const struct slot *slot, uintptr_t here)
{
    size_t size_bytes = atomic_load(&slot->stack_bytes);
    return size_bytes > 0 && here - slot->stack_low < size_bytes;
}

/* Another task, at `other_stack`, has that thread pointer. Only slots_find_shared finds it now. */
void slot_share(struct slot *slot, uintptr_t pointer, uintptr_t other_stack);

/* Off the slot's own stack it asks the kernel who is calling, and leaves the answer in `*tid`. */
struct slot *slots_find_shared(uintptr_t pointer, uintptr_t here, int *tid);

void slot_retire(struct slot *slot);

/* The rest is for the sender, which alone frees slots. */

/* Maps the table unless it exists. `count` is a power of two. False if there is no memory. */
bool slots_create(size_t count);

/* Once a recording has ended. */
void slots_retire_all(void);

/* Frees the slots that hold no current recorder. False if a thread is still inside `ended`. */
bool slots_sweep(const struct recording *ended);

/* In a child process, which has no other thread. */
void slots_forget(void);
