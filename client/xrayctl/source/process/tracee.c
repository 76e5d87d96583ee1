#include "xrayctl/source/process/tracee.h"

#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/timebase.h"
#include "subscriber/clock.h"
#include "xrayctl/source/process/interruption.h"
#include "xrayctl/source/process/transfer.h"

enum { TURN_WAIT_MS = 200, TURN_POLL_US = 250 };

/*
 * A thread that is ready to run may have just been woken by a timeout, and still be in its call,
 * where a stop would make the wait start over. Once it has had the CPU, any wait of its is new.
 */
bool tracee_may_stop(const struct target *target, pid_t tid)
{
    uint64_t before_ns = thread_last_ran_ns(tid), deadline_ms = clock_now_ms() + TURN_WAIT_MS;
    struct thread_status status;
    while ((status = thread_status_read(tid)).state == 'R') {
        uint64_t ran_ns = thread_last_ran_ns(tid);
        if (ran_ns != 0 ? ran_ns != before_ns : thread_last_ran_ns(gettid()) == 0)
            return true;
        if (clock_left_ms(deadline_ms) == 0)
            return false;
        usleep(TURN_POLL_US);
    }
    struct thread_call call;
    if (status.state != 'S')
        return status.state != 'D';
    return thread_call_read(tid, &call) && interruption_is_harmless(target, tid, &status, &call);
}

static int stop_await(struct tracee *tracee, uint64_t deadline_ms)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    /* With xrayctl's SA_NOCLDSTOP, no stop would be signalled. */
    signal(SIGCHLD, SIG_DFL);
    int status = 0;
    pid_t found = 0;
    while ((found = waitpid(tracee->tid, &status, __WALL | WNOHANG)) == 0 &&
           clock_left_ms(deadline_ms) > 0)
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = 100 * NS_PER_MS});
    if (found > 0 && WIFSTOPPED(status))
        return status >> 8;
    tracee->is_lost = true;
    return target_fail(tracee->target, "thread %d %s", tracee->tid,
                       found == 0 ? "does not stop. It may be frozen, or waiting for a device"
                                  : "has ended");
}

int tracee_step(struct tracee *tracee, enum __ptrace_request request, int signal,
                uint64_t deadline_ms)
{
    tracee->is_lost = tracee->is_lost || ptrace(request, tracee->tid, 0, signal) != 0;
    return tracee->is_lost ? 0 : stop_await(tracee, deadline_ms);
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
    int stop = stop_await(tracee, clock_now_ms() + TRACEE_PATIENCE_MS);
    if (!stop)
        return false;
    tracee->signal = stop < NSIG ? stop : 0;
    if (!registers_read(tid, &tracee->registers))
        return target_fail(target, "thread %d has ended", tid);
    /* After SIGSTOP, an EINTR or a short count is what the program would have seen anyway. */
    if (stop_is_of_group(stop) || !registers_are_native(&tracee->registers))
        return true;

    /* If it has slept since, other than for this stop, it may be in another call by now. */
    bool is_same_wait = thread_status_read(tid).sleeps == before.sleeps + 1;
    if (asleep_ns > 0 && clock_now_ms() > measured_ms)
        asleep_ns += (clock_now_ms() - measured_ms) * NS_PER_MS;
    interruption_undo(target, &before, is_same_wait ? asleep_ns : 0, &tracee->registers);
    registers_write(tid, &tracee->registers);
    tracee->may_be_cut_short = true;
    return true;
}

void tracee_release(struct tracee *tracee)
{
    transfer_finish(tracee);
    if (!tracee->is_lost)
        ptrace(PTRACE_DETACH, tracee->tid, 0, tracee->signal);
}
