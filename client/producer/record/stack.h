/*
 * What can be known about the memory that a thread runs on. Only its own stack is safe to read at
 * any time: those of fibers and signal handlers may be unmapped once it has left them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct stack {
    uintptr_t low;
    size_t size_bytes;
    uintptr_t anchor; /* A word above all of its frames, that never changes. */
};

static inline bool stack_contains(const struct stack *stack, uintptr_t address)
{
    return address - stack->low < stack->size_bytes;
}

/*
 * At start-up. `main_anchor` is such a word of the main thread's stack, and the mark is the
 * return address that makecontext leaves on a new stack.
 */
void stack_learn(uintptr_t main_anchor, uintptr_t context_mark_inverted);

/* The calling thread's own stack. It is empty if it cannot be found. */
struct stack stack_find(bool is_main_thread);

/* What stands at the top of a stack that is not a thread's own. */
enum stack_top {
    STACK_TOP_NONE,
    STACK_TOP_UNREADABLE, /* A guard page, or the end of the mapping. */
    STACK_TOP_CONTEXT,    /* The mark that makecontext leaves. */
    STACK_TOP_SIGNAL,
};

/* Looks for the top of the stack that the thread is on, from where it is up to `limit`. */
enum stack_top stack_find_top(uintptr_t here, uintptr_t limit);
