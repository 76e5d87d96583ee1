/*
 * System calls made without libc. They leave errno and the vector registers alone, are no
 * cancellation points, and cannot be interposed by the program. A failure is a negative errno.
 */
#pragma once

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "producer/arch/machine.h"

/* KERNEL(read, fd, bytes, size): with up to six arguments, integers or pointers. */
#define KERNEL(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(name, a, b, c, d, e, f, ...)                                                 \
    machine_system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e),         \
                        (long)(f))

enum { THREAD_NAME_BYTES = 16 };

/* NULL if it fails. */
static inline void *kernel_map(void *address, size_t size_bytes, int protection, int flags, int fd,
                               size_t offset)
{
    long result = KERNEL(mmap, address, size_bytes, protection, flags, fd, offset);
    return result < 0 ? NULL : (void *)result;
}

static inline void kernel_close(int *fd)
{
    if (*fd >= 0)
        KERNEL(close, *fd);
    *fd = -1;
}

static inline int kernel_pid(void)
{
    return (int)KERNEL(getpid);
}

static inline int kernel_tid(void)
{
    return (int)KERNEL(gettid);
}

/* The main thread never has, while others run: it stays as a zombie. */
static inline bool kernel_thread_has_ended(int tid)
{
    return KERNEL(tgkill, kernel_pid(), tid, 0) == -ESRCH;
}

/* Sets the signals that the calling thread blocks, and returns those that it did. */
static inline uint64_t kernel_block_signals(uint64_t mask)
{
    uint64_t before = 0;
    KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

/* Sleeps while the 32 bits at `word` hold `value`. It may return early. */
static inline void kernel_wait(const void *word, uint32_t value, uint64_t timeout_us)
{
    struct timespec timeout = {(time_t)(timeout_us / 1000000), (long)(timeout_us % 1000000 * 1000)};
    KERNEL(futex, word, FUTEX_WAIT_PRIVATE, value, &timeout);
}

static inline void kernel_wake(const void *word)
{
    KERNEL(futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static inline void kernel_sleep(uint64_t duration_us)
{
    uint32_t never = 0;
    kernel_wait(&never, 0, duration_us);
}

static inline uintptr_t page_floor(uintptr_t address)
{
    return address & ~(uintptr_t)(PAGE_BYTES - 1);
}

static inline uintptr_t page_ceiling(uintptr_t address)
{
    return page_floor(address + PAGE_BYTES - 1);
}

/* Asks with a futex operation that moves no waiter, since every seccomp filter allows futex. */
static inline bool kernel_is_readable(uintptr_t address)
{
    uintptr_t word = page_floor(address);
    return KERNEL(futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, word, 0) != -EFAULT;
}
