#include "xrayctl/views/forward/backlog.h"

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

static size_t weight(const struct queued *parcel)
{
    return sizeof *parcel + parcel->size_bytes;
}

static struct queued *pop(struct backlog *backlog)
{
    struct queued *parcel = backlog->first;
    backlog->first = parcel->next;
    if (!backlog->first)
        backlog->last = NULL;
    backlog->size_bytes -= weight(parcel);
    parcel->next = NULL;
    return parcel;
}

static void drop_oldest(struct backlog *backlog)
{
    struct queued *parcel = pop(backlog);
    struct dropped *dropped = &backlog->dropped;
    const char *view = parcel->channel->view;
    uint64_t *rows = strcmp(view, "stats") == 0   ? &dropped->counted_calls
                     : strcmp(view, "calls") == 0 ? &dropped->calls
                                                  : &dropped->records;
    *rows += parcel->head.after.rows - parcel->head.before.rows;
    dropped->parcels += parcel->head.after.frames > parcel->head.before.frames;
    free(parcel);
}

void backlog_add(struct backlog *backlog, const struct channel *channel,
                 const struct parcel_head *head, const struct buffer *frames)
{
    struct queued *parcel = allocated(malloc(sizeof *parcel + frames->size));
    *parcel = (struct queued){.channel = channel, .head = *head, .size_bytes = frames->size};
    if (frames->size > 0)
        memcpy(parcel->frames, frames->data, frames->size);

    /* Streams end one after another, and each one's last parcel tells readers its total. */
    while (!head->last && backlog->first &&
           backlog->size_bytes + weight(parcel) > backlog->limit_bytes)
        drop_oldest(backlog);
    *(backlog->last ? &backlog->last->next : &backlog->first) = parcel;
    backlog->last = parcel;
    backlog->size_bytes += weight(parcel);
}

struct queued *backlog_take(struct backlog *backlog, size_t size_bytes)
{
    struct queued *list = NULL;
    struct queued **end = &list;
    for (size_t taken = 0; backlog->first && taken < size_bytes; end = &(*end)->next) {
        *end = pop(backlog);
        taken += weight(*end);
    }
    return list;
}

void backlog_put_back(struct backlog *backlog, struct queued *list)
{
    struct queued *last = NULL;
    for (struct queued *parcel = list; parcel; parcel = parcel->next) {
        backlog->size_bytes += weight(parcel);
        last = parcel;
    }
    if (!last)
        return;
    last->next = backlog->first;
    backlog->first = list;
    if (!backlog->last)
        backlog->last = last;
}

void backlog_drop_all(struct backlog *backlog)
{
    while (backlog->first)
        drop_oldest(backlog);
}

void backlog_free_list(struct queued *list)
{
    while (list) {
        struct queued *next = list->next;
        free(list);
        list = next;
    }
}

void backlog_describe(const struct dropped *dropped, struct buffer *out)
{
    text_printf(out, "%s message%s", text_count(dropped->parcels).text,
                dropped->parcels == 1 ? "" : "s");
    if (dropped->counted_calls > 0)
        text_printf(out, ", the statistics of %s calls", text_count(dropped->counted_calls).text);
    if (dropped->calls > 0)
        text_printf(out, ", %s calls", text_count(dropped->calls).text);
    if (dropped->records > 0)
        text_printf(out, ", %s records", text_count(dropped->records).text);
}
