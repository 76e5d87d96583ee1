#include "daemon/base/quota.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static void charge(struct quota *quota, size_t before_bytes, size_t after_bytes)
{
    for (; quota; quota = quota->parent)
        quota->used_bytes += after_bytes - before_bytes;
}

void memory_exhausted(void)
{
    fputs("xrayd: out of memory; lower the memory limits in the configuration\n", stderr);
    abort();
}

static void *adopt(struct quota *quota, void *memory)
{
    memory_require(memory);
    charge(quota, 0, malloc_usable_size(memory));
    return memory;
}

void quota_set(struct quota *quota, size_t *charged_bytes, size_t bytes)
{
    charge(quota, *charged_bytes, bytes);
    *charged_bytes = bytes;
}

void *quota_alloc(struct quota *quota, size_t size_bytes)
{
    return adopt(quota, calloc(1, size_bytes ? size_bytes : 1));
}

void *quota_copy(struct quota *quota, const void *data, size_t size_bytes)
{
    void *copy = adopt(quota, malloc(size_bytes ? size_bytes : 1));
    return size_bytes > 0 ? memcpy(copy, data, size_bytes) : copy;
}

void quota_free(struct quota *quota, void *memory)
{
    charge(quota, malloc_usable_size(memory), 0);
    free(memory);
}

void *quota_grow(struct quota *quota, void *items, size_t *capacity, size_t count,
                 size_t item_bytes)
{
    if (count <= *capacity)
        return items;
    size_t grown = count > 2 * *capacity ? count : 2 * *capacity;
    charge(quota, malloc_usable_size(items), 0);
    char *bytes = adopt(quota, reallocarray(items, grown, item_bytes));
    memset(bytes + *capacity * item_bytes, 0, (grown - *capacity) * item_bytes);
    *capacity = grown;
    return bytes;
}

void quota_map_put(struct quota *quota, struct id_map *map, uint64_t id, void *value)
{
    size_t capacity = map->capacity;
    memory_require(id_map_put(map, id, value));
    charge(quota, capacity * sizeof *map->slots, map->capacity * sizeof *map->slots);
}

void quota_map_forget(struct quota *quota, struct id_map *map)
{
    charge(quota, map->capacity * sizeof *map->slots, 0);
    id_map_release(map, NULL);
}

void quota_map_release(struct quota *quota, struct id_map *map)
{
    for (size_t i = 0; i < map->capacity; i++)
        quota_free(quota, map->slots[i].value);
    quota_map_forget(quota, map);
}
