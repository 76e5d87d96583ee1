/*
 * A thread's own stack: the only memory in which old frames can be read safely, since the stacks
 * of coroutines and signal handlers may be unmapped at any time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the sender learns about the C library and the kernel before the first record. */
struct stack_layout {
    /* Where a thread's descriptor has the address and size of its stack. 0 if unknown. */
    size_t descriptor_offset;
    /* The return address that makecontext leaves on a new stack, inverted so as not to be one. */
    uintptr_t context_mark_inverted;
    bool can_probe; /* MADV_POPULATE_READ tells whether pages are readable. */
};

extern struct stack_layout stack_layout;

struct stack {
    uintptr_t low;
    size_t size_bytes;
};

static inline bool stack_contains(const struct stack *stack, uintptr_t address)
{
    return address - stack->low < stack->size_bytes;
}

/* Fills in `descriptor_offset` and `can_probe`. Call it on a thread that pthread_create made. */
void stack_layout_survey(void);

/* The calling thread's stack. It is empty if it cannot be found. */
struct stack stack_find(void);

/* The calling thread's stack for signal handlers, or an empty one. It makes a system call. */
struct stack stack_find_for_signals(void);

/*
 * Whether the thread, now running at `address`, is on its own stack and not on a coroutine's or a
 * signal handler's that lies within it. If so, all of its stack below `address` is free.
 * In doubt it says no. It reads all of the stack above `address`.
 */
bool stack_is_plain(const struct stack *stack, uintptr_t address);
