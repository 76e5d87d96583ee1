/* Runs the engine on a libuv loop: accepts peers, moves their bytes, and keeps its timers. */
#pragma once

#include <sys/types.h>
#include <uv.h>

#include "daemon/base/limits.h"

enum { SERVER_DEBUG_ROOTS_MAX = 8, SERVER_PATH_BYTES = 256 };

struct server_settings {
    struct limits limits;
    bool has_admin_group; /* Its members see every process, as root does. */
    gid_t admin_group;
    uint32_t drain_timeout_ms;
    size_t debug_root_count;
    char debug_roots[SERVER_DEBUG_ROOTS_MAX][SERVER_PATH_BYTES];
};

struct server;

/* Borrows two listening, non-blocking sockets. Returns NULL and logs why if it cannot start. */
struct server *server_start(uv_loop_t *loop, const struct server_settings *settings, int ingest_fd,
                            int subscribe_fd);
void server_configure(struct server *server, const struct server_settings *settings);

/*
 * Stops accepting, collects what processes have recorded, drains the queues within the deadline,
 * and closes its handles, so that the loop can end.
 */
void server_stop(struct server *server);
/* After the loop has ended. */
void server_free(struct server *server);
