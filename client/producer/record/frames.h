/*
 * A thread's open frames. They show which calls an exception or longjmp has unwound, and when the
 * thread has moved to a fiber's stack. A frame is known by its place: the address on the stack that
 * holds its return address.
 */
#pragma once

#include "producer/arch/sled_code.h"
#include "producer/base/pool.h"
#include "producer/record/stack.h"

enum {
    FRAMES_CHECKED = 3, /* How many of the newest frames each entry looks at. */
    FRAMES_INLINE = 64,
};

struct frame {
    uintptr_t place;
    uintptr_t return_address;
    const uint8_t *sled;
    uint32_t tag;
};

enum stack_kind { STACK_OWN, STACK_FIBER, STACK_SIGNAL };

/* The open frames on one stack, oldest first. */
struct frame_list {
    struct frame *top;
    struct frame *last; /* That there is room for. */
    uintptr_t floor;    /* Places up to here are on another stack. */
    uintptr_t reach;    /* A call this close below the top frame is on this stack. */
    /* The first FRAMES_CHECKED stand for `base`, so that the fast path needs no bounds. */
    struct frame *list;
    uintptr_t base; /* The highest place that was seen. */
    uint64_t id;    /* What the daemon knows it by. */
    enum stack_kind kind;
};

struct frames {
    struct frame_list now; /* Moved here from `own` or `others` while the thread is on it. */
    struct frame_list *home;
    struct stack stack;
    struct frame_list own;
    struct frame_list *others; /* By rising `base`. */
    uint32_t other_count;
    uint32_t others_bytes;
    struct pool *heap;
    struct frame first_frames[FRAMES_INLINE];
};

void frames_init(struct frames *frames, struct pool *heap, struct stack stack);
void frames_release(struct frames *frames);

/* Reports an unwound frame. If it returns false, the frame stays. */
typedef bool frames_unwound_fn(void *context, const struct frame *frame);

/*
 * For a record at `place`: moves to its stack, and removes each frame that is proved gone,
 * innermost first. `exiting_id` is the function that returns there, or 0. False if `unwound` said
 * so.
 */
bool frames_settle(struct frames *frames, uintptr_t place, uint32_t exiting_id,
                   frames_unwound_fn *unwound, void *context);

/* After that, these open or close the record's own frame. With no memory it is not watched. */
void frames_open(struct frames *frames, const uint8_t *sled, uint32_t tag, uintptr_t place);
void frames_close(struct frames *frames, uint32_t id, uintptr_t place);

/* The ordinary cases follow. If they return false, nothing has changed. */

static inline bool frame_is_overwritten(const struct frame *frame)
{
    return *(const volatile uintptr_t *)frame->place != frame->return_address;
}

/* Whether a call at `place` is plainly from the newest frame, and so proves none gone. */
static inline bool frames_are_current(const struct frames *frames, uintptr_t place)
{
    const struct frame *top = frames->now.top;
    if (top->place - place - 1 >= frames->now.reach || place <= frames->now.floor)
        return false;
    if (__builtin_expect(frames->now.kind != STACK_OWN, false))
        return true;
    uintptr_t changed = 0;
#pragma GCC unroll 8
    for (int i = 0; i < FRAMES_CHECKED; i++)
        changed |= *(const volatile uintptr_t *)top[-i].place ^ top[-i].return_address;
    return changed == 0;
}

static inline void frames_push(struct frames *frames, const uint8_t *sled, uint32_t tag,
                               uintptr_t place)
{
    struct frame *frame = frames->now.top + 1;
    frame->place = place;
    frame->return_address = *(const uintptr_t *)place;
    frame->sled = sled;
    frame->tag = tag;
    frames->now.top = frame;
}

static inline bool frames_try_open(struct frames *frames, const uint8_t *sled, uint32_t tag,
                                   uintptr_t place)
{
    if (__builtin_expect(!frames_are_current(frames, place), false) ||
        __builtin_expect(frames->now.top == frames->now.last, false))
        return false;
    frames_push(frames, sled, tag, place);
    return true;
}

static inline bool frame_is(const struct frame *frame, uint32_t id, uintptr_t place)
{
    return frame->place == place && sled_tag_id(frame->tag) == id;
}

static inline bool frames_try_close(struct frames *frames, uint32_t id, uintptr_t place)
{
    if (__builtin_expect(!frame_is(frames->now.top, id, place), false))
        return false;
    frames->now.top--;
    return true;
}
