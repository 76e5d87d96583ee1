/* What the two sides of the sandbox agree on. They talk over a socket pair, in native layout. */
#pragma once

#include "daemon/symbols/sandbox.h"

/* The reader's arguments are this name, then the debug roots. Its standard input is the socket. */
extern char sandbox_child_name[];

/* The wishes follow, and then the planned functions. */
struct sandbox_order {
    uint32_t kind;
    uint32_t wish_count;
    uint32_t planned_bytes;
    uint32_t cpu_s;
    uint32_t wall_s;
    uint32_t fd_count;
    int fds[SANDBOX_FILES_MAX];
    uint64_t memory_max_bytes;
};

/* The rows, the texts and the plans follow. */
struct sandbox_reply {
    uint64_t count;
    uint64_t text_bytes;
    uint32_t plan_bytes;
    uint32_t checksum;
    uint32_t failed;
    uint32_t has_mangled_names;
    uint32_t wants_debug_file;
    struct build_id build;
    char message[SYMBOLS_MESSAGE_BYTES];
};
