/* Names a process's sockets by their peers, from the kernel's tables. It never holds the sockets.
 */
#pragma once

#include <sys/types.h>

#include "proto/base/id_map.h"

/* In the order in which they are likely to be what an event loop is waiting for. */
enum descriptor_kind {
    DESCRIPTOR_OUTGOING, /* A connection that the process has made. */
    DESCRIPTOR_INCOMING,
    DESCRIPTOR_OTHER,
    DESCRIPTOR_LISTENER,
    DESCRIPTOR_KIND_COUNT
};

struct socket_name {
    enum descriptor_kind kind;
    char text[128]; /* "10.0.0.7:5432", "[::1]:80", "listener 0.0.0.0:80", or a Unix socket's path.
                     */
};

/* What has been found so far, since the tables are slow to read. A zeroed struct is empty. */
struct sockets {
    struct id_map by_inode;
};

/* `link` is the socket's entry in /proc/TID/fd. The result lasts until the next call. */
const struct socket_name *sockets_name(struct sockets *sockets, pid_t tid, const char *link,
                                       uint32_t inode);
void sockets_release(struct sockets *sockets);
