#include "producer/record/frames.h"

#include "producer/base/bytes.h"

enum {
    /* Two calls from one function have return addresses about this close. */
    SAME_CALLER_BYTES = 32 << 10,
    FRAMES_SEARCHED = 64,
};

static bool frame_is(const struct call_frame *frame, uint32_t id, uintptr_t place)
{
    return frame->place == place && sled_tag_id(frame->tag) == id;
}

static bool frame_is_overwritten(const struct call_frame *frame)
{
    return *(const volatile uintptr_t *)frame->place != frame->return_address;
}

bool frames_are_current(const struct frames *frames, uintptr_t place)
{
    const struct frame_list *now = &frames->now;
    if (now->top->place - place - 1 >= now->reach || place <= now->floor)
        return false;
    for (int i = 0; now->kind == STACK_OWN && i < FRAMES_CHECKED; i++) {
        if (frame_is_overwritten(now->top - i))
            return false;
    }
    return true;
}

static size_t list_bytes(const struct frame_list *list)
{
    return list->frames[0].tag * sizeof(struct call_frame);
}

static void own_free(struct frames *frames, const struct frame_list *list)
{
    if (list->frames != frames->first_frames)
        pool_give(frames->fibers->heap, list->frames, list_bytes(list));
}

static bool frames_grow(struct frames *frames)
{
    struct frame_list *now = &frames->now;
    size_t size_bytes = 2 * (list_bytes(now) > FIBER_BYTES ? list_bytes(now) : FIBER_BYTES);
    struct call_frame *array = pool_take(frames->fibers->heap, size_bytes);
    if (!array)
        return false;
    bytes_copy(array, now->frames, list_bytes(now));
    array[0].tag = (uint32_t)(size_bytes / sizeof *array);
    if (frames->fiber)
        atomic_store(&frames->fiber->frames, array);
    else
        own_free(frames, now);
    frame_list_place(now, array, frame_list_depth(now));
    return true;
}

void frames_init(struct frames *frames, struct fibers *fibers, struct stack stack)
{
    frames->fibers = fibers;
    frames->fiber = NULL;
    frames->stack = stack;
    frames->now = (struct frame_list){.floor = stack.low, .reach = stack.size_bytes};
    frame_array_init(frames->first_frames, FRAMES_INLINE, stack.anchor,
                     stack.anchor ? *(uintptr_t *)stack.anchor : 0);
    frame_list_place(&frames->now, frames->first_frames, 0);
}

static void frames_go_home(struct frames *frames)
{
    if (!frames->fiber)
        return;
    fiber_leave(frames->fiber, &frames->now);
    frames->fiber = NULL;
    frames->now = frames->own;
}

void frames_release(struct frames *frames)
{
    frames_go_home(frames);
    own_free(frames, &frames->now);
}

/* How far down from the top the frame is, or -1. */
static int list_search(const struct frame_list *list, uint32_t id, uintptr_t place)
{
    for (int i = 0; i < FRAMES_SEARCHED && (size_t)i < frame_list_depth(list); i++) {
        if (frame_is(list->top - i, id, place))
            return i;
    }
    return -1;
}

/*
 * Above the newest frame of its own stack, the thread has either jumped back, or is on a stack that
 * lies in an array there. The top of such a stack comes before the next frame.
 */
static enum stack_top own_find_top(const struct frame_list *own, uintptr_t place)
{
    if (place <= own->top->place)
        return STACK_TOP_NONE;
    const struct call_frame *above = own->top;
    while (above->place <= place)
        above--;
    return stack_find_top(place, above->place);
}

/* Moves to the stack of a record. False if it stays on the thread's own for want of a better. */
static bool frames_locate(struct frames *frames, uintptr_t place, uint32_t exiting_id)
{
    uint32_t interrupted_id = frames->now.id;
    frames_go_home(frames);
    enum stack_top top = STACK_TOP_NONE;
    if (stack_contains(&frames->stack, place)) {
        top = own_find_top(&frames->now, place);
        if (top == STACK_TOP_NONE)
            return true;
    }
    /* A fiber's call that was taken for the thread's own unwinds nothing when it ends. */
    if (list_search(&frames->now, exiting_id, place) >= 0)
        return false;
    frames->own = frames->now;
    frames->fiber = fibers_take(frames->fibers, &frames->now, place, top);
    if (!frames->fiber)
        frames->now = frames->own;
    if (frames->now.kind == STACK_SIGNAL)
        frames->now.id = interrupted_id;
    return frames->fiber != NULL;
}

/* Whether the frame's caller has made another call since, and so had left all newer frames. */
static bool frame_was_replaced(const struct call_frame *frame)
{
    uintptr_t word = *(const uintptr_t *)frame->place;
    return word - frame->return_address + SAME_CALLER_BYTES < 2 * (uintptr_t)SAME_CALLER_BYTES;
}

static struct call_frame *list_find_gone(const struct frame_list *list, uintptr_t place,
                                         uint32_t exiting_id)
{
    struct call_frame *top = list->top;
    if (frame_list_depth(list) == 0 || frame_is(top, exiting_id, place))
        return NULL;
    if (top->place <= place)
        return top;
    for (int i = 0; list->kind == STACK_OWN && i < FRAMES_CHECKED; i++) {
        if (frame_is_overwritten(top - i))
            return frame_was_replaced(top - i) ? top : top - i;
    }
    return NULL;
}

static void list_remove(struct frame_list *list, struct call_frame *frame)
{
    for (; frame < list->top; frame++)
        frame[0] = frame[1];
    list->top--;
}

static bool frames_unwind(struct frames *frames, uintptr_t place, uint32_t exiting_id,
                          frames_unwound_fn *unwound, void *context)
{
    for (struct call_frame *gone; (gone = list_find_gone(&frames->now, place, exiting_id));) {
        if (!unwound(context, gone))
            return false;
        list_remove(&frames->now, gone);
    }
    return true;
}

bool frames_settle(struct frames *frames, uintptr_t place, uint32_t exiting_id,
                   frames_unwound_fn *unwound, void *context)
{
    struct frame_list *now = &frames->now;
    if (frames->fiber && !fiber_is_held_by(frames->fiber, now))
        frames_go_home(frames);
    if (frame_is(now->top, exiting_id, place) || frames_are_current(frames, place))
        return true;
    /* A signal handler that has not returned, and is no longer running, has jumped away. */
    bool has_jumped = now->kind == STACK_SIGNAL && !fiber_contains(frames->fiber, now->top, place);
    if (has_jumped && !frames_unwind(frames, UINTPTR_MAX, 0, unwound, context))
        return false;
    return !frames_locate(frames, place, exiting_id) ||
           frames_unwind(frames, place, exiting_id, unwound, context);
}

void frames_open(struct frames *frames, const uint8_t *sled, uint32_t tag, uintptr_t place)
{
    struct frame_list *now = &frames->now;
    bool belongs = now->kind != STACK_OWN ||
                   (stack_contains(&frames->stack, place) && place < now->top->place);
    if (belongs && (now->top < now->last || frames_grow(frames)))
        *++now->top = (struct call_frame){place, *(const uintptr_t *)place, sled, tag};
}

void frames_close(struct frames *frames, uint32_t id, uintptr_t place)
{
    struct frame_list *now = &frames->now;
    int distance = place >= now->top->place ? list_search(now, id, place) : -1;
    if (distance >= 0)
        list_remove(now, now->top - distance);
}
