/* A running process that xrayctl looks into, as /proc shows it. Nothing here disturbs it. */
#pragma once

#include <sys/types.h>

#include "xrayctl/base/text.h"

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* In its file. */
    uint64_t inode;
    bool is_code;
    bool is_shared;
    const char *path; /* "" if it has none. */
};

struct target {
    pid_t pid;
    pid_t tid; /* A thread that was alive, which the first need not be. */
    int memory_fd;
    char name[16];
    uint64_t headers;         /* The executable's program headers, as the kernel told it. */
    uint64_t command;         /* The path that it was started by. */
    uint64_t loader;          /* Where the kernel put the dynamic loader, or 0. */
    struct mapping *mappings; /* In order, as they were when it was opened. */
    size_t mapping_count;
    struct buffer maps;
    char error[1024]; /* After a failure: its cause, and what to do. */
};

/* Needs the right to ptrace it. A target that did not open holds only its name and `error`. */
bool target_open(struct target *target, pid_t pid);
void target_close(struct target *target);
/* Brings `mappings` up to date. */
bool target_read_mappings(struct target *target);

/* Sets `error`, and returns false. */
__attribute__((format(printf, 2, 3))) bool target_fail(struct target *target, const char *format,
                                                       ...);
/* The same, for ptrace's EPERM on that thread: says what would permit it. */
bool target_fail_forbidden(struct target *target, pid_t tid);

/* Both fail once the process has ended or called exec. */
bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size);
bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size);

/* NULL if nothing is mapped there. */
const struct mapping *target_mapping(const struct target *target, uint64_t address);
bool target_has_code_at(const struct target *target, uint64_t address);
bool mapping_is_libc(const struct mapping *mapping);
/* Opens the very file that is mapped, even in a container. -1 if it is out of reach. */
int target_open_file(const struct target *target, const struct mapping *mapping);

/* A copy of a thread's descriptor. -1 with errno if that is forbidden, or else with EBADF. */
int target_copy_descriptor(const struct target *target, pid_t tid, int remote_fd);

/* Keeps other xrayctls from changing the process, until the job of helper.h has ended. */
bool target_lock(const struct target *target, bool waits);

/* Appends the pid_t of each thread, and returns how many there are. */
size_t target_threads(const struct target *target, struct buffer *tids);
