#include "proto/base/id_map.h"

#include <stdlib.h>

static bool grow(struct id_map *map)
{
    struct id_map grown = {.capacity = map->capacity ? 2 * map->capacity : 8, .count = map->count};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *id_map_slot(&grown, map->slots[i].id) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

bool id_map_put(struct id_map *map, uint64_t id, void *value)
{
    if (!id_map_get(map, id)) {
        if (2 * map->count >= map->capacity && !grow(map))
            return false;
        map->count++;
    }
    *id_map_slot(map, id) = (struct id_slot){id, value};
    return true;
}

void id_map_remove(struct id_map *map, uint64_t id)
{
    if (!id_map_get(map, id))
        return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(id_map_slot(map, id) - map->slots);
    /* Entries that probed past the hole move back, so that lookups need no tombstones. */
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - id_map_home(map, map->slots[at].id)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole] = (struct id_slot){0};
    map->count--;
}

void id_map_release(struct id_map *map, void (*release)(void *value))
{
    for (size_t i = 0; release && i < map->capacity; i++)
        if (map->slots[i].value)
            release(map->slots[i].value);
    free(map->slots);
    *map = (struct id_map){0};
}
