/* All that gives a process's records their meaning: who it is, its clock, and its names. */
#pragma once

#include "daemon/functions/functions.h"
#include "proto/base/service.h"
#include "proto/frames/frames.h"

enum { NAME_BYTES = 256 };

struct event_type {
    enum event_encoding encoding;
    char name[];
};

struct catalog {
    struct quota *quota; /* The process's. It pays for all that is kept about the process. */
    struct frame_origin origin;
    uint32_t uid;
    char name[NAME_BYTES];
    struct lineage lineage; /* Of a live process. */
    bool is_replay;
    bool has_header;
    struct trace_header header;
    struct timebase timebase;
    struct functions functions;
    struct id_map thread_names; /* By tid. */
    struct id_map event_types;  /* By type. */
};

void catalog_init(struct catalog *catalog, struct quota *quota, struct frame_origin origin,
                  uint32_t uid);
void catalog_release(struct catalog *catalog);

/* Both take a name of any bytes, and return what they stored, or NULL if it was known. */
const char *catalog_name_thread(struct catalog *catalog, uint32_t tid, const void *name,
                                size_t size);
const struct event_type *catalog_describe_event(struct catalog *catalog, uint16_t type,
                                                enum event_encoding encoding, const void *name,
                                                size_t size);
void catalog_forget_thread(struct catalog *catalog, uint32_t tid);

/* The header of a replayed trace, or NULL. */
static inline const struct trace_header *catalog_header(const struct catalog *catalog)
{
    return catalog->has_header ? &catalog->header : NULL;
}

/* The description of a typed event, or NULL. */
static inline const struct event_type *catalog_event_type(const struct catalog *catalog,
                                                          const struct record *event)
{
    return event->kind == RECORD_TYPED_EVENT ? id_map_get(&catalog->event_types, event->id) : NULL;
}
