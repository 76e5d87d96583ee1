/* What the two sides of the sandbox agree on. They talk over a socket pair, in native layout. */
#pragma once

#include "daemon/symbols/sandbox.h"

/* The reader's arguments are this name, then the debug roots. Its standard input is the socket. */
extern char sandbox_child_name[];

struct sandbox_order {
    uint32_t task;
    uint32_t cpu_s;
    uint32_t wall_s;
    uint32_t fd_count;
    int fds[SANDBOX_FILES_MAX];
    uint64_t memory_max_bytes;
};

/* The rows and the texts follow. */
struct sandbox_reply {
    uint64_t count;
    uint64_t text_bytes;
    uint32_t failed;
    uint32_t wants_debug_file;
    char message[SYMBOLS_MESSAGE_BYTES];
};
