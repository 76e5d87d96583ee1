/* The CPU quota of a process's control group, and how long it has kept the group from running. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct cpu_quota {
    int stat_fd;     /* -1 if it has none. */
    char group[256]; /* The nearest group that has a quota. */
    uint64_t throttled_ns;
};

struct cpu_quota cpu_quota_open(pid_t pid);
void cpu_quota_close(struct cpu_quota *quota);

/* The time that the kernel has added since the last call. It does so as it lets the group go on. */
uint64_t cpu_quota_read_ns(struct cpu_quota *quota);
