#include "xrayctl/source/process/busy_children.h"

#include <stdlib.h>
#include <time.h>

#include "proto/base/timebase.h"
#include "xrayctl/source/process/proc.h"

/* More than helpers use that only wake now and then. */
enum { BUSY_NS = 2 * 1000 * 1000 };

static uint64_t cpu_time_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return 0;
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

bool busy_children_look(struct busy_children *children)
{
    pid_t parent = (pid_t)children->family.pid;
    uint64_t cpu_ns = 0, faults = thread_reaped_faults(parent);
    for (size_t i = 0, count = members_scan(&children->members); i < count; i++)
        if (members_at(&children->members, i) != parent)
            cpu_ns += cpu_time_ns(members_at(&children->members, i));
    bool is_busy = cpu_ns >= children->cpu_ns + BUSY_NS || faults > children->reaped_faults;
    children->cpu_ns = cpu_ns;
    children->reaped_faults = faults;
    return is_busy;
}

void busy_children_open(struct busy_children *children, pid_t pid)
{
    *children = (struct busy_children){.family = {.pid = (uint32_t)pid, .has_children = true},
                                       .members.service = &children->family};
    busy_children_look(children);
}

void busy_children_close(struct busy_children *children)
{
    members_release(&children->members);
}
