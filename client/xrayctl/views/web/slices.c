#include "xrayctl/views/web/slices.h"

#include <stdlib.h>

uint64_t slice_program_id(const char *name)
{
    return id_join(0, key_map_hash(name, strlen(name)));
}

uint64_t *slice_presence(struct slice *slice, uint64_t id)
{
    return id_map_enter(&slice->presence, id, sizeof(uint64_t));
}

void slice_add(struct slice *into, const struct slice *from)
{
    model_add(&into->model, &from->model, NULL);
    call_tree_shrink(&into->model.tree);
    event_sample_add_all(&into->events, &from->events);
    event_sample_settle(&into->events);
    running_calls_copy(&into->running, &from->running);
    for (size_t i = 0; i < from->presence.capacity; i++) {
        struct id_slot slot = from->presence.slots[i];
        if (slot.value)
            *slice_presence(into, slot.id) += *(const uint64_t *)slot.value;
    }
}

size_t slice_bytes(const struct slice *slice)
{
    size_t size_bytes = model_bytes(&slice->model) + slice->events.size_bytes +
                        slice->presence.count * ENTRY_OVERHEAD_BYTES;
    for (size_t i = 0; i < slice->running.count; i++)
        size_bytes += slice->running.items[i].call->size_bytes;
    return size_bytes;
}

void slice_mark(const struct slice *slice)
{
    model_mark(&slice->model);
    for (size_t i = 0; i < slice->events.count; i++)
        slice->events.events[i]->process->marked = true;
    for (size_t i = 0; i < slice->running.count; i++)
        slow_call_mark(slice->running.items[i].call);
}

void slice_release(struct slice *slice)
{
    model_release(&slice->model);
    event_sample_release(&slice->events);
    running_calls_release(&slice->running);
    id_map_release(&slice->presence, free);
    *slice = (struct slice){.model = slice->model};
}

struct slice *slices_insert(struct slices *slices, size_t index, struct slice slice)
{
    struct slice *place = &slices->items[index];
    memmove(place + 1, place, (slices->count++ - index) * sizeof *place);
    *place = slice;
    return place;
}

void slices_remove(struct slices *slices, size_t index)
{
    struct slice *place = &slices->items[index];
    slice_release(place);
    memmove(place, place + 1, (--slices->count - index) * sizeof *place);
}

void slices_merge(struct slices *slices, size_t index)
{
    struct slice *pair = &slices->items[index];
    slice_add(&pair[0], &pair[1]);
    pair[0].end_ns = pair[1].end_ns;
    pair[0].observed_ns += pair[1].observed_ns;
    slices_remove(slices, index + 1);
}

uint64_t slices_end_ns(const struct slices *slices)
{
    return slices->count > 0 ? slices->items[slices->count - 1].end_ns : 0;
}

size_t slices_bytes(const struct slices *slices)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < slices->count; i++)
        size_bytes += slice_bytes(&slices->items[i]);
    return size_bytes;
}

void slices_mark(const struct slices *slices)
{
    for (size_t i = 0; i < slices->count; i++)
        slice_mark(&slices->items[i]);
}

void slices_release(struct slices *slices)
{
    while (slices->count > 0)
        slice_release(&slices->items[--slices->count]);
}
