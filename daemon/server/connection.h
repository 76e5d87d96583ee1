/*
 * Moves bytes and descriptors between one accepted socket and its peer in the engine.
 *
 * It polls and calls the kernel itself: libuv's streams queue writes without limit, and pass
 * only those descriptors that libuv has handles for.
 */
#pragma once

#include <uv.h>

#include "daemon/base/list.h"
#include "daemon/engine/engine.h"

/* One read for each peer in each turn of the loop, so that a flood cannot starve the others. */
enum { CONNECTION_READ_BYTES = 128 << 10 };

struct connections {
    uv_loop_t *loop;
    struct engine *engine;
    struct list all;
    struct list gathering; /* Those whose output waits a moment for more. */
    uv_timer_t gather_timer;
    struct list waiting; /* Those that are slow to read, and have input. They take turns. */
    bool is_fair;        /* If not, nobody waits. */
    uint8_t input[CONNECTION_READ_BYTES];
};

/* Set `engine` before the first connection is added. */
void connections_open(struct connections *connections, uv_loop_t *loop);

/* Takes the socket over. */
void connections_add(struct connections *connections, int fd, enum peer_role role,
                     const struct peer_identity *identity);

/* Reads the next of those that wait. Returns whether others do. */
bool connections_take_turns(struct connections *connections);
/* Writes to, watches or closes each connection whose peer has changed. Returns whether any had. */
bool connections_service(struct connections *connections);
void connections_close(struct connections *connections);
