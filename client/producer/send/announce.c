#include "producer/send/announce.h"

#include "producer/sleds/image.h"
#include "proto/trace/fdr.h"

static void object_announce(struct link *link, int fd, struct ingest_object body)
{
    struct message message = {.type = body.skipped ? INGEST_LIBRARY : INGEST_OBJECT,
                              .parts = {{&body, sizeof body}},
                              .fds = {fd}};
    message.fd_count = 1 + image_open_debug_files(fd, &message.fds[1]);
    link_send(link, &message);
    for (unsigned i = 1; i < message.fd_count; i++)
        kernel_close(&message.fds[i]);
}

bool announce_objects(struct objects *objects, struct link *link, bool afresh)
{
    bool has_news = false;
    for (uint32_t i = 0; i < objects->count; i++) {
        struct object *object = objects_at(objects, i);
        struct ingest_object body = {object->map.id_base >> FDR_OBJECT_SHIFT,
                                     object->map.id_base & ((1 << FDR_OBJECT_SHIFT) - 1)};
        object->is_announced &= !afresh;
        has_news |= object->is_new;
        object->is_new = false;
        if (objects_is_traced(objects, i) && !object->is_announced && object->fd >= 0) {
            object_announce(link, object->fd, body);
            object->is_announced = has_news = true;
        }
    }
    return has_news;
}
