/* Reads a process's lineage from /proc. Neither file takes a lock that the process could hold. */
#pragma once

#include "proto/base/service.h"

/* 0 if it has none, has gone, or is hidden. */
uint32_t lineage_read_parent(uint32_t pid);

/* Replaces `cgroups`, and returns true, if they can be read. */
bool lineage_read_cgroups(uint32_t pid, struct lineage *lineage);
/* The same from the text of /proc/PID/cgroup, which it cuts up. */
void lineage_parse_cgroups(char *text, struct lineage *lineage);
