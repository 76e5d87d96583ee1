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

/* Whether a call at `place` is plainly from the newest frame, and so proves none gone. */
bool frames_are_current(const struct frames *frames, uintptr_t place);
