/*
 * The stacks that are no thread's own: those of fibers, and of signal handlers. Any thread may
 * resume a fiber, so they are kept for the whole process, with no lock, and found by address.
 *
 * A thread *holds* the fiber of its last record: the fiber's top frame is then in that thread's
 * list, where the fast path moves it. Nothing tells a thread that it has left a fiber, so the
 * next thread simply takes it.
 *
 * Stacks that lie close together can be mistaken for one, and then two threads write to one
 * array. So a fiber's memory never serves anything else, and its frames' places are never read.
 */
#pragma once

#include <stdbool.h>

#include "producer/base/pool.h"
#include "producer/record/frame_list.h"
#include "producer/record/stack.h"

enum { FIBER_BYTES = 512, FIBER_FRAMES_INLINE = 14, FIBER_BUCKETS = 2048 };

struct fiber {
    struct fiber *next;     /* In its bucket. */
    uintptr_t region;       /* That `base` lies in, for good. */
    _Atomic uintptr_t base; /* Just above the highest place that was seen. */
    struct call_frame *_Atomic frames;
    _Atomic uintptr_t top; /* The top frame, or one more than the address of its holder's list. */
    uint32_t id;
    enum stack_kind kind;

    /* For the recorder. */
    uint32_t writer; /* One more than the slot of the last ring that it was recorded in, or 0. */
    bool has_drops;

    bool is_context;  /* makecontext made it. */
    uintptr_t lowest; /* If so, the lowest place that a search has shown to be on it. */

    struct call_frame first_frames[FIBER_FRAMES_INLINE];
};

/* Zero it, and set `heap`. */
struct fibers {
    struct pool *heap;
    _Atomic uint32_t id_count;
    atomic_bool ran_out;
    struct fiber *_Atomic buckets[FIBER_BUCKETS];
};

/*
 * Takes the fiber that `place` is on, or makes one, and fills in `list`. `top` is what is known to
 * be at the stack's top. NULL if there is no memory.
 */
struct fiber *fibers_take(struct fibers *fibers, struct frame_list *list, uintptr_t place,
                          enum stack_top top);

static inline bool fiber_is_held_by(const struct fiber *fiber, const struct frame_list *list)
{
    return atomic_load(&fiber->top) == (uintptr_t)list + 1;
}

/* It does no harm if another thread has taken the fiber. */
void fiber_leave(struct fiber *fiber, const struct frame_list *list);

/* Whether `place`, where the thread is, is on the fiber. `top` is the fiber's newest frame. */
bool fiber_contains(struct fiber *fiber, const struct call_frame *top, uintptr_t place);

/* A number that no fiber has had. */
static inline uint32_t fibers_new_id(struct fibers *fibers)
{
    return atomic_fetch_add(&fibers->id_count, 1) % INT32_MAX + 1;
}
