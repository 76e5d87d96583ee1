/*
 * A thread's open frames. They show which calls an exception or longjmp has unwound, and when the
 * thread has moved to a fiber's stack.
 */
#pragma once

#include "producer/arch/sled_code.h"
#include "producer/record/fibers.h"

enum { FRAMES_INLINE = 64 };

struct frames {
    struct frame_list now; /* Of the stack that the thread is on. */
    struct fiber *fiber;   /* NULL if that is its own. */
    struct stack stack;
    struct frame_list own; /* While it is on another. */
    struct fibers *fibers;
    struct call_frame first_frames[FRAMES_INLINE];
};

void frames_init(struct frames *frames, struct fibers *fibers, struct stack stack);
void frames_release(struct frames *frames);

/* Reports an unwound frame. If it returns false, the frame stays. */
typedef bool frames_unwound_fn(void *context, const struct call_frame *frame);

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
