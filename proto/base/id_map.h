/*
 * A hash table from numbers to pointers, which are not NULL and stay the caller's.
 * A zeroed struct is an empty map. To visit all, walk `slots` and skip those with no value.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct id_slot {
    uint64_t id;
    void *value;
};

struct id_map {
    struct id_slot *slots;
    size_t capacity; /* 0 or a power of two. */
    size_t count;
};

static inline size_t id_map_home(const struct id_map *map, uint64_t id)
{
    return (size_t)((id * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->capacity - 1);
}

/* The slot that holds `id`, or the empty one that would. The map has a capacity. */
static inline struct id_slot *id_map_slot(const struct id_map *map, uint64_t id)
{
    size_t at = id_map_home(map, id);
    while (map->slots[at].value && map->slots[at].id != id)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline void *id_map_get(const struct id_map *map, uint64_t id)
{
    return map->capacity > 0 ? id_map_slot(map, id)->value : NULL;
}

/* Adds or replaces. Returns false when out of memory, which replacing never is. */
bool id_map_put(struct id_map *map, uint64_t id, void *value);
void id_map_remove(struct id_map *map, uint64_t id);
/* Calls `release`, if not NULL, on each value, and leaves the map empty. */
void id_map_release(struct id_map *map, void (*release)(void *value));
