#include "producer/record/fibers.h"

#include "producer/arch/prologue.h"
#include "producer/base/kernel.h"

_Static_assert(sizeof(struct fiber) <= FIBER_BYTES, "a fiber fits its block");

enum {
    /* A stack with less room than this below a traced frame would be about to overflow. */
    SAME_STACK_BYTES = 2 << 10,
    /* Where nothing tells, this is how much stack the untraced calls under a frame may take. */
    UNTRACED_BYTES = 40 << 10,
    /* The first traced call on a stack is this close to its top. */
    FIRST_CALL_BYTES = 4 << 10,
    REGION_SHIFT = 16,
    /* A fiber is found from 8 MiB below its base. */
    REGIONS_SEARCHED = 128,
    /* In place of a top frame, while a fiber is made over to another stack. */
    TOP_CHANGING = 0,
};

/* A fiber at one moment. */
struct sighting {
    struct fiber *fiber;
    uintptr_t top_word;
    struct call_frame *frames;
    size_t depth;
};

static struct sighting fiber_sight(struct fiber *fiber)
{
    struct sighting seen = {.fiber = fiber};
    uintptr_t top;
    do {
        top = seen.top_word = atomic_load(&fiber->top);
        if (top & 1)
            top = (uintptr_t)__atomic_load_n(&((struct frame_list *)(top - 1))->top,
                                             __ATOMIC_ACQUIRE);
        seen.frames = atomic_load(&fiber->frames);
    } while (seen.top_word != atomic_load(&fiber->top));
    size_t index = (top - (uintptr_t)seen.frames) / sizeof(struct call_frame);
    if (index >= FRAMES_CHECKED && index < seen.frames[0].tag)
        seen.depth = index + 1 - FRAMES_CHECKED;
    return seen;
}

static const struct call_frame *sighting_top(const struct sighting *seen)
{
    return seen->frames + FRAMES_CHECKED - 1 + seen->depth;
}

static bool fiber_is_above(const struct fiber *fiber, uintptr_t place)
{
    return place <= atomic_load(&fiber->base) + SAME_STACK_BYTES / 2;
}

/* Its library may have been unloaded, with the fiber left as it was. */
static size_t frame_size_bytes(const struct call_frame *frame)
{
    uintptr_t code = (uintptr_t)frame->sled;
    return kernel_is_readable(code) && kernel_is_readable(code + PROLOGUE_BYTES - 1)
               ? prologue_frame_bytes(frame->sled)
               : 0;
}

/* makecontext marks the top of every stack, so a place is on the first one that is above it. */
static bool context_contains(struct fiber *fiber, const struct call_frame *top, uintptr_t place)
{
    if (place >= fiber->lowest)
        return true;
    if (stack_find_top(place, top->place) != STACK_TOP_NONE)
        return false;
    fiber->lowest = place;
    return true;
}

bool fiber_contains(struct fiber *fiber, const struct call_frame *top, uintptr_t place)
{
    if (place + SAME_STACK_BYTES >= top->place)
        return fiber_is_above(fiber, place);
    size_t distance = top->place - place;
    size_t near_bytes = distance < FIRST_CALL_BYTES ? distance : FIRST_CALL_BYTES;
    if (stack_find_top(place, place + near_bytes) != STACK_TOP_NONE)
        return false;
    if (fiber->is_context)
        return context_contains(fiber, top, place);

    /* A call that returns to where this fiber's first call does is the first of another. */
    const struct call_frame *first = atomic_load(&fiber->frames) + FRAMES_CHECKED;
    size_t beyond_bytes =
        *(const uintptr_t *)place == first->return_address ? SAME_STACK_BYTES : UNTRACED_BYTES;
    return distance <= beyond_bytes || distance <= beyond_bytes + frame_size_bytes(top);
}

/* The fibers that a place could be on. */
struct candidates {
    struct sighting open;  /* The lowest with open frames that the place is not above. */
    struct sighting idle;  /* One with none, that began about here. */
    struct sighting spare; /* Any other with none that nobody holds, in the place's region. */
};

static void candidates_add(struct candidates *found, struct fiber *fiber, uintptr_t place)
{
    struct sighting seen = fiber_sight(fiber);
    uintptr_t base = atomic_load(&fiber->base);
    if (seen.depth > 0) {
        if (fiber_is_above(fiber, place) && (!found->open.fiber || base < found->open.fiber->base))
            found->open = seen;
    } else if (fiber->region == place >> REGION_SHIFT && seen.top_word != TOP_CHANGING) {
        if (fiber_is_above(fiber, place) && place + SAME_STACK_BYTES >= base)
            found->idle = seen;
        else if (!(seen.top_word & 1))
            found->spare = seen;
    }
}

