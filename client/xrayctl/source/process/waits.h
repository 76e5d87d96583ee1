/*
 * What a ptrace stop does to the system call that a thread is waiting in, and how to undo it.
 * The kernel resumes most calls by itself. Others fail with EINTR, though no signal has come.
 */
#pragma once

#include <sys/user.h>

#include "xrayctl/source/process/proc.h"
#include "xrayctl/source/process/target.h"

/* Below the stack pointer, and still the function's own. */
enum { RED_ZONE_BYTES = 128 };
enum { SYSCALL_INSTRUCTION_BYTES = 2 };

enum stop_effect {
    STOP_GOES_UNNOTICED,
    STOP_MAY_PROLONG,   /* If the call has a timeout, that may start over. */
    STOP_MAY_CUT_SHORT, /* The call would return with a part of its bytes. */
};

enum stop_effect wait_stop_effect(const struct target *target, pid_t tid,
                                  const struct thread_status *status,
                                  const struct thread_call *call);

/*
 * Changes the registers of a thread that was stopped in a call, so that the call goes on unless a
 * signal handler runs first. `waited_ns` comes off its timeout.
 */
void wait_resume(const struct target *target, const struct thread_status *status,
                 uint64_t waited_ns, struct user_regs_struct *registers);

/* For when another call has been interrupted on that thread, and the kernel remembers only that. */
void wait_forget_restart(struct user_regs_struct *registers);

/* Does what the kernel would do on the way out, to a call that is to go on. */
void wait_rewind(struct user_regs_struct *registers);
