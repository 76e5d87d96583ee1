/*
 * Hands the daemon what debuginfod has for a process's binaries. The system's daemon has no
 * network, and may not read this user's cache. The offers last as long as their connection.
 */
#pragma once

#include "xrayctl/source/process/target.h"

/* All zeroes has offered nothing. */
struct debug_offer {
    bool is_open;
    int fd;
    struct buffer seen; /* uint64_t: the inodes of the binaries that were looked at. */
};

/*
 * Fetches and offers the debug files of the executable, and of the libraries that have sleds.
 * Returns whether it offered any: the daemon has then disconnected the process if they add names.
 */
bool debug_offer_make(struct debug_offer *offer, const char *dir, pid_t pid);
void debug_offer_close(struct debug_offer *offer);
