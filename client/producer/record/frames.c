#include "record/frames.h"

/*
 * Two slots this close are on one stack, for a stack with less room than this below a traced frame
 * would be about to overflow in the handlers.
 */
enum { SAME_STACK_BYTES = 1024 };

/* Two calls from one function have return addresses about this close. */
enum { SAME_CALLER_BYTES = 32 << 10 };

/* Coroutines would otherwise pay for a system call at each switch. */
enum { STRANGERS_PER_LOOKUP = 256 };

/* Each switch between coroutines goes through all the frames. */
enum { FOREIGN_FRAMES_MAX = 256 };

/* No function has id 0. */
enum { FRAME_GONE = 0 };

enum answer { UNKNOWN, YES, NO };

/* What is known on the way through the frames, from the oldest to the newest. */
struct inquiry {
    const struct frames *frames;
    uintptr_t slot;         /* Where the thread is now. */
    uintptr_t free_from;    /* The lowest slot known to be free on the thread's present stack. */
    uintptr_t reused;       /* A slot whose caller has made another call since, or 0. */
    struct stack abandoned; /* A signal handler's stack that the thread has jumped out of. */
    enum answer plain;      /* stack_is_plain, which is slow, for `slot`. */
};

static bool inquiry_is_plain(struct inquiry *inquiry)
{
    if (inquiry->plain == UNKNOWN)
        inquiry->plain = stack_is_plain(&inquiry->frames->stack, inquiry->slot) ? YES : NO;
    return inquiry->plain == YES;
}

/*
 * Each later frame was opened while this one's slot was checked and intact, and so before its
 * caller made the call that now holds the slot.
 */
static bool frame_was_replaced(const struct frames *frames, const struct frame *frame)
{
    uintptr_t distance = *frame->witness - frame->return_address + SAME_CALLER_BYTES;
    return frames->top - frame < FRAMES_CHECKED && distance < 2 * (uintptr_t)SAME_CALLER_BYTES;
}

static bool frame_is_gone(struct inquiry *inquiry, const struct frame *frame)
{
    if (stack_contains(&inquiry->abandoned, frame->slot))
        return true;
    if (frame->slot <= inquiry->slot && frame->slot + SAME_STACK_BYTES >= inquiry->free_from) {
        if (frame->slot < inquiry->free_from)
            inquiry->free_from = frame->slot;
        return true;
    }
    if (*frame->witness != frame->return_address) {
        if (frame->slot > inquiry->reused && frame_was_replaced(inquiry->frames, frame))
            inquiry->reused = frame->slot;
        return true;
    }
    return (frame->slot < inquiry->slot || frame->slot < inquiry->reused) &&
           stack_contains(&inquiry->frames->stack, frame->slot) && inquiry_is_plain(inquiry);
}

static size_t frames_count_foreign(const struct frames *frames)
{
    size_t count = 0;
    for (const struct frame *frame = &frames->list[FRAMES_CHECKED]; frame <= frames->top; frame++)
        count += frame->id != FRAME_GONE && !stack_contains(&frames->stack, frame->slot);
    return count;
}

/* Stops watching the oldest frames of coroutines, if there are too many. */
static void frames_thin(struct frames *frames)
{
    size_t count = frames_depth(frames) > FOREIGN_FRAMES_MAX ? frames_count_foreign(frames) : 0;
    for (struct frame *frame = &frames->list[FRAMES_CHECKED]; count > FOREIGN_FRAMES_MAX; frame++) {
        if (frame->id != FRAME_GONE && !stack_contains(&frames->stack, frame->slot)) {
            frame->id = FRAME_GONE;
            count--;
        }
    }
}

static void frames_compact(struct frames *frames)
{
    struct frame *kept = &frames->list[FRAMES_CHECKED - 1];
    for (const struct frame *frame = kept + 1; frame <= frames->top; frame++) {
        if (frame->id == FRAME_GONE || ++kept == frame)
            continue;
        kept->slot = frame->slot;
        kept->return_address = frame->return_address;
        kept->witness =
            frame->witness == &frame->return_address ? &kept->return_address : frame->witness;
        kept->id = frame->id;
    }
    frames->top = kept;
}

void frames_clear(struct frames *frames)
{
    for (int i = 0; i < FRAMES_CHECKED; i++) {
        frames->list[i].slot = UINTPTR_MAX;
        frames->list[i].witness = &frames->list[i].return_address;
    }
    frames->top = &frames->list[FRAMES_CHECKED - 1];
    frames->stranger_count = 0;
}

/* The signal stack, if the newest frame is there while the thread is back on its own. */
static struct stack frames_find_abandoned(struct frames *frames, uintptr_t slot)
{
    const struct stack none = {0};
    uintptr_t newest = frames->top->slot;
    bool is_stranger = !stack_contains(&frames->stack, newest) || newest > slot;
    if (frames_depth(frames) == 0 || !stack_contains(&frames->stack, slot) || !is_stranger)
        return none;
    if (frames->stranger_count++ % STRANGERS_PER_LOOKUP == 0 ||
        stack_contains(&frames->signal_stack, newest))
        frames->signal_stack = stack_find_for_signals();
    const struct stack *signals = &frames->signal_stack;
    return stack_contains(signals, newest) && !stack_contains(signals, slot) ? *signals : none;
}

/* Sets the slot of each frame that is gone to 0, and says whether there was one. */
static bool frames_mark(struct frames *frames, uint32_t exiting_id, uintptr_t slot)
{
    struct inquiry inquiry = {.frames = frames,
                              .slot = slot,
                              .free_from = slot,
                              .abandoned = frames_find_abandoned(frames, slot)};
    bool marked = false;
    for (struct frame *frame = &frames->list[FRAMES_CHECKED]; frame <= frames->top; frame++) {
        if (frame->slot == slot && frame->id == exiting_id)
            frame->id = FRAME_GONE;
        else if (frame_is_gone(&inquiry, frame))
            frame->slot = 0;
        else
            continue;
        marked = true;
    }
    return marked;
}

static void frames_settle(struct frames *frames, uint32_t exiting_id, uintptr_t slot,
                          frames_unwound_fn *unwound, void *context)
{
    if (!frames_mark(frames, exiting_id, slot))
        return;
    for (struct frame *frame = frames->top; frame >= &frames->list[FRAMES_CHECKED]; frame--) {
        if (frame->slot == 0) {
            unwound(context, frame->id);
            frame->id = FRAME_GONE;
        }
    }
    frames_thin(frames);
    frames_compact(frames);
}

void frames_update(struct frames *frames, uint32_t id, bool entering, uintptr_t slot,
                   frames_unwound_fn *unwound, void *context)
{
    if (entering ? frames_try_enter(frames, id, slot) : frames_try_exit(frames, id, slot))
        return;
    bool unwatched = frames_depth(frames) == FRAMES_MAX && slot < frames->top->slot;
    if (unwatched && !entering)
        return;

    frames_settle(frames, entering ? FRAME_GONE : id, slot, unwound, context);
    if (entering)
        frames_push(frames, id, slot);
}

void frames_check(struct frames *frames, uintptr_t slot, frames_unwound_fn *unwound, void *context)
{
    if (!frames_are_current(frames, slot))
        frames_settle(frames, FRAME_GONE, slot, unwound, context);
}
