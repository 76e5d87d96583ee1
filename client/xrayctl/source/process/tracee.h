/*
 * One thread, stopped under ptrace, that will not know of it afterwards. The process's other
 * threads run on. Only for a job of helper.h: a thread that does not stop is let go when that ends.
 */
#pragma once

#include <sys/user.h>

#include "xrayctl/source/process/target.h"

struct tracee {
    struct target *target;
    pid_t tid;
    struct user_regs_struct registers; /* With which it is to go on. */
    int signal;                        /* One that it was about to take, and will. Or 0. */
};

/* The first stop is in the kernel's signal handling, however the thread came there. */
bool tracee_stop(struct tracee *tracee, struct target *target, pid_t tid);

/* Waits for the next stop, and gives its status as waitpid does. */
bool tracee_wait(struct tracee *tracee, int *status);

void tracee_release(struct tracee *tracee);
