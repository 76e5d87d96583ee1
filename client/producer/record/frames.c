#include "producer/record/frames.h"

#include "producer/base/bytes.h"
#include "producer/record/recording.h"

enum {
    /* A stack with less room than this below a traced frame would be about to overflow. */
    SAME_STACK_BYTES = 2 << 10,
    /* With no sign of a stack's top in between, a call this far below a frame is still its. */
    LARGE_FRAME_BYTES = 40 << 10,
    /* The first traced call on a stack is this close to its top. */
    FIRST_CALL_BYTES = 4 << 10,
    /* Two calls from one function have return addresses about this close. */
    SAME_CALLER_BYTES = 32 << 10,
    FRAMES_SEARCHED = 64,
};

/* For a stack that there is no memory to watch. */
static struct frame no_frames[FRAMES_CHECKED];

static bool frame_is(const struct frame *frame, uint32_t id, uintptr_t place)
{
    return frame->place == place && sled_tag_id(frame->tag) == id;
}

static bool frame_is_overwritten(const struct frame *frame)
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

static size_t list_depth(const struct frame_list *list)
{
    return (size_t)(list->top + 1 - (list->list + FRAMES_CHECKED));
}

static size_t list_bytes(const struct frame_list *list)
{
    return (size_t)(list->last + 1 - list->list) * sizeof(struct frame);
}

static void list_place(struct frame_list *list, struct frame *memory, size_t size_bytes,
                       size_t depth)
{
    list->list = memory;
    list->top = memory + FRAMES_CHECKED - 1 + depth;
    list->last = memory + size_bytes / sizeof *memory - 1;
}

static void list_set_base(struct frame_list *list, uintptr_t base, uintptr_t word_there)
{
    list->base = base;
    for (int i = 0; i < FRAMES_CHECKED && list->list != no_frames; i++)
        list->list[i] = (struct frame){.place = base, .return_address = word_there};
}

static void list_free(struct frames *frames, const struct frame_list *list)
{
    if (list->list != frames->first_frames && list->list != no_frames)
        pool_give(frames->heap, list->list, list_bytes(list));
}

static bool list_grow(struct frames *frames, struct frame_list *list)
{
    bool is_first = list->list == no_frames;
    size_t size_bytes = is_first ? HEAP_UNIT_BYTES : 2 * list_bytes(list);
    struct frame *memory = pool_take(frames->heap, size_bytes);
    if (!memory)
        return false;
    bytes_copy(memory, list->list, list_bytes(list));
    list_free(frames, list);
    list_place(list, memory, size_bytes, list_depth(list));
    if (is_first)
        list_set_base(list, list->base, 0);
    return true;
}

static void frames_move_to(struct frames *frames, struct frame_list *list)
{
    frames->home = list;
    frames->now = *list;
}

void frames_init(struct frames *frames, struct pool *heap, struct stack stack)
{
    frames->heap = heap;
    frames->stack = stack;
    frames->others = NULL;
    frames->other_count = frames->others_bytes = 0;
    frames->own = (struct frame_list){.floor = stack.low, .reach = stack.size_bytes};
    list_place(&frames->own, frames->first_frames, sizeof frames->first_frames, 0);
    list_set_base(&frames->own, stack.anchor, stack.anchor ? *(uintptr_t *)stack.anchor : 0);
    frames_move_to(frames, &frames->own);
}

void frames_release(struct frames *frames)
{
    *frames->home = frames->now;
    list_free(frames, &frames->own);
    for (uint32_t i = 0; i < frames->other_count; i++)
        list_free(frames, &frames->others[i]);
    if (frames->others)
        pool_give(frames->heap, frames->others, frames->others_bytes);
}

/* Stacks with no open frame are kept, since fibers come back, until their room is needed. */
static bool others_make_room(struct frames *frames)
{
    size_t entry_bytes = sizeof *frames->others;
    if ((frames->other_count + 1) * entry_bytes <= frames->others_bytes)
        return true;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < frames->other_count; i++) {
        if (list_depth(&frames->others[i]) > 0)
            frames->others[kept++] = frames->others[i];
        else
            list_free(frames, &frames->others[i]);
    }
    frames->other_count = kept;
    uint32_t size_bytes = frames->others ? 2 * frames->others_bytes : HEAP_UNIT_BYTES;
    struct frame_list *others =
        2 * entry_bytes * kept >= frames->others_bytes ? pool_take(frames->heap, size_bytes) : NULL;
    if (others) {
        bytes_copy(others, frames->others, kept * entry_bytes);
        if (frames->others)
            pool_give(frames->heap, frames->others, frames->others_bytes);
        frames->others = others;
        frames->others_bytes = size_bytes;
    }
    return (kept + 1) * entry_bytes <= frames->others_bytes;
}

