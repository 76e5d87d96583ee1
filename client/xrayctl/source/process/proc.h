/* The files of one thread in /proc. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "xrayctl/base/text.h"

struct proc_path {
    char text[96];
};

struct proc_path proc_path(pid_t tid, const char *file);

/* `folder` is "fd" or "fdinfo". */
struct proc_path proc_descriptor_path(pid_t tid, const char *folder, int fd);

/* Replaces `text` with all of the file, and returns it. "" if it cannot be read. */
char *proc_read(struct buffer *text, const char *path);

struct thread_status {
    char name[16];
    char state; /* As ps has it, or 0 if the thread is gone. */
    pid_t pid;
    pid_t tracer;
    uid_t uid;
    unsigned seccomp;
    unsigned seccomp_filters; /* 0 before Linux 5.9. */
    uint64_t capabilities;
    bool is_privileged;       /* It has capabilities, or a second user or group, to give up. */
    uint64_t pending_signals; /* Those that it has not blocked. Signal 1 is bit 0. */
    uint64_t handled_signals;
    uint64_t sleeps;   /* How often it has given up the CPU, */
    uint64_t switches; /* and how often it has left it for any reason. */
};

struct thread_status thread_status_read(pid_t tid);

static inline bool thread_is_alive(const struct thread_status *status)
{
    return status->state && status->state != 'Z' && status->state != 'X';
}

/* Where a thread that is off the CPU has entered the kernel. */
struct thread_call {
    int64_t number; /* Of the system call. Negative if it is in none. */
    uint64_t arguments[6];
    uint64_t sp;
    uint64_t pc;
};

/* False if the thread runs. */
bool thread_call_read(pid_t tid, struct thread_call *call);

/* What one of its descriptors leads to. All zeroes if it is not open. */
struct stat thread_descriptor(pid_t tid, int fd);
int thread_descriptor_flags(pid_t tid, int fd);
/* Whether it leads to the same file as one of ours. */
bool thread_descriptor_is(pid_t tid, int fd, int our_fd);

/* The page faults of the children that its process has waited for. */
uint64_t thread_reaped_faults(pid_t tid);

/* Until it is this old, a process may still be about to call exec. */
enum { THREAD_STARTING_MS = 500 };

uint64_t thread_age_ms(pid_t tid);

/* By the scheduler's clock, which moves in ticks while the thread runs. 0 if it does not say. */
uint64_t thread_last_ran_ns(pid_t tid);
/* At least how long ago a sleeping thread last ran. 0 if the kernel does not say. */
uint64_t thread_asleep_ns(pid_t tid);
