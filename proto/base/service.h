/*
 * A *service* is the processes that a view is about: one process, with or without its descendants,
 * a systemd unit, or a control group. The kernel says which those are, through /proc. The daemon
 * and xrayctl both use this rule, the one to choose processes and the other to attach to them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ANCESTORS_MAX = 32, UNIT_BYTES = 256, CGROUPS_BYTES = 1024 };

/* Where a process stands among the others. All is zero that is not known. */
struct lineage {
    uint32_t ancestors[ANCESTORS_MAX]; /* Its parent first. */
    /*
     * The paths of its control groups, as terminated strings end to end, and then an empty one.
     * Version 1 gives it several. The first is the one that systemd goes by.
     */
    char cgroups[CGROUPS_BYTES];
};

/* A zeroed struct is every process. */
struct service {
    uint32_t pid;
    bool has_children;
    uint32_t uid;          /* With `unit`: this user's own units count as well as the system's. */
    char unit[UNIT_BYTES]; /* A name such as "nginx.service", or a glob. */
    char cgroup[CGROUPS_BYTES]; /* A path such as "/system.slice". Groups inside it count too. */
};

static inline bool service_goes_by_cgroup(const struct service *service)
{
    return service->unit[0] || service->cgroup[0];
}

bool service_has(const struct service *service, uint32_t pid, const struct lineage *lineage);
bool service_equal(const struct service *a, const struct service *b);

/* The unit that a process with this control group belongs to, as service_has() sees it. Or "". */
void service_find_unit(const char *cgroup, uint32_t uid, char unit[UNIT_BYTES]);
