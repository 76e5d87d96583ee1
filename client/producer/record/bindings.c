#include "producer/record/bindings.h"

#include "producer/base/barrier.h"
#include "producer/base/memory.h"

/* Stands in for the table until the first arena. */
static struct binding no_binding;

struct tracing tracing = {.bindings = &no_binding, .pause_ticks = PAUSE_TICKS};

/* Probing does not wrap around, so there are more bindings than the mask allows. */
static size_t bindings_count(void)
{
    return tracing.bindings == &no_binding ? 0 : tracing.binding_mask + 1 + BINDING_PROBES;
}

struct binding *bindings_claim(uintptr_t key, uintptr_t here)
{
    for (size_t probe = 0; probe < BINDING_PROBES; probe++) {
        struct binding *binding = bindings_probe(key, probe);
        uintptr_t found = atomic_load(&binding->key);
        if ((found != BINDING_UNUSED && found != BINDING_FREE) ||
            !atomic_compare_exchange_strong(&binding->key, &found, BINDING_CLAIMING))
            continue;
        binding->recorder = NULL;
        binding->arena = atomic_load(&tracing.arena);
        binding->tid = kernel_tid();
        binding->stack_bytes = 0;
        atomic_store(&binding->has_deferred, false);
        atomic_store(&binding->busy, here);
        atomic_store(&binding->key, key);
        /* Either the sender sees the binding busy, or this thread sees that the arena has ended.
         */
        if (binding->arena && binding->arena == atomic_load(&tracing.arena))
            return binding;
        binding_retire(binding);
        binding_leave(binding);
        break;
    }
    return NULL;
}

struct binding *bindings_find_shared(uintptr_t pointer, uintptr_t here, int *tid)
{
    for (size_t probe = 0; probe < BINDING_PROBES; probe++) {
        struct binding *binding = bindings_probe(pointer, probe);
        uintptr_t found = atomic_load(&binding->key);
        if (found == BINDING_UNUSED)
            break;
        if (found != (pointer | BINDING_SHARED))
            continue;
        if (binding_has_stack(binding, here))
            return binding;
        *tid = *tid ? *tid : kernel_tid();
        if (binding->tid == *tid)
            return binding;
    }
    return NULL;
}

void binding_share(struct binding *binding, uintptr_t pointer, uintptr_t other_stack)
{
    if (binding_has_stack(binding, other_stack))
        atomic_store(&binding->stack_bytes, 0);
    atomic_compare_exchange_strong(&binding->key, &pointer, pointer | BINDING_SHARED);
}

void binding_retire(struct binding *binding)
{
    uintptr_t key = atomic_load(&binding->key);
    while (key > BINDING_CLAIMING &&
           !atomic_compare_exchange_weak(&binding->key, &key, key | BINDING_RETIRED))
        continue;
}

bool bindings_create(size_t count)
{
    if (atomic_load(&tracing.bindings) != &no_binding)
        return true;
    struct binding *bindings = memory_take((count + BINDING_PROBES) * sizeof *bindings);
    if (bindings) {
        atomic_store(&tracing.bindings, bindings);
        atomic_store(&tracing.binding_mask, count - 1);
    }
    return bindings != NULL;
}

void bindings_retire_all(void)
{
    for (size_t i = 0; i < bindings_count(); i++)
        binding_retire(&tracing.bindings[i]);
    barrier_all_threads();
}

bool bindings_sweep(const struct arena *ended)
{
    const struct arena *current = atomic_load(&tracing.arena);
    bool is_deserted = true;
    for (size_t i = 0; i < bindings_count(); i++) {
        struct binding *binding = &tracing.bindings[i];
        if (!(atomic_load(&binding->key) & BINDING_RETIRED))
            continue;
        if (atomic_load(&binding->busy) != 0 && !kernel_thread_has_ended(binding->tid))
            is_deserted &= binding->arena != ended;
        else if (binding->arena != current || !binding->recorder)
            atomic_store(&binding->key, current ? BINDING_FREE : BINDING_UNUSED);
    }
    return is_deserted;
}

void bindings_forget(void)
{
    for (size_t i = 0; i < bindings_count(); i++) {
        if (atomic_load(&tracing.bindings[i].key) != BINDING_UNUSED)
            atomic_store(&tracing.bindings[i].key, BINDING_UNUSED);
    }
}
