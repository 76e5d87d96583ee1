#include "producer/record/stack.h"

#include "producer/base/kernel.h"

/* The kernel places no other mapping within 128 MiB of the main stack's top. */
enum { MAIN_STACK_BYTES = 120 << 20 };

/* With the widest registers. */
enum { SIGNAL_FRAME_MAX_BYTES = 16 << 10 };

static struct {
    uintptr_t main_anchor;
    uintptr_t context_mark_inverted; /* So as not to be one itself. */
    /* Where a thread's descriptor has the address and size of its stack. 0 if unknown. */
    _Atomic size_t descriptor_offset;
} layout;

void stack_learn(uintptr_t main_anchor, uintptr_t context_mark_inverted)
{
    layout.main_anchor = main_anchor;
    layout.context_mark_inverted = context_mark_inverted;
}

/* glibc keeps a thread's descriptor at the very top of its stack, also of one that it was given. */
static struct stack descriptor_stack(size_t offset)
{
    uintptr_t descriptor = machine_thread_pointer();
    const uintptr_t *fields = (const uintptr_t *)(descriptor + offset);
    uintptr_t low = fields[0];
    uintptr_t high = low + fields[1];
    bool fits = low != 0 && low < descriptor && high - descriptor <= 2 * (size_t)PAGE_BYTES;
    return fits ? (struct stack){low, descriptor - low, descriptor} : (struct stack){0};
}

/* pthread_getattr_np would say the same, but it allocates. */
static void descriptor_survey(void)
{
    size_t readable_bytes = PAGE_BYTES - machine_thread_pointer() % PAGE_BYTES;
    for (size_t offset = sizeof offset; offset + 2 * sizeof offset <= readable_bytes;
         offset += sizeof offset) {
        /* A small number followed by a pointer into the descriptor would fit as well. */
        struct stack stack = descriptor_stack(offset);
        if (stack.size_bytes > PAGE_BYTES && stack.size_bytes < stack.low) {
            layout.descriptor_offset = offset;
            return;
        }
    }
}

struct stack stack_find(bool is_main_thread)
{
    struct stack main = {layout.main_anchor - MAIN_STACK_BYTES, MAIN_STACK_BYTES,
                         layout.main_anchor};
    if (is_main_thread && stack_contains(&main, (uintptr_t)__builtin_frame_address(0)))
        return main;
    if (layout.descriptor_offset == 0)
        descriptor_survey();
    struct stack stack =
        layout.descriptor_offset ? descriptor_stack(layout.descriptor_offset) : (struct stack){0};
    return stack.size_bytes == 0 && is_main_thread ? main : stack;
}

static bool is_context_mark(uintptr_t word)
{
    /* The mark itself must never be in a register, whence a trampoline could save it. */
    uintptr_t inverted = ~word;
    __asm__("" : "+r"(inverted));
    return inverted == layout.context_mark_inverted;
}

/* The kernel's signal frame holds a stack_t, which describes the very stack that it is on. */
static bool is_signal_stack(const uintptr_t *words, uintptr_t here)
{
    struct stack described = {.low = words[0], .size_bytes = words[2]};
    return (words[1] & 0x7ffffffe) == 0 && described.size_bytes < MAIN_STACK_BYTES &&
           described.low + described.size_bytes - (uintptr_t)words < SIGNAL_FRAME_MAX_BYTES &&
           stack_contains(&described, here) && stack_contains(&described, (uintptr_t)words);
}

enum stack_top stack_find_top(uintptr_t here, uintptr_t limit)
{
    uintptr_t readable_end = page_floor(here) + PAGE_BYTES;
    const uintptr_t *start = (const uintptr_t *)(here & ~(sizeof here - 1));
    for (const uintptr_t *word = start; (uintptr_t)word < limit; word++) {
        if ((uintptr_t)word == readable_end) {
            if (!kernel_is_readable(readable_end))
                return STACK_TOP_UNREADABLE;
            readable_end += PAGE_BYTES;
        }
        if (is_context_mark(*word))
            return STACK_TOP_CONTEXT;
        if (word >= start + 2 && is_signal_stack(word - 2, here))
            return STACK_TOP_SIGNAL;
    }
    return STACK_TOP_NONE;
}
