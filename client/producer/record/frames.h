/*
 * A thread's open frames, kept to find those that an exception or longjmp has unwound.
 * A frame is known by its slot: the place on the stack that holds its return address.
 * The frames of all the thread's coroutines share the list, oldest first.
 */
#pragma once

#include "record/stack.h"

enum {
    FRAMES_MAX = 16384, /* Deeper calls are recorded, but not watched. */
    FRAMES_CHECKED = 3, /* How many of the newest frames each entry looks at. */
};

struct frame {
    uintptr_t slot;
    uintptr_t return_address;
    /* Holds `return_address` while the frame lives: the slot, or if that is unsafe the field. */
    const volatile uintptr_t *witness;
    uint32_t id;
};

struct frames {
    struct frame *top;
    struct stack stack;
    struct stack signal_stack; /* When it was last looked up. */
    uint32_t stranger_count;   /* How often the newest frame may have been on another stack. */
    /* The first FRAMES_CHECKED are always there, so that the fast path needs no bounds. */
    struct frame list[FRAMES_CHECKED + FRAMES_MAX];
};

typedef void frames_unwound_fn(void *context, uint32_t id);

void frames_clear(struct frames *frames);

/*
 * For an entry or exit at `slot`: reports each frame that is proved gone, innermost first, and
 * then opens or closes the frame of `id`.
 */
void frames_update(struct frames *frames, uint32_t id, bool entering, uintptr_t slot,
                   frames_unwound_fn *unwound, void *context);

/* Likewise for a call at `slot` that opens no frame, such as one that logs an event. */
void frames_check(struct frames *frames, uintptr_t slot, frames_unwound_fn *unwound, void *context);

static inline size_t frames_depth(const struct frames *frames)
{
    return (size_t)(frames->top + 1 - (frames->list + FRAMES_CHECKED));
}

static inline void frames_push(struct frames *frames, uint32_t id, uintptr_t slot)
{
    if (frames_depth(frames) == FRAMES_MAX)
        return;
    struct frame *frame = frames->top + 1;
    frame->slot = slot;
    frame->return_address = *(const uintptr_t *)slot;
    frame->witness =
        stack_contains(&frames->stack, slot) ? (const uintptr_t *)slot : &frame->return_address;
    frame->id = id;
    frames->top = frame;
}

/* Whether a call at `slot` is plainly from the newest frame, and so proves none gone. */
static inline bool frames_are_current(const struct frames *frames, uintptr_t slot)
{
    const struct frame *top = frames->top;
    uintptr_t changed = 0;
#pragma GCC unroll 8
    for (int i = 0; i < FRAMES_CHECKED; i++)
        changed |= *top[-i].witness ^ top[-i].return_address;
    return changed == 0 && slot < top->slot;
}

/* The ordinary cases of frames_update. If they return false, nothing has changed. */

static inline bool frames_try_enter(struct frames *frames, uint32_t id, uintptr_t slot)
{
    if (__builtin_expect(!frames_are_current(frames, slot), false))
        return false;
    frames_push(frames, id, slot);
    return true;
}

static inline bool frames_try_exit(struct frames *frames, uint32_t id, uintptr_t slot)
{
    struct frame *top = frames->top;
    if (__builtin_expect(top->slot != slot || top->id != id, false))
        return false;
    frames->top = top - 1;
    return true;
}
