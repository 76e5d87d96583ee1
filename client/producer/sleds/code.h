/*
 * The one way in which the library changes code that other threads may be running.
 *
 *     code_open();
 *     if (code_unlock(site, size))
 *         code_swap(site, expected, wanted, size);
 *     barrier_all_threads();      after each stage that a later one relies on
 *     problem = code_close();
 *
 * Two things could go wrong. A thread could run half of a change, so the bytes that decide what a
 * site does change in one store. And the program could be changing the protection of the same
 * pages, as a hooking library does, so that one of us takes away what the other needs. So between
 * code_open and code_close the program's mprotect waits, and each mapping gets back exactly the
 * protection that the kernel reported for it.
 *
 * Only the sender changes code, with the objects' lock held, so that no library is unloaded and no
 * child is forked meanwhile.
 */
#pragma once

#include "producer/arch/sled_code.h"

/* Pages of code. */
struct segment {
    uintptr_t low;
    uintptr_t high;
};

static inline bool segment_contains(const struct segment *segment, uintptr_t address)
{
    return address >= segment->low && address < segment->high;
}

enum { CODE_SWAP_MAX_BYTES = 8 };

void code_open(void);

/* Whether the bytes are there to be read. They may not be while the program moves its code. */
bool code_is_mapped(const uint8_t *code, size_t size_bytes);
bool code_is_executable(uintptr_t address);

/* Makes the bytes writable until code_close. False if that is not allowed. */
bool code_unlock(const uint8_t *code, size_t size_bytes);

/*
 * Replaces the bytes in one store, if they hold `expected`. False if they do not, as under a
 * breakpoint, or if they cross a cache line, where no store is atomic.
 */
bool code_swap(uint8_t *code, const void *expected, const void *wanted, size_t size_bytes);

/* Returns why code_unlock has failed, or NULL. */
const char *code_close(void);

/* The program's mprotect, on the thread that called it. Returns what the kernel does. */
long code_protect_for_program(long address, long size_bytes, long wanted);

/* In a child process. */
void code_forget_lock(void);

/* Whether a call or jump anywhere in `code` can get to `target`. */
bool code_reaches(const struct segment *code, uintptr_t target);

/* Maps writable pages that all of `code` can reach. NULL if there is no room. */
uint8_t *code_map_near(const struct segment *code, size_t size_bytes);

extern const char CODE_UNWRITABLE[];
