/*
 * The connection to the daemon. Sending waits for as long as the daemon is slow. After any failure
 * the link is down and every call does nothing, so callers need to check only once in a while.
 */
#pragma once

#include <sys/uio.h>

#include "producer/send/guard.h"
#include "producer/send/settings.h"
#include "proto/ingest/ingest.h"

enum { MESSAGE_PARTS_MAX = 17 };

struct link {
    int fd;                            /* -1 while it is down. */
    const struct sockaddr_un *address; /* One of the settings'. NULL if it was invited. */
    struct guard *guard;
    unsigned descriptors_allowed; /* Before the daemon must have taken all that was sent. */
    bool holds_fork;              /* A new child waits until its greeting is sent. */
    /* The message that is being received. */
    struct ingest_header header;
    size_t received_bytes;
    struct region body;
};

struct message {
    enum ingest_type type;
    struct iovec parts[MESSAGE_PARTS_MAX];
    size_t more_bytes; /* The rest of the body, which link_send_more supplies. */
    int fds[INGEST_DESCRIPTORS_MAX];
    unsigned fd_count;
};

/* Connects and sends the magic bytes: to `invited`, or if that is NULL as the settings say. */
bool link_open(struct link *link, const struct settings *settings, struct guard *guard,
               const struct sockaddr_un *invited);
void link_close(struct link *link);

static inline bool link_is_up(const struct link *link)
{
    return link->fd >= 0;
}

/* By `xrayctl --pid`, whose user may ptrace the process, and does not expect it to wait. */
static inline bool link_is_invited(const struct link *link)
{
    return link->address == NULL;
}

/*
 * Descriptors in flight count against a limit for the whole user, so a message that has any waits
 * until the daemon is seen to read.
 */
void link_send(struct link *link, const struct message *message);
/* Lets that child run. The link does so itself if the daemon keeps it waiting. */
void link_release_fork(struct link *link);
void link_send_more(struct link *link, struct iovec *parts, size_t count);

/* Sends a fixed body, followed by `text` unless that is NULL. */
void link_send_body(struct link *link, enum ingest_type type, const void *body, size_t size_bytes,
                    const char *text);

/* Without waiting: true if a whole message is in `header` and `body`, until the next call. */
bool link_receive(struct link *link);