/* The index of the lowest other stack that `place` is not clearly above. */
static uint32_t others_search(const struct frames *frames, uintptr_t place)
{
    uint32_t low = 0;
    for (uint32_t high = frames->other_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (frames->others[middle].base + SAME_STACK_BYTES / 2 < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct frame_list *others_add(struct frames *frames, uintptr_t place, enum stack_top top)
{
    if (!others_make_room(frames))
        return NULL;
    uint32_t index = others_search(frames, place);
    for (uint32_t i = frames->other_count++; i > index; i--)
        frames->others[i] = frames->others[i - 1];
    struct frame_list *list = &frames->others[index];
    *list = (struct frame_list){.reach = SAME_STACK_BYTES,
                                .base = place + 1,
                                .id = place,
                                .kind = top == STACK_TOP_SIGNAL ? STACK_SIGNAL : STACK_FIBER};
    list_place(list, no_frames, sizeof no_frames, 0);
    return list;
}

static bool other_holds(const struct frame_list *list, uintptr_t place)
{
    uintptr_t lowest = list_depth(list) > 0 ? list->top->place : list->base;
    if (place + SAME_STACK_BYTES >= lowest)
        return true;
    uintptr_t limit = place + FIRST_CALL_BYTES < lowest ? place + FIRST_CALL_BYTES : lowest;
    return place + LARGE_FRAME_BYTES >= lowest && stack_find_top(place, limit) == STACK_TOP_NONE;
}

/* How far down from the top the frame is, or -1. */
static int list_search(const struct frame_list *list, uint32_t id, uintptr_t place)
{
    for (int i = 0; i < FRAMES_SEARCHED && (size_t)i < list_depth(list); i++) {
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
    const struct frame *above = own->top;
    while (above->place <= place)
        above--;
    return stack_find_top(place, above->place);
}

/* NULL if the stack is a new one that there is no memory for. `frames->home` may move. */
static struct frame_list *frames_locate(struct frames *frames, uintptr_t place)
{
    enum stack_top top = STACK_TOP_NONE;
    if (stack_contains(&frames->stack, place)) {
        top = own_find_top(&frames->own, place);
        if (top == STACK_TOP_NONE)
            return &frames->own;
    }
    uint32_t index = others_search(frames, place);
    if (index < frames->other_count && other_holds(&frames->others[index], place))
        return &frames->others[index];
    return others_add(frames, place, top ? top : stack_find_top(place, place + FIRST_CALL_BYTES));
}

/* Whether the frame's caller has made another call since, and so had left all newer frames. */
static bool frame_was_replaced(const struct frame *frame)
{
    uintptr_t word = *(const uintptr_t *)frame->place;
    return word - frame->return_address + SAME_CALLER_BYTES < 2 * (uintptr_t)SAME_CALLER_BYTES;
}

static struct frame *list_find_gone(const struct frame_list *list, uintptr_t place,
                                    uint32_t exiting_id)
{
    struct frame *top = list->top;
    if (list_depth(list) == 0 || frame_is(top, exiting_id, place))
        return NULL;
    if (top->place <= place)
        return top;
    for (int i = 0; list->kind == STACK_OWN && i < FRAMES_CHECKED; i++) {
        if (frame_is_overwritten(top - i))
            return frame_was_replaced(top - i) ? top : top - i;
    }
    return NULL;
}

static void list_remove(struct frame_list *list, struct frame *frame)
{
    for (; frame < list->top; frame++)
        frame[0] = frame[1];
    list->top--;
}

static bool frames_unwind(struct frames *frames, uintptr_t place, uint32_t exiting_id,
                          frames_unwound_fn *unwound, void *context)
{
    for (struct frame *gone; (gone = list_find_gone(&frames->now, place, exiting_id));) {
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
    if (frame_is(now->top, exiting_id, place) || frames_are_current(frames, place))
        return true;
    /* A signal handler that has not returned, and is no longer running, has jumped away. */
    bool has_jumped = now->kind == STACK_SIGNAL &&
                      (place > now->base + SAME_STACK_BYTES || !other_holds(now, place));
    if (has_jumped && !frames_unwind(frames, UINTPTR_MAX, 0, unwound, context))
        return false;

    uint64_t interrupted_id = now->id;
    *frames->home = *now;
    struct frame_list *list = frames_locate(frames, place);
    /* A fiber's call that was taken for the thread's own unwinds nothing when it ends. */
    bool is_stray = list != &frames->own && list_search(&frames->own, exiting_id, place) >= 0;
    frames_move_to(frames, list && !is_stray ? list : &frames->own);
    if (!list || is_stray)
        return true;
    if (list != &frames->own) {
        now->floor = list > frames->others ? list[-1].base : 0;
        now->id = now->kind == STACK_SIGNAL ? interrupted_id : now->id;
        if (place >= now->base)
            list_set_base(now, place + 1, 0);
    }
    return frames_unwind(frames, place, exiting_id, unwound, context);
}

void frames_open(struct frames *frames, const uint8_t *sled, uint32_t tag, uintptr_t place)
{
    struct frame_list *now = &frames->now;
    bool belongs = now->kind != STACK_OWN ||
                   (stack_contains(&frames->stack, place) && place < now->top->place);
    if (belongs && (now->top < now->last || list_grow(frames, now)))
        *++now->top = (struct frame){place, *(const uintptr_t *)place, sled, tag};
}

void frames_close(struct frames *frames, uint32_t id, uintptr_t place)
{
    struct frame_list *now = &frames->now;
    int distance = place >= now->top->place ? list_search(now, id, place) : -1;
    if (distance >= 0)
        list_remove(now, now->top - distance);
}
