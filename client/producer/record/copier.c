#include "producer/record/copier.h"

#include <stdatomic.h>
#include <sys/single_threaded.h>
#include <sys/uio.h>

#include "producer/base/bytes.h"
#include "producer/base/kernel.h"

/* The count of calls may never reach 0, as in a child that was forked during one. */
enum { CALL_WAIT_US = 1000, CALL_WAITS_MAX = 1000 };

static struct {
    atomic_bool is_allowed;
    atomic_bool is_forbidden; /* For good. */
    _Atomic unsigned harmless_filters;
    _Atomic unsigned calls_under_way;
    atomic_bool has_refused;
} kernel;

/* Returns how many bytes were copied, or an error. -EPERM if the kernel may not be asked. */
static long kernel_copy(int tid, void *to, uint64_t address, size_t size)
{
    long copied = -EPERM;
    atomic_fetch_add(&kernel.calls_under_way, 1);
    if (atomic_load(&kernel.is_allowed) && !atomic_load(&kernel.is_forbidden))
        copied = KERNEL(process_vm_readv, tid, (&(struct iovec){to, size}), 1,
                        (&(struct iovec){(void *)address, size}), 1, 0);
    atomic_fetch_sub(&kernel.calls_under_way, 1);
    return copied;
}

/* `size` is at most a page. Signals are blocked, since a handler could unmap it too. */
static bool own_copy(void *to, uint64_t address, size_t size)
{
    uint64_t last = address + size - 1, mask = kernel_block_signals(UINT64_MAX);
    bool is_readable = last >= address && kernel_is_readable(address) &&
                       (page_floor(last) == page_floor(address) || kernel_is_readable(last));
    if (is_readable)
        bytes_copy(to, (const void *)address, size);
    kernel_block_signals(mask);
    return is_readable;
}

bool copier_copy(const struct copier *copier, void *to, uint64_t address, size_t size)
{
    long copied = kernel_copy(copier->tid, to, address, size);
    if (copied >= 0 || copied == -EFAULT)
        return copied == (long)size;
    uintptr_t here = (uintptr_t)&copied;
    bool is_own = stack_contains(&copier->stack, here) && address > here &&
                  stack_contains(&copier->stack, address) &&
                  stack_contains(&copier->stack, address + size - 1);
    if (is_own || __libc_single_threaded)
        return own_copy(to, address, size);
    atomic_store(&kernel.has_refused, true);
    return false;
}

void copier_use_kernel(bool is_allowed)
{
    atomic_store(&kernel.is_allowed, is_allowed);
}

bool copier_take_refusal(void)
{
    return atomic_exchange(&kernel.has_refused, false);
}

void copier_note_filter(bool is_harmless)
{
    if (is_harmless) {
        atomic_fetch_add(&kernel.harmless_filters, 1);
        return;
    }
    atomic_store(&kernel.is_forbidden, true);
    for (int i = 0; i < CALL_WAITS_MAX && atomic_load(&kernel.calls_under_way) > 0; i++)
        kernel_sleep(CALL_WAIT_US);
}

unsigned copier_harmless_filters(void)
{
    return atomic_load(&kernel.harmless_filters);
}
