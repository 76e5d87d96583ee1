/* Looking into values that msgpack-c has unpacked. Each function takes an object of any type. */
#pragma once

#include <msgpack.h>
#include <string.h>

static inline bool object_is_text(const msgpack_object *object, const char *text)
{
    return object->type == MSGPACK_OBJECT_STR && object->via.str.size == strlen(text) &&
           memcmp(object->via.str.ptr, text, object->via.str.size) == 0;
}

static inline bool object_is_true(const msgpack_object *object)
{
    return object->type == MSGPACK_OBJECT_BOOLEAN && object->via.boolean;
}

/* The value under `key`, or NULL. */
static inline msgpack_object *object_find(const msgpack_object *map, const char *key)
{
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++)
        if (object_is_text(&map->via.map.ptr[i].key, key))
            return &map->via.map.ptr[i].val;
    return NULL;
}

/* The same, but a key that is absent gives nil. */
static inline const msgpack_object *object_key(const msgpack_object *map, const char *key)
{
    static const msgpack_object nil = {.type = MSGPACK_OBJECT_NIL};
    const msgpack_object *value = object_find(map, key);
    return value ? value : &nil;
}
