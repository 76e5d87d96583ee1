/* A queue of parcels within a bound, which counts what it drops. Its owner does the locking. */
#pragma once

#include "xrayctl/views/forward/publisher.h"

struct queued {
    struct queued *next;
    const struct channel *channel;
    struct parcel_head head;
    size_t size_bytes;
    uint8_t frames[];
};

struct dropped {
    uint64_t parcels; /* Those that held news. */
    uint64_t counted_calls, calls, records;
};

/* A zeroed struct, with `limit_bytes` set, is empty. */
struct backlog {
    size_t limit_bytes;
    size_t size_bytes;
    struct queued *first, *last;
    struct dropped dropped;
};

/* Makes room by dropping the oldest, but never the one that it adds. */
void backlog_add(struct backlog *backlog, const struct channel *channel,
                 const struct parcel_head *head, const struct buffer *frames);
/* Removes the oldest, up to about `size_bytes`, and gives them as a list. */
struct queued *backlog_take(struct backlog *backlog, size_t size_bytes);
void backlog_put_back(struct backlog *backlog, struct queued *list);
void backlog_drop_all(struct backlog *backlog);
void backlog_free_list(struct queued *list);

/* Appends "3 messages, the statistics of 1,400 calls, 12 calls". */
void backlog_describe(const struct dropped *dropped, struct buffer *out);
