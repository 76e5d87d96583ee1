#include "producer/send/cost.h"

#include "producer/arch/trampolines.h"
#include "producer/record/recorder.h"

enum {
    ROUNDS = 8,
    CALLS = 200,
    /* The sender's share: the kernel copies a record's 8 bytes at some 4 GB/s. */
    SENDING_PS = 2000,
};

uint32_t cost_measure_ps(void)
{
    /* Made here, since the slow path would take the sender for a thread of libc's. */
    struct binding *binding = bindings_claim(machine_thread_pointer(), 1);
    if (!binding)
        return 0;
    bool has_recorder = recorder_create(binding);
    binding_leave(binding);
    /* The best round counts, since the others had page faults or lost the CPU. */
    uint64_t best_ns = UINT32_MAX;
    for (int round = 0; has_recorder && round < ROUNDS; round++) {
        uint64_t start_ns = clock_monotonic_ns();
        for (int call = 0; call < CALLS; call++)
            trampoline_sample();
        uint64_t took_ns = clock_monotonic_ns() - start_ns;
        best_ns = took_ns < best_ns ? took_ns : best_ns;
    }
    binding_retire(binding);
    if (!has_recorder)
        return 0;
    recorder_destroy(binding->recorder);
    return (uint32_t)(best_ns * 1000 / CALLS / 2 + SENDING_PS);
}
