#include "daemon/functions/catalog.h"

#include "proto/base/utf8.h"

void catalog_init(struct catalog *catalog, struct quota *quota, struct frame_origin origin,
                  uint32_t uid)
{
    *catalog = (struct catalog){
        .quota = quota,
        .origin = origin,
        .uid = uid,
        .name = "trace",
        .timebase = timebase_from_rate(0),
    };
    functions_init(&catalog->functions, quota);
}

void catalog_release(struct catalog *catalog)
{
    functions_release(&catalog->functions);
    quota_map_release(catalog->quota, &catalog->thread_names);
    quota_map_release(catalog->quota, &catalog->event_types);
}

static void map_replace(struct catalog *catalog, struct id_map *map, uint64_t id, void *value)
{
    quota_free(catalog->quota, id_map_get(map, id));
    if (value)
        quota_map_put(catalog->quota, map, id, value);
    else
        id_map_remove(map, id);
}

const char *catalog_name_thread(struct catalog *catalog, uint32_t tid, const void *name,
                                size_t size)
{
    char text[NAME_BYTES];
    utf8_copy(text, sizeof text, name, size);
    const char *known = id_map_get(&catalog->thread_names, tid);
    if (known && strcmp(known, text) == 0)
        return NULL;
    char *stored = quota_copy(catalog->quota, text, strlen(text) + 1);
    map_replace(catalog, &catalog->thread_names, tid, stored);
    return stored;
}

const struct event_type *catalog_describe_event(struct catalog *catalog, uint16_t type,
                                                enum event_encoding encoding, const void *name,
                                                size_t size)
{
    char text[NAME_BYTES];
    utf8_copy(text, sizeof text, name, size);
    const struct event_type *known = id_map_get(&catalog->event_types, type);
    if (known && known->encoding == encoding && strcmp(known->name, text) == 0)
        return NULL;
    struct event_type *stored = quota_alloc(catalog->quota, sizeof *stored + strlen(text) + 1);
    stored->encoding = encoding;
    memcpy(stored->name, text, strlen(text) + 1);
    map_replace(catalog, &catalog->event_types, type, stored);
    return stored;
}

void catalog_forget_thread(struct catalog *catalog, uint32_t tid)
{
    map_replace(catalog, &catalog->thread_names, tid, NULL);
}
