/* Notices when a process leaves its work to its children, which a view of it alone would miss. */
#pragma once

#include "xrayctl/source/process/members.h"

struct busy_children {
    struct service family;
    struct members members;
    uint64_t cpu_ns;        /* Of its living descendants. */
    uint64_t reaped_faults; /* Of those that it has waited for. Every process has some. */
};

void busy_children_open(struct busy_children *children, pid_t pid);
/* Whether its descendants have done any work to speak of since the last call. */
bool busy_children_look(struct busy_children *children);
/* Takes a zeroed struct too. */
void busy_children_close(struct busy_children *children);
