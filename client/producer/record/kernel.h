/*
 * System calls made without libc. They leave errno and the vector registers alone, are no
 * cancellation points, and cannot be interposed by the program. A failure is a negative errno.
 */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum { PAGE_BYTES = 4096, CACHE_LINE_BYTES = 64, THREAD_NAME_BYTES = 16 };

static inline long kernel_call6(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline long kernel_call(long number, long a, long b, long c, long d)
{
    return kernel_call6(number, a, b, c, d, 0, 0);
}

/* The result of a call that maps memory, or NULL. */
static inline void *kernel_address(long result)
{
    return result < 0 ? NULL : (void *)result;
}

static inline void *kernel_map(void *address, size_t size_bytes, int protection, int flags, int fd)
{
    return kernel_address(
        kernel_call6(SYS_mmap, (long)address, (long)size_bytes, protection, flags, fd, 0));
}

/* Zeroed pages, or NULL. The library never calls malloc, which may be the program's own. */
static inline void *kernel_allocate(size_t size_bytes)
{
    return kernel_map(NULL, size_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
}

static inline void kernel_unmap(const void *address, size_t size_bytes)
{
    kernel_call(SYS_munmap, (long)address, (long)size_bytes, 0, 0);
}

static inline bool kernel_protect(uintptr_t address, size_t size_bytes, int protection)
{
    return kernel_call(SYS_mprotect, (long)address, (long)size_bytes, protection, 0) == 0;
}

static inline bool kernel_advise(const void *address, size_t size_bytes, int advice)
{
    return kernel_call(SYS_madvise, (long)address, (long)size_bytes, advice, 0) == 0;
}

static inline int kernel_pid(void)
{
    return (int)kernel_call(SYS_getpid, 0, 0, 0, 0);
}

static inline int kernel_tid(void)
{
    return (int)kernel_call(SYS_gettid, 0, 0, 0, 0);
}

/* Sleeps while the 32 bits at `word` hold `value`. It may return early. */
static inline void kernel_wait(const void *word, uint32_t value, unsigned timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    kernel_call(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, value, (long)&timeout);
}

static inline void kernel_wake(const void *word)
{
    kernel_call(SYS_futex, (long)word, FUTEX_WAKE_PRIVATE, INT32_MAX, 0);
}

static inline void kernel_sleep(unsigned duration_ms)
{
    uint32_t never = 0;
    kernel_wait(&never, 0, duration_ms);
}

static inline uintptr_t page_floor(uintptr_t address)
{
    return address & ~(uintptr_t)(PAGE_BYTES - 1);
}

static inline uintptr_t thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}
