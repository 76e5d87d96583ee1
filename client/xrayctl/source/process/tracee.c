#include "xrayctl/source/process/tracee.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "proto/base/timebase.h"
#include "subscriber/clock.h"
#include "xrayctl/source/process/waits.h"

enum { PATIENCE_MS = 5000, USER_CODE_64 = 0x33 };

bool tracee_wait(struct tracee *tracee, int *status)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* With xrayctl's SA_NOCLDSTOP, no stop would be signalled. */
    signal(SIGCHLD, SIG_DFL);
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    pid_t found = 0;
    while ((found = waitpid(tracee->tid, status, __WALL | WNOHANG)) == 0) {
        if (clock_left_ms(deadline_ms) == 0)
            return target_fail(tracee->target,
                               "thread %d does not stop. It may be frozen, or waiting for a device",
                               tracee->tid);
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 100000000});
    }
    return (found > 0 && WIFSTOPPED(*status)) ||
           target_fail(tracee->target, "thread %d has ended", tracee->tid);
}

bool tracee_stop(struct tracee *tracee, struct target *target, pid_t tid)
{
    *tracee = (struct tracee){.target = target, .tid = tid};
    struct thread_status before = thread_status_read(tid);
    uint64_t asleep_ns = before.state == 'S' ? thread_asleep_ns(tid) : 0;
    uint64_t measured_ms = clock_now_ms() + 1;
    if (before.pid != target->pid || ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD) != 0) {
        struct thread_status now = thread_status_read(tid);
        return now.pid == target->pid && thread_is_alive(&now)
                   ? target_fail_forbidden(target, tid)
                   : target_fail(target, "thread %d has ended", tid);
    }
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    int status = 0;
    if (!tracee_wait(tracee, &status))
        return false;

    bool is_event = status >> 16 == PTRACE_EVENT_STOP;
    tracee->signal = is_event ? 0 : WSTOPSIG(status);
    if (ptrace(PTRACE_GETREGS, tid, 0, &tracee->registers) != 0)
        return target_fail(target, "thread %d has ended", tid);
    /* After SIGSTOP, an EINTR is what the program would have seen anyway. */
    if ((is_event && WSTOPSIG(status) != SIGTRAP) || tracee->registers.cs != USER_CODE_64)
        return true;

    /* If it has slept since, other than for this stop, it may be in another call by now. */
    bool is_same_wait = thread_status_read(tid).sleeps == before.sleeps + 1;
    if (asleep_ns > 0 && clock_now_ms() > measured_ms)
        asleep_ns += (clock_now_ms() - measured_ms) * NS_PER_MS;
    wait_resume(target, &before, is_same_wait ? asleep_ns : 0, &tracee->registers);
    ptrace(PTRACE_SETREGS, tid, 0, &tracee->registers);
    return true;
}

void tracee_release(struct tracee *tracee)
{
    ptrace(PTRACE_DETACH, tracee->tid, 0, tracee->signal);
}
