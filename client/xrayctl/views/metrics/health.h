/*
 * The daemon's own counters, asked for at each scrape. Its totals carry on from where they were
 * when it restarts.
 */
#pragma once

#include "subscriber/connection.h"

enum { HEALTH_COUNTERS_MAX = 64 };

struct health_counter {
    char name[64];
    uint64_t latest;  /* As the daemon gave it. */
    uint64_t carried; /* From daemons before it. */
};

struct health {
    struct connection connection; /* Open while an answer is awaited. */
    bool up;
    uint32_t pid;
    uint64_t uptime_ms;
    uint64_t restarts;
    struct health_counter counters[HEALTH_COUNTERS_MAX];
    size_t count;
};

#define HEALTH_START ((struct health){.connection = CONNECTION_CLOSED})

/* Waits two seconds at most. `dir` is as for connection_open(). */
void health_refresh(struct health *health, const char *dir);
void health_write(const struct health *health, struct buffer *out);
void health_release(struct health *health);
