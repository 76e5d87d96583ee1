#include "producer/record/captures.h"

#include "producer/base/barrier.h"
#include "producer/base/bytes.h"
#include "producer/base/memory.h"
#include "producer/record/recorder.h"

static struct capture_set *_Atomic current;
static struct capture_set *retired;

static uint32_t point_key(uint32_t id, bool at_exit)
{
    return id << 1 | at_exit;
}

static const struct capture_point *point_find(const struct capture_set *set, uint32_t key)
{
    size_t low = 0;
    for (size_t high = set ? set->point_count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        if (set->points[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return set && low < set->point_count && set->points[low].key == key ? &set->points[low] : NULL;
}

const struct capture_point *captures_hold(struct binding *binding, uint32_t id, bool at_exit)
{
    const struct capture_set *set;
    do {
        set = atomic_load(&current);
        atomic_store_explicit(&binding->captures, set, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
    } while (set != atomic_load(&current));
    return point_find(set, point_key(id, at_exit));
}

void captures_let_go(struct binding *binding)
{
    atomic_store_explicit(&binding->captures, NULL, memory_order_release);
}

uint64_t captures_write(const struct binding *binding, const struct capture_point *point,
                        const struct capture_registers *registers, struct ring *ring,
                        uint64_t position, uint64_t ticks)
{
    const struct capture_set *set = atomic_load_explicit(&binding->captures, memory_order_relaxed);
    const struct reader reader = {registers, {binding->tid, binding->recorder->frames.stack}};
    const struct capture_plan *plan = (const void *)(set->plans + point->first_plan);
    uint32_t id = plan->function;
    for (uint64_t start = position;
         (const uint8_t *)plan < set->plans + set->plans_bytes && plan->function == id;
         plan = capture_plan_next(plan)) {
        if (point_key(id, plan->at_exit) != point->key)
            continue;
        uint8_t value[READER_VALUE_MAX_BYTES];
        size_t size = reader_take(plan, &reader, value);
        if (size > 0)
            position = ring_write_note(ring, position,
                                       note_of_value(ticks, id, position == start, value, size));
    }
    return position;
}

static uint32_t notes_bytes(const struct capture_plan *plan)
{
    bool is_text = plan->form >= CAPTURE_BYTES || plan->label_count > 0;
    uint32_t size = CAPTURED_HEAD_BYTES + plan->key_bytes +
                    (plan->is_extended ? READER_VARIANT_MAX_BYTES : 0) +
                    (is_text ? CAPTURE_TEXT_MAX_BYTES : 2 * sizeof(uint64_t));
    return NOTE_ENCODED_BYTES(size);
}

/* Takes the plans of one function, from `*offset` on. */
static bool function_index(struct capture_set *set, size_t *offset)
{
    struct capture_point points[2] = {{.first_plan = (uint32_t)*offset},
                                      {.first_plan = (uint32_t)*offset}};
    uint32_t id = 0;
    for (unsigned count = 0; *offset < set->plans_bytes; count++) {
        const struct capture_plan *plan = (const void *)(set->plans + *offset);
        if (!capture_plan_valid(plan, set->plans_bytes - *offset) || plan->function > FDR_ID_MAX)
            return false;
        if (count > 0 && plan->function > id)
            break;
        if (plan->function < id || count == CAPTURE_FUNCTION_PLANS_MAX)
            return false;
        id = plan->function;
        points[plan->at_exit != 0].notes_bytes += notes_bytes(plan);
        *offset += plan->size_bytes;
    }
    for (int at_exit = 0; at_exit < 2; at_exit++) {
        points[at_exit].key = point_key(id, at_exit);
        if (points[at_exit].notes_bytes > 0)
            set->points[set->point_count++] = points[at_exit];
    }
    return true;
}

static struct capture_set *set_make(const void *plans, size_t plans_bytes)
{
    size_t points_bytes =
        (plans_bytes / sizeof(struct capture_plan) + 1) / 2 * 2 * sizeof(struct capture_point);
    size_t size_bytes = sizeof(struct capture_set) + points_bytes + plans_bytes;
    struct capture_set *set =
        plans_bytes <= CAPTURE_MESSAGE_MAX_BYTES ? memory_take(size_bytes) : NULL;
    if (!set)
        return NULL;
    uint8_t *copy = (uint8_t *)set->points + points_bytes;
    bytes_copy(copy, plans, plans_bytes);
    *set =
        (struct capture_set){.size_bytes = size_bytes, .plans = copy, .plans_bytes = plans_bytes};
    for (size_t offset = 0; offset < plans_bytes;) {
        if (!function_index(set, &offset)) {
            memory_give(set, size_bytes);
            return NULL;
        }
    }
    return set;
}

bool captures_replace(const void *plans, size_t size_bytes)
{
    struct capture_set *set = size_bytes > 0 ? set_make(plans, size_bytes) : NULL;
    struct capture_set *old = atomic_exchange(&current, set);
    if (old) {
        old->older = retired;
        retired = old;
        barrier_all_threads();
        captures_tidy();
    }
    return set || size_bytes == 0;
}

bool captures_exist(void)
{
    return atomic_load(&current) != NULL;
}

bool captures_cover(uint32_t id, bool at_exit)
{
    return point_find(atomic_load(&current), point_key(id, at_exit)) != NULL;
}

static bool set_is_held(const struct capture_set *set)
{
    for (size_t i = 0; i <= tracing.binding_mask; i++)
        if (atomic_load(&tracing.bindings[i].captures) == set)
            return true;
    return false;
}

void captures_tidy(void)
{
    for (struct capture_set **link = &retired, *set; (set = *link);) {
        if (set_is_held(set)) {
            link = &set->older;
            continue;
        }
        *link = set->older;
        memory_give(set, set->size_bytes);
    }
}