static struct candidates candidates_find(const struct fibers *fibers, uintptr_t place)
{
    struct candidates found = {0};
    uintptr_t first = place >> REGION_SHIFT;
    for (uintptr_t region = first;
         !found.open.fiber && region - first <= (found.idle.fiber ? 1 : REGIONS_SEARCHED); region++)
        for (struct fiber *fiber = atomic_load(&fibers->buckets[region % FIBER_BUCKETS]); fiber;
             fiber = fiber->next)
            if (fiber->region == region)
                candidates_add(&found, fiber, place);
    return found;
}

/* An idle fiber may be left from a stack that is gone, so it gives way to a frame that is near. */
static struct sighting candidates_choose(const struct candidates *found, uintptr_t place)
{
    if (!found->open.fiber)
        return found->idle;
    const struct call_frame *top = sighting_top(&found->open);
    bool is_open = found->idle.fiber ? place + SAME_STACK_BYTES >= top->place
                                     : fiber_contains(found->open.fiber, top, place);
    return is_open ? found->open : found->idle;
}

static void fiber_set_base(struct fiber *fiber, struct call_frame *frames, uintptr_t place)
{
    atomic_store(&fiber->base, place + 1);
    frame_array_init(frames, frames[0].tag, place + 1, 0);
}

static struct fiber *fibers_add(struct fibers *fibers, uintptr_t place)
{
    struct fiber *fiber = pool_take(fibers->heap, FIBER_BYTES);
    if (!fiber)
        return NULL;
    *fiber = (struct fiber){.region = place >> REGION_SHIFT,
                            .frames = fiber->first_frames,
                            .top = TOP_CHANGING,
                            .id = fibers_new_id(fibers),
                            .first_frames[0].tag = FIBER_FRAMES_INLINE};
    struct fiber *_Atomic *bucket = &fibers->buckets[fiber->region % FIBER_BUCKETS];
    while (!atomic_compare_exchange_weak(bucket, &fiber->next, fiber))
        continue;
    return fiber;
}

/* While there is memory to spare an idle fiber stays as it is, since its stack may come back. */
static struct sighting fibers_make(struct fibers *fibers, struct sighting spare, uintptr_t place,
                                   enum stack_top top)
{
    bool reuses = spare.fiber &&
                  atomic_load(&fibers->heap->free_count) < fibers->heap->unit_count / 8 * 7 &&
                  atomic_compare_exchange_strong(&spare.fiber->top, &spare.top_word, TOP_CHANGING);
    struct fiber *fiber = reuses ? spare.fiber : fibers_add(fibers, place);
    if (!fiber)
        return (struct sighting){0};
    top = top ? top : stack_find_top(place, place + FIRST_CALL_BYTES);
    fiber->kind = top == STACK_TOP_SIGNAL ? STACK_SIGNAL : STACK_FIBER;
    fiber->is_context = top == STACK_TOP_CONTEXT;
    fiber->lowest = place;
    fiber_set_base(fiber, fiber->frames, place);
    return (struct sighting){fiber, TOP_CHANGING, fiber->frames, 0};
}

struct fiber *fibers_take(struct fibers *fibers, struct frame_list *list, uintptr_t place,
                          enum stack_top top)
{
    struct sighting seen;
    do {
        struct candidates found = candidates_find(fibers, place);
        seen = candidates_choose(&found, place);
        if (!seen.fiber)
            seen = fibers_make(fibers, found.spare, place, top);
        if (!seen.fiber) {
            atomic_store(&fibers->ran_out, true);
            return NULL;
        }
        *list = (struct frame_list){
            .reach = SAME_STACK_BYTES, .id = seen.fiber->id, .kind = seen.fiber->kind};
        frame_list_place(list, seen.frames, seen.depth);
    } while (
        !atomic_compare_exchange_strong(&seen.fiber->top, &seen.top_word, (uintptr_t)list + 1));
    if (place >= atomic_load(&seen.fiber->base))
        fiber_set_base(seen.fiber, seen.frames, place);
    return seen.fiber;
}

void fiber_leave(struct fiber *fiber, const struct frame_list *list)
{
    atomic_compare_exchange_strong(&fiber->top, &(uintptr_t){(uintptr_t)list + 1},
                                   (uintptr_t)list->top);
}
