/* Finds the processes of a service in /proc, again and again as they come and go. */
#pragma once

#include <sys/types.h>

#include "proto/base/buffer.h"
#include "proto/base/id_map.h"
#include "proto/base/service.h"

/* Zero it, and set `service`. */
struct members {
    const struct service *service;
    struct buffer pids; /* Of the latest scan, by rising pid but with the service's own first. */
    struct id_map verdicts; /* By pid: what earlier scans have found. */
    unsigned scan_count;
};

/* Returns how many there are now. xrayd's own programs are none of them. */
size_t members_scan(struct members *members);
/* For a descendant that /proc no longer shows as one, since its parent has ended. */
void members_add(struct members *members, uint32_t pid);
void members_release(struct members *members);

static inline pid_t members_at(const struct members *members, size_t index)
{
    return ((const pid_t *)(const void *)members->pids.data)[index];
}

/* Fills `unit` with a running one whose name holds the service's, or with "". */
void members_suggest_unit(const struct service *service, char unit[UNIT_BYTES]);
