/* One connection to a daemon's subscribe.sock: a request out, frames in. */
#pragma once

#include <sys/un.h>

#include "proto/frames/frame_reader.h"
#include "subscriber/request.h"

struct connection {
    int fd; /* -1 when closed. */
    struct frame_reader *reader;
    char dir[sizeof(struct sockaddr_un)]; /* Where the daemon was found. */
    bool absent;                          /* The failure was that no daemon listens. */
    char error[512];                      /* After a failure, a sentence that says why. */
};

#define CONNECTION_CLOSED ((struct connection){.fd = -1})

/*
 * Connects to the socket called `name` in `dir`, or where docs/protocol.md says if that is NULL.
 * Sets `fd`, which is blocking, and `dir`, or else `error`.
 */
bool connection_dial(struct connection *connection, const char *dir, const char *name);

/* Dials subscribe.sock and sends `request`. A failure leaves the connection closed. */
bool connection_open(struct connection *connection, const char *dir, const struct request *request);
bool connection_send(struct connection *connection, const struct request *request);
void connection_close(struct connection *connection);

enum connection_result { CONNECTION_READ, CONNECTION_IDLE, CONNECTION_LOST };

/*
 * Reads once into `reader`, waiting `timeout_ms` at most, or for ever if that is negative.
 * A signal ends the wait. CONNECTION_LOST sets `error`.
 */
enum connection_result connection_read(struct connection *connection, int timeout_ms);
