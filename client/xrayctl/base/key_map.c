#include "xrayctl/base/key_map.h"

#include <stdlib.h>
#include <string.h>

#include "xrayctl/base/message.h"

/* FNV-1a. */
uint64_t key_map_hash(const void *key, size_t size)
{
    uint64_t value = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        value = (value ^ ((const uint8_t *)key)[i]) * UINT64_C(0x100000001b3);
    return value;
}

struct key_entry *key_map_find(const struct key_map *map, const void *key, size_t size)
{
    struct key_entry *entry = id_map_get(&map->chains, key_map_hash(key, size));
    while (entry && (entry->size != size || memcmp(entry->key, key, size) != 0))
        entry = entry->next;
    return entry;
}

struct key_entry *key_map_enter(struct key_map *map, const void *key, size_t size)
{
    struct key_entry *entry = key_map_find(map, key, size);
    if (entry)
        return entry;

    uint64_t chain = key_map_hash(key, size);
    entry = allocated(calloc(1, sizeof *entry + size + 1));
    entry->next = id_map_get(&map->chains, chain);
    entry->size = size;
    memcpy(entry->key, key, size);
    return id_map_keep(&map->chains, chain, entry);
}

void key_map_release(struct key_map *map, void (*release)(void *value))
{
    for (size_t i = 0; i < map->chains.capacity; i++) {
        for (struct key_entry *entry = map->chains.slots[i].value; entry;) {
            struct key_entry *next = entry->next;
            if (release && entry->value)
                release(entry->value);
            free(entry);
            entry = next;
        }
    }
    id_map_release(&map->chains, NULL);
}

void *id_map_keep(struct id_map *map, uint64_t id, void *value)
{
    if (!id_map_put(map, id, value))
        message_out_of_memory();
    return value;
}

void *id_map_enter(struct id_map *map, uint64_t id, size_t size)
{
    void *value = id_map_get(map, id);
    return value ? value : id_map_keep(map, id, allocated(calloc(1, size)));
}

void *id_map_next(const struct id_map *map, size_t *at)
{
    while (*at < map->capacity) {
        void *value = map->slots[(*at)++].value;
        if (value)
            return value;
    }
    return NULL;
}
