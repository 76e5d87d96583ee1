#include "producer/base/barrier.h"

#include <linux/membarrier.h>

#include "producer/base/confinement.h"

static bool membarrier_sync_cores(void)
{
    long result = KERNEL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    if (result == -EPERM &&
        KERNEL(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) == 0)
        result = KERNEL(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
    return result == 0;
}

void barrier_all_threads(void)
{
    if (confinement_is_unchanged() && membarrier_sync_cores())
        return;
    /* Unmapping a page that was written interrupts each core that runs this process. */
    volatile char *page = memory_take(PAGE_BYTES);
    if (page)
        *page = 1;
    memory_give((const void *)page, PAGE_BYTES);
}
