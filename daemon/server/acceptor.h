/*
 * Accepts the peers of one listening socket, and asks the kernel who they are. When descriptors
 * run out it tells them so, through one that it keeps spare, and neither spins nor gives up.
 */
#pragma once

#include "daemon/server/connection.h"
#include "daemon/server/server.h"

struct acceptor {
    uv_poll_t poll;
    uv_timer_t retry;
    int fd;
    int spare_fd;
    enum peer_role role;
    struct connections *connections;
    const struct server_settings *settings;
    bool is_open;
    bool has_refused;
};

/* Set `fd` and the three fields after `spare_fd` first. Returns 0 or a libuv error. */
int acceptor_open(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor);

/* Takes the peers that are waiting, up to `most`. */
void acceptor_take(struct acceptor *acceptor, unsigned most);
