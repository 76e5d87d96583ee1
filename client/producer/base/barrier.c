#include "producer/base/barrier.h"

#include <linux/membarrier.h>

#include "producer/base/clock.h"
#include "producer/base/confinement.h"
#include "producer/base/text.h"

enum {
    TICK_POLL_US = 500,
    /* Many times what a record or a call of mprotect takes. */
    PROGRESS_NS = 200000,
    PROGRESS_POLL_US = 200,
};

static bool membarrier_sync_cores(void)
{
    long result = KERNEL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    if (result == -EPERM &&
        KERNEL(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) == 0)
        result = KERNEL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    return result == 0;
}

/* The coarse clock moves once in each tick of the scheduler's timer. */
static void tick_await(void)
{
    uint64_t before_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    while (before_ns != 0 && clock_read_ns(CLOCK_MONOTONIC_COARSE) == before_ns)
        kernel_sleep(TICK_POLL_US);
}

/*
 * Any interrupt is a barrier for the core that takes it. Without membarrier, two things bring one:
 *
 * - The timer interrupts each busy core once in a whole tick, unless the core is set to nohz_full.
 * - Unmapping a written page interrupts each core that runs this process, nohz_full or not, unless
 *   the processor can flush other cores' TLBs by itself, as recent ones from AMD can.
 */
void barrier_all_threads(void)
{
    if (confinement_is_unchanged() && membarrier_sync_cores())
        return;
    volatile char *page = memory_take(PAGE_BYTES);
    if (page)
        *page = 1;
    memory_give((const void *)page, PAGE_BYTES);
    tick_await();
    tick_await();
}

struct progress {
    struct region status;
    uint64_t deadline_ms;
    bool (*may_be_in_handler)(int tid);
    bool is_shown;
};

/* Returns whether to go on to the next thread. */
static bool thread_await_progress(int tid, void *context)
{
    struct progress *progress = context;
    for (uint64_t start_ns = clock_thread_ns(tid);; kernel_sleep(PROGRESS_POLL_US)) {
        const char *status = confinement_read_thread_file(&progress->status, tid, "status");
        if (!status)
            return true;
        const char *state = text_field(status, "State:\t");
        bool is_at_rest = *state == 'S' || *state == 'Z';
        bool is_suspect =
            progress->may_be_in_handler &&
            text_field_number(status, "SigBlk:", 16) & text_field_number(status, "SigCgt:", 16);
        if (is_suspect ? is_at_rest && !progress->may_be_in_handler(tid)
                       : is_at_rest || clock_thread_ns(tid) - start_ns >= PROGRESS_NS)
            return true;
        if (clock_monotonic_ms() >= progress->deadline_ms)
            break;
    }
    return progress->is_shown = false;
}

bool barrier_await_progress(uint32_t timeout_ms, bool (*may_be_in_handler)(int tid))
{
    struct progress progress = {.deadline_ms = clock_monotonic_ms() + timeout_ms,
                                .may_be_in_handler = may_be_in_handler,
                                .is_shown = true};
    bool is_listed = confinement_visit_threads(thread_await_progress, &progress);
    region_release(&progress.status);
    return is_listed && progress.is_shown;
}
