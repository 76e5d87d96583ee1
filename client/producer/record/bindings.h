/*
 * A *binding* ties a thread to its recorder. Thread-local variables would need the dynamic loader's
 * help, so bindings are in a table, keyed by the thread pointer. The table is never unmapped. That
 * lets the sender unmap all else: a thread marks its binding busy before it touches the arena.
 */
#pragma once

#include "producer/arch/offsets.h"
#include "producer/record/arena.h"

enum {
    BINDING_UNUSED = 0,
    BINDING_RETIRED = 1, /* Added to a key. No thread will find the binding again. */
    BINDING_FREE = 2,
    BINDING_CLAIMING = 4,
    /* Added to a key that another task may have too. The fast path does not find the binding. */
    BINDING_SHARED = 8,
};

struct binding {
    alignas(CACHE_LINE_BYTES) _Atomic uintptr_t key;
    /* While a record is being written, where the thread is on its stack. Otherwise 0. */
    _Atomic uintptr_t busy;
    struct recorder *recorder;
    struct arena *arena;
    atomic_bool has_deferred;
    int tid;
    /* The thread's own stack. Empty if another task with its thread pointer runs there too. */
    uintptr_t stack_low;
    _Atomic size_t stack_bytes;
    const struct capture_set *_Atomic captures; /* The plans that it is following, or NULL. */
};

static inline struct binding *bindings_probe(uintptr_t key, size_t probe)
{
    size_t home = (key & ~(uintptr_t)BINDING_SHARED) * BINDING_HASH >> BINDING_HASH_SHIFT;
    size_t mask = atomic_load_explicit(&tracing.binding_mask, memory_order_acquire);
    return atomic_load_explicit(&tracing.bindings, memory_order_relaxed) + (home & mask) + probe;
}

/* The calling thread's binding, or NULL. */
static inline struct binding *bindings_find(uintptr_t key)
{
    for (size_t probe = 0; probe < BINDING_PROBES; probe++) {
        struct binding *binding = bindings_probe(key, probe);
        uintptr_t found = atomic_load_explicit(&binding->key, memory_order_relaxed);
        if (__builtin_expect(found == key, true))
            return binding;
        if (found == BINDING_UNUSED)
            break;
    }
    return NULL;
}

static inline void binding_leave(struct binding *binding)
{
    atomic_store_explicit(&binding->busy, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

/* False if it is busy, or has been retired since it was found. */
static inline bool binding_try_enter(struct binding *binding, uintptr_t key, uintptr_t here)
{
    if (__builtin_expect(atomic_load_explicit(&binding->busy, memory_order_relaxed) != 0, false))
        return false;
    atomic_store_explicit(&binding->busy, here, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (__builtin_expect(atomic_load_explicit(&binding->key, memory_order_relaxed) == key, true))
        return true;
    binding_leave(binding);
    return false;
}

/*
 * Takes a binding and enters it, for the present arena. NULL if there is none of either. Signals
 * must be blocked until it has a recorder, or has been retired.
 */
struct binding *bindings_claim(uintptr_t key, uintptr_t here);

static inline bool binding_has_stack(const struct binding *binding, uintptr_t here)
{
    size_t size_bytes = atomic_load(&binding->stack_bytes);
    return size_bytes > 0 && here - binding->stack_low < size_bytes;
}

/* Another task, at `other_stack`, has that thread pointer. Only bindings_find_shared finds it now.
 */
void binding_share(struct binding *binding, uintptr_t pointer, uintptr_t other_stack);

/* Off the binding's own stack it asks the kernel who is calling, and leaves the answer in `*tid`.
 */
struct binding *bindings_find_shared(uintptr_t pointer, uintptr_t here, int *tid);

void binding_retire(struct binding *binding);

/* The rest is for the sender, which alone frees bindings. */

/* Maps the table unless it exists. `count` is a power of two. False if there is no memory. */
bool bindings_create(size_t count);

/* Once an arena has ended. */
void bindings_retire_all(void);

/* Frees the bindings that hold no current recorder. False if a thread is still inside `ended`. */
bool bindings_sweep(const struct arena *ended);

/* In a child process, which has no other thread. */
void bindings_forget(void);
