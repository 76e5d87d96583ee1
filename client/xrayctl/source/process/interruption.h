/*
 * Keeps a ptrace stop from changing the system call that a thread is in.
 *
 * To the kernel, a stop is a signal with no handler. Most calls resume by themselves. The others:
 *
 * - Some fail with EINTR, as epoll_wait does. xrayctl restarts the call, and takes the time that it
 *   has waited off its timeout.
 * - Where xrayctl cannot shorten the timeout, as with a socket's, a restart would prolong the wait.
 *   Such a thread is stopped only in the moment after its wait began.
 * - A large transfer returns the bytes that it has moved so far. A thread that sleeps in one is not
 *   stopped. The kernel does not say which call a running thread is in, so transfer.h finishes
 *   those afterwards.
 */
#pragma once

#include "xrayctl/source/process/arch/machine.h"

/* Whether a thread that sleeps in `call` can be stopped now, and not notice. */
bool interruption_is_harmless(const struct target *target, pid_t tid,
                              const struct thread_status *status, const struct thread_call *call);

/*
 * Changes the registers of a thread that was stopped in a call, so that the call goes on unless a
 * signal handler runs first. `waited_ns` comes off its timeout.
 */
void interruption_undo(const struct target *target, const struct thread_status *status,
                       uint64_t waited_ns, struct registers *registers);

/* For when another call has been interrupted on that thread, and the kernel remembers only that. */
void interruption_forget_restart(struct registers *registers);

/* Does what the kernel would do, on its way out, to a call that is to go on. */
void interruption_rewind(struct registers *registers);
