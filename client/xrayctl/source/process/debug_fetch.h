/*
 * Gets debug files from debuginfod: from its cache, or else from the servers in DEBUGINFOD_URLS.
 * What it downloads stays in the cache, where later searches find it.
 */
#pragma once

#include "xrayctl/source/process/target.h"

struct fetched {
    int fds[2]; /* The debug file, and perhaps the file that dwz made for it. */
    size_t count;
    bool is_new; /* One of them was downloaded just now. */
};

/* False if there is neither a server nor a cache, so that nothing need be asked for. */
bool debug_fetch_is_possible(void);

/*
 * Fetches nothing for a binary whose debug information is at hand to the thread `tid`. It shows its
 * progress, says why a download failed, and gives up at Ctrl-C. `name` is for those messages.
 */
struct fetched debug_fetch(pid_t tid, int binary_fd, const char *name);
void fetched_close(struct fetched *fetched);

/* The same for a binary of this machine, whose files a private daemon then finds in the cache. */
void debug_fetch_path(const char *path);
