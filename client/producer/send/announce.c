#include "producer/send/announce.h"

#include "producer/sleds/image.h"
#include "proto/trace/fdr.h"

static void object_announce(struct link *link, const struct object *object,
                            struct ingest_object body)
{
    int fd = object->fd;
    struct message message = {.type = body.skipped ? INGEST_LIBRARY : INGEST_OBJECT,
                              .parts = {{&body, sizeof body}},
                              .fds = {fd}};
    const struct plan_view *plan = &object->plan.view;
    if (object->plan.stubs) {
        message.type = INGEST_PLANNED;
        message.parts[1] = (struct iovec){(void *)plan->functions,
                                          plan->header->function_count * sizeof *plan->functions};
    }
    message.fd_count = 1 + image_open_debug_files(fd, &message.fds[1]);
    link_send(link, &message);
    for (unsigned i = 1; i < message.fd_count; i++)
        kernel_close(&message.fds[i]);
}

static void choices_announce(struct link *link, struct plan *plan, struct ingest_object object)
{
    for (unsigned i = 0; i < plan->choice_count && i < PLAN_CHOICES_MAX; i++) {
        struct ingest_choice body = {plan->tokens[i], object};
        size_t size_bytes = plan_choice_bytes(plan->view.header->function_count);
        link_send(link,
                  &(struct message){.type = INGEST_CHOICE,
                                    .parts = {{&body, sizeof body},
                                              {(void *)plan_choice_at(plan, i), size_bytes}}});
    }
    plan->has_new_choice = false;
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
        if (afresh || object->plan.has_new_choice)
            choices_announce(link, &object->plan, body);
        if (objects_is_traced(objects, i) && !object->is_announced && object->fd >= 0) {
            object_announce(link, object, body);
            object->is_announced = has_news = true;
        }
    }
    return has_news;
}
