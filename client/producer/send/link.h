/*
 * The connection to the daemon. Sending waits for as long as the daemon is slow. After any failure
 * the link is down and every call does nothing, so callers need to check only once in a while.
 */
#pragma once

#include <sys/uio.h>

#include "patch/descriptor.h"
#include "proto/ingest/ingest.h"
#include "send/settings.h"

struct link {
    struct descriptor socket;
    /* The message that is being received. */
    struct ingest_header header;
    size_t received_bytes;
    uint8_t *body;
    size_t capacity_bytes;
};

struct message {
    enum ingest_type type;
    struct iovec parts[3];
    size_t more_bytes; /* The rest of the body, which link_send_more supplies. */
    int fds[INGEST_DESCRIPTORS_MAX];
    unsigned fd_count;
};

/* Connects and sends the magic bytes. */
bool link_open(struct link *link, const struct settings *settings);
void link_close(struct link *link);

static inline bool link_is_up(const struct link *link)
{
    return link->socket.open;
}

void link_send(struct link *link, const struct message *message);
void link_send_more(struct link *link, const struct iovec parts[2]);

/* Sends a fixed body, followed by `text` unless that is NULL. */
void link_send_body(struct link *link, enum ingest_type type, const void *body, size_t size_bytes,
                    const char *text);

/* Without waiting: true if a whole message is in `header` and `body`, until the next call. */
bool link_receive(struct link *link);

/* Waits until the daemon has sent something, or `other_fd`, unless negative, is readable. */
void link_wait(struct link *link, int other_fd, int timeout_ms);
