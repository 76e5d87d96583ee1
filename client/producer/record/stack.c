#include "record/stack.h"

#include <signal.h>

#include "record/kernel.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

extern void *libc_stack_end __asm__("__libc_stack_end");

/* The kernel places no other mapping within 128 MiB of the main stack's top. */
enum { MAIN_STACK_BYTES = 120 << 20 };

struct stack_layout stack_layout;

/* glibc keeps a thread's descriptor at the very top of its stack, also of one that it was given. */
static struct stack descriptor_stack(size_t offset)
{
    uintptr_t descriptor = thread_pointer();
    const uintptr_t *fields = (const uintptr_t *)(descriptor + offset);
    struct stack stack = {fields[0], fields[1]};
    bool fits = stack.low != 0 && stack_contains(&stack, descriptor) &&
                stack.low + stack.size_bytes - descriptor <= 2 * (size_t)PAGE_BYTES;
    return fits ? stack : (struct stack){0};
}

/* pthread_getattr_np would say the same, but it allocates, so no handler may call it. */
void stack_layout_survey(void)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    stack_layout.can_probe =
        kernel_advise((void *)page_floor(here), PAGE_BYTES, MADV_POPULATE_READ);

    size_t readable_bytes = PAGE_BYTES - thread_pointer() % PAGE_BYTES;
    for (size_t offset = sizeof here; offset + sizeof(struct stack) <= readable_bytes;
         offset += sizeof here) {
        struct stack stack = descriptor_stack(offset);
        /* A small number followed by a pointer into the descriptor would fit as well. */
        bool is_mapping =
            (stack.low | stack.size_bytes) % PAGE_BYTES == 0 && stack.size_bytes < stack.low;
        if (is_mapping && stack_contains(&stack, here)) {
            stack_layout.descriptor_offset = offset;
            return;
        }
    }
}

struct stack stack_find(void)
{
    struct stack stack = {0};
    if (stack_layout.descriptor_offset != 0)
        stack = descriptor_stack(stack_layout.descriptor_offset);
    if (stack.size_bytes == 0 && kernel_tid() == kernel_pid())
        stack = (struct stack){(uintptr_t)libc_stack_end - MAIN_STACK_BYTES, MAIN_STACK_BYTES};
    return stack;
}

struct stack stack_find_for_signals(void)
{
    stack_t stack = {.ss_flags = SS_DISABLE};
    kernel_call(SYS_sigaltstack, 0, (long)&stack, 0, 0);
    return (struct stack){(uintptr_t)stack.ss_sp, stack.ss_flags & SS_DISABLE ? 0 : stack.ss_size};
}

/* A program may put guard pages inside its own stack. */
static bool range_is_readable(uintptr_t low, uintptr_t high)
{
    uintptr_t next_page = page_floor(low) + PAGE_BYTES;
    return high <= next_page || !stack_layout.can_probe ||
           kernel_advise((void *)next_page, high - next_page, MADV_POPULATE_READ);
}

static bool is_context_mark(uintptr_t word)
{
    /* The mark itself must never be in a register, whence a trampoline could save it. */
    uintptr_t inverted = ~word;
    __asm__("" : "+r"(inverted));
    return inverted == stack_layout.context_mark_inverted;
}

/* The kernel's signal frame holds a stack_t, which describes the very stack that it is on. */
static bool is_signal_stack(const struct stack *stack, const uintptr_t *words, uintptr_t address)
{
    struct stack described = {words[0], words[2]};
    return stack_contains(stack, described.low) && described.size_bytes < stack->size_bytes &&
           (words[1] & 0x7ffffffe) == 0 && stack_contains(&described, address) &&
           stack_contains(&described, (uintptr_t)words);
}

bool stack_is_plain(const struct stack *stack, uintptr_t address)
{
    uintptr_t top = stack->low + stack->size_bytes;
    if (!stack_contains(stack, address) || !range_is_readable(address, top))
        return false;
    const uintptr_t *words = (const uintptr_t *)(address & ~(sizeof address - 1));
    for (; (uintptr_t)(words + 3) <= top; words++) {
        if (is_context_mark(words[0]) || is_signal_stack(stack, words, address))
            return false;
    }
    return true;
}
