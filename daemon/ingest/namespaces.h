/*
 * Puts the ids and times of a process in other namespaces into the daemon's terms. Where the kernel
 * gives the daemon no id, a *stand-in* is the id that the process itself sees, plus a multiple of
 * NAMESPACES_STAND_IN. That is above every id of Linux, so no process can pass as a real one.
 */
#pragma once

#include "daemon/base/live_clock.h"
#include "proto/ingest/ingest.h"

enum {
    NAMESPACES_STAND_IN = 10 * 1000 * 1000,
    NAMESPACES_MULTIPLES = 200, /* So that ids fit a pid_t. */
};

/* Zeroed, it is that of a process which shares the daemon's. */
struct namespaces {
    uint32_t own_pid; /* 0 if it has not said. */
    bool is_nested;   /* Its ids are not the daemon's, but the kernel can translate them. */
    struct live_clock clock;
};

/* `pid` is the kernel's word, or 0. Returns the clock to use: `shared`, or the process's own. */
struct live_clock *namespaces_learn(struct namespaces *namespaces,
                                    const struct ingest_namespaces *told, uint32_t pid,
                                    struct live_clock *shared);

/* For a process that the kernel gives no pid for. Each `turn` gives another, until they go round.
 */
uint32_t namespaces_stand_in_pid(const struct namespaces *namespaces, uint32_t proc, uint32_t turn);

/* `pid` is the one that was chosen. `owned_fd` has the thread for its owner, or is -1. */
uint32_t namespaces_translate_tid(const struct namespaces *namespaces, uint32_t pid, uint32_t tid,
                                  int owned_fd);
