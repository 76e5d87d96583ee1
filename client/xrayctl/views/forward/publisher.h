/*
 * Sends parcels to NATS from a thread of its own, so that the daemon is read whatever the server
 * does. A parcel is kept until the server has confirmed it, and is sent again if the connection
 * breaks before that. When the queue is full the oldest go. It tells standard error of outages
 * and losses.
 */
#pragma once

#include "xrayctl/source/nats/parcel.h"
#include "xrayctl/source/nats/subject.h"

/* Where a stream's parcels go. It must stay unchanged until the publisher is closed. */
struct channel {
    const char *view;
    struct subject subject;
    struct buffer request;
    uint64_t started_ms;
};

struct publisher_settings {
    const char *url; /* As server_init() wants it. */
    const char *host;
    const char *const *views;
    size_t view_count;
    size_t queue_bytes;
};

struct publisher;

/* Does not wait for the server. Borrows the strings. Returns NULL after saying why. */
struct publisher *publisher_open(const struct publisher_settings *settings);
/* Gives the server a few seconds to take the rest. Returns false if it did not, or refused. */
bool publisher_close(struct publisher *publisher);

/* Copies the frames. */
void publisher_send(struct publisher *publisher, const struct channel *channel,
                    const struct parcel_head *head, const struct buffer *frames);
/* Whether a parcel would go out now. */
bool publisher_is_connected(const struct publisher *publisher);
/* Whether it has given up, and said why. */
bool publisher_has_failed(const struct publisher *publisher);
