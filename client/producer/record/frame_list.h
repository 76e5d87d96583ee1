/*
 * The open frames on one stack, oldest first. A frame is known by its place: the address on the
 * stack that holds its return address.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FRAMES_CHECKED = 3 }; /* How many of the newest frames each entry looks at. */

struct call_frame {
    uintptr_t place;
    uintptr_t return_address;
    const uint8_t *sled;
    uint32_t tag;
};

enum stack_kind { STACK_OWN, STACK_FIBER, STACK_SIGNAL };

struct frame_list {
    struct call_frame *top;
    struct call_frame *last; /* That there is room for. */
    uintptr_t floor;         /* Places up to here are on another stack. */
    uintptr_t reach;         /* A call this close below the top frame is on this stack. */
    /*
     * The first FRAMES_CHECKED stand for the top of the stack, so that the fast path needs no
     * bounds. The very first has the array's length for its tag.
     */
    struct call_frame *frames;
    uint32_t id; /* What the daemon knows it by. */
    enum stack_kind kind;
};

static inline size_t frame_list_depth(const struct frame_list *list)
{
    return (size_t)(list->top + 1 - (list->frames + FRAMES_CHECKED));
}

static inline void frame_list_place(struct frame_list *list, struct call_frame *frames,
                                    size_t depth)
{
    list->frames = frames;
    list->top = frames + FRAMES_CHECKED - 1 + depth;
    list->last = frames + frames[0].tag - 1;
}

/* `base` is above all places on the stack. */
static inline void frame_array_init(struct call_frame *frames, uint32_t length, uintptr_t base,
                                    uintptr_t word_there)
{
    for (int i = 0; i < FRAMES_CHECKED; i++)
        frames[i] = (struct call_frame){.place = base, .return_address = word_there, .tag = length};
}
