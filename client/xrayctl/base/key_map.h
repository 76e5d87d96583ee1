/* A hash table from strings of bytes to pointers. A zeroed struct is an empty map. */
#pragma once

#include "proto/base/id_map.h"

/* It stays where it is until the map is released. */
struct key_entry {
    struct key_entry *next;
    void *value;
    size_t size;
    char key[]; /* A terminated copy. */
};

struct key_map {
    struct id_map chains;
};

/* The same in every run. */
uint64_t key_map_hash(const void *key, size_t size);

/* Returns NULL if there is none. */
struct key_entry *key_map_find(const struct key_map *map, const void *key, size_t size);
/* Finds the entry, or adds one with no value. Exits when out of memory. */
struct key_entry *key_map_enter(struct key_map *map, const void *key, size_t size);
/* Calls `release`, if not NULL, on each value, and leaves the map empty. */
void key_map_release(struct key_map *map, void (*release)(void *value));

/* id_map_put() that exits when out of memory. Returns `value`. */
void *id_map_keep(struct id_map *map, uint64_t id, void *value);
/* Finds the value, or adds one of `size` zeroed bytes, to be freed with free(). */
void *id_map_enter(struct id_map *map, uint64_t id, size_t size);
/* The next value from slot `*at` on, or NULL. Start at 0. */
void *id_map_next(const struct id_map *map, size_t *at);

/* An id for the pair, which is never 0. */
static inline uint64_t id_join(uint64_t first, uint64_t second)
{
    uint64_t mixed = (first * UINT64_C(0x9e3779b97f4a7c15) + second) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed ^= mixed >> 32;
    return mixed ? mixed : 1;
}
