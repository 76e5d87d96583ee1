/* What a sleeping thread waits for: its system call, and the file, peer, lock or child in that. */
#pragma once

#include "xrayctl/source/process/frames.h"
#include "xrayctl/source/process/proc.h"
#include "xrayctl/source/process/target.h"
#include "xrayctl/source/witness/sockets.h"

struct wait_cause {
    char syscall[24]; /* Or "(page fault)" or "(stopped)". */
    /* Terminated strings, end to end. A wait for any of several has the likeliest first. */
    struct buffer on;
    uint64_t lock;     /* In place of those, the address of a futex. */
    bool may_be_mutex; /* Even if it has no holder just now. */
    bool is_shared;    /* Between processes. */
    pid_t holder; /* If that is a mutex: who holds it, by the tid that the process knows. Or 0. */
};

/*
 * `state` is the thread's, as ps has it. The thread may wake meanwhile, and its descriptors come to
 * mean something else, so the caller checks afterwards that it has not run.
 */
struct wait_cause wait_cause_read(const struct target *target, pid_t tid, char state,
                                  const struct thread_call *call, struct sockets *sockets);

/* Who holds now what may be a mutex. Or 0. */
pid_t wait_cause_read_holder(const struct target *target, uint64_t lock);

/* Appends the name of the variable at `address`, or else the address. `namer` may be NULL. */
void wait_cause_name_lock(struct frame_namer *namer, uint64_t address, struct buffer *out);

/* The tid that a thread has in its own pid namespace. */
pid_t thread_inner_tid(pid_t tid);
