#include "daemon/publish/recipients.h"

void recipients_init(struct recipients *recipients)
{
    list_init(&recipients->subscribers);
}

void recipients_add(struct recipients *recipients, struct subscriber *subscriber)
{
    list_remove(&subscriber->recipient_link);
    list_append(&recipients->subscribers, &subscriber->recipient_link);
}

struct subscriber *recipients_first(const struct recipients *recipients)
{
    return list_item(&recipients->subscribers, recipients->subscribers.next,
                     offsetof(struct subscriber, recipient_link));
}

void recipients_send(struct recipients *recipients, struct buffer *frames)
{
    struct chunk *chunk = chunk_take(frames);
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        if (chunk->size_bytes > 0)
            subscriber_send(subscriber, chunk);
    chunk_release(chunk);
}

void recipients_send_rows(struct recipients *recipients, struct buffer *frame,
                          struct frame_rows rows)
{
    struct subscriber *first = recipients_first(recipients);
    if (first && rows.count != GAP_LOST_UNKNOWN)
        first->peer.counters[COUNTER_ROWS_ENCODED] += rows.count;
    struct chunk *chunk = chunk_take(frame);
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber_send_rows(subscriber, chunk, &rows);
    chunk_release(chunk);
}

void recipients_lose_rows(struct recipients *recipients, struct frame_rows rows)
{
    if (rows.count == 0)
        return;
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber_send_rows(subscriber, NULL, &rows);
}

void recipients_send_gap(struct recipients *recipients, uint32_t proc, const struct gap *gap)
{
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber_send_gap(subscriber, proc, gap);
}

void recipients_flush_gaps(struct recipients *recipients, uint32_t proc)
{
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber_flush_process_gaps(subscriber, proc);
}

void recipients_fail(struct recipients *recipients, const char *code, const char *message)
{
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber_fail(subscriber, code, message, 0);
}

void recipients_count_filtered(struct recipients *recipients, uint64_t rows)
{
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber->peer.counters[COUNTER_ROWS_FILTERED] += rows;
}

void recipients_count_pace(const struct recipients *recipients, struct pace *pace)
{
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        subscriber_count_pace(subscriber, pace);
}

bool recipients_have_room(const struct recipients *recipients, uint32_t proc)
{
    LIST_FOR_EACH (subscriber, subscriber, &recipients->subscribers, recipient_link)
        if (subscriber_has_room(subscriber, proc))
            return true;
    return false;
}
