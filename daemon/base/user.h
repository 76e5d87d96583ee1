/* What all the peers of one uid use together: memory, connections, worker threads and time. */
#pragma once

#include "daemon/base/daemon_state.h"

/* CPU time that was used beyond what is free, and has not been paid off yet: see throttle.h. */
struct debt {
    uint64_t owed_ns;
    uint64_t at_ms;
};

/* It lasts while it has references. */
struct user {
    struct daemon_state *daemon;
    uint32_t uid;
    size_t references;
    uint32_t peer_counts[PEER_ROLE_COUNT];
    size_t descriptor_count; /* Beside those of its connections. */
    uint64_t served_ns;      /* See peer_charge_time(). */
    uint64_t peer_served_ns; /* The most that one of its peers had had when it was served. */
    struct quota quota;
    struct id_map tables; /* The symbol tables that it pays for. */
    struct list waiting_tasks;
    unsigned running_tasks;
    struct debt debt;
};

/* Finds or makes the user, and takes a reference. */
struct user *user_retain(struct daemon_state *daemon, uint32_t uid);
void user_release(struct user *user);

/* Whether the user may have that many more. */
bool user_has_descriptors(const struct user *user, size_t more);

/*
 * NULL, unless the user or the whole daemon uses more than 1/`share` of the memory that it may.
 * Then the name of that setting.
 */
const char *user_memory_excess(const struct user *user, unsigned share);
