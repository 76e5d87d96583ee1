/* The instructions that C has no word for. */
#pragma once

#include <linux/audit.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MACHINE_AUDIT AUDIT_ARCH_X86_64

enum { PAGE_BYTES = 4096, CACHE_LINE_BYTES = 64 };

static inline __attribute__((always_inline)) long
machine_system_call(long number, long a, long b, long c, long d, long e, long f)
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

/* The address of the C library's record of the calling thread, which no live thread shares. */
static inline uintptr_t machine_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

static inline uint64_t machine_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* Adds in one instruction, which a signal cannot split. It is not atomic between threads. */
static inline void machine_add(volatile void *word, int64_t amount)
{
    __asm__ volatile("addq %1, %0" : "+m"(*(volatile uint64_t *)word) : "r"(amount) : "cc");
}

/* Compares and swaps a word that need not be aligned, but must lie within one cache line. */
static inline bool machine_swap(void *word, uint64_t expected, uint64_t wanted)
{
    bool is_swapped;
    __asm__ volatile("lock cmpxchgq %3, (%2)"
                     : "=@ccz"(is_swapped), "+a"(expected)
                     : "r"(word), "r"(wanted)
                     : "memory");
    return is_swapped;
}

static inline void machine_fence(void)
{
    __asm__ volatile("lock orl $0, (%%rsp)" : : : "memory", "cc");
}

static inline void machine_copy(void *to, const void *from, size_t size_bytes)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size_bytes) : : "memory");
}

static inline void machine_fill(void *to, int byte, size_t size_bytes)
{
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size_bytes) : "a"(byte) : "memory");
}

enum { MACHINE_SIGNAL_FRAME_WORDS = 24 };

/* Whether the words start a ucontext_t as the kernel writes one: its flags, no link, and cs. */
static inline bool machine_is_signal_frame(const uint64_t words[MACHINE_SIGNAL_FRAME_WORDS])
{
    return (words[0] | 1) == 7 && words[1] == 0 && (uint16_t)words[23] == 0x33;
}

/* Calls clone(2), and `run` on the new thread. Returns the thread's id, or a negative errno. */
long machine_clone(unsigned long flags, void *stack_top, void *thread_pointer,
                   volatile void *cleared_at_end, void (*run)(void));
