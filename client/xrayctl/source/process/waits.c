#include "xrayctl/source/process/waits.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "proto/base/timebase.h"

/* The kernel's own results, which only a tracer sees. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

static mode_t descriptor_type(pid_t tid, uint64_t fd)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%d", (int)fd);
    struct stat file;
    return stat(proc_path(tid, name).text, &file) == 0 ? file.st_mode & S_IFMT : 0;
}

/* The C library's wrappers make no more use of the arguments. Other code may count on them. */
static bool may_change_arguments(const struct target *target, uint64_t pc)
{
    return mapping_is_libc(target_mapping(target, pc));
}

static enum stop_effect timeout_effect(const struct target *target, const struct thread_call *call,
                                       bool has_timeout)
{
    return has_timeout && !may_change_arguments(target, call->pc) ? STOP_MAY_PROLONG
                                                                  : STOP_GOES_UNNOTICED;
}

enum stop_effect wait_stop_effect(const struct target *target, pid_t tid,
                                  const struct thread_status *status,
                                  const struct thread_call *call)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return timeout_effect(target, call, (int)arguments[3] > 0);
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return timeout_effect(target, call, arguments[3] != 0);
    case SYS_rt_sigtimedwait:
        return timeout_effect(target, call, arguments[2] != 0);
    case SYS_write:
        return arguments[2] <= PIPE_BUF && descriptor_type(tid, arguments[0]) == S_IFIFO
                   ? STOP_GOES_UNNOTICED
                   : STOP_MAY_CUT_SHORT;
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_recvmmsg:
    case SYS_io_getevents:
        return STOP_MAY_CUT_SHORT;
    case SYS_io_uring_enter: /* Having submitted, it returns their count and waits no more. */
        return (uint32_t)arguments[1] > 0 ? STOP_MAY_CUT_SHORT : STOP_MAY_PROLONG;
    case SYS_recvfrom:
        return arguments[3] & MSG_WAITALL ? STOP_MAY_CUT_SHORT : STOP_MAY_PROLONG;
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL ? STOP_MAY_CUT_SHORT : STOP_MAY_PROLONG;
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
        return descriptor_type(tid, arguments[0]) == S_IFSOCK ? STOP_MAY_PROLONG
                                                              : STOP_GOES_UNNOTICED;
    default:
        return status->seccomp ? STOP_MAY_PROLONG : STOP_GOES_UNNOTICED;
    }
}

/* The program's own timespec stays as it is. The far end of the red zone is safe from signals. */
static void shorten_timespec(const struct target *target, uint64_t sp, uint64_t waited_ns,
                             unsigned long long *pointer)
{
    struct timespec time;
    if (!*pointer || !target_read(target, *pointer, &time, sizeof time) || time.tv_sec > INT_MAX)
        return;
    uint64_t ns = (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
    ns = ns > waited_ns ? ns - waited_ns : 0;
    time = (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
    if (target_write(target, sp - RED_ZONE_BYTES, &time, sizeof time))
        *pointer = sp - RED_ZONE_BYTES;
}

static void shorten_ms(uint64_t waited_ns, unsigned long long *timeout_ms)
{
    uint64_t waited_ms = waited_ns / NS_PER_MS;
    if ((int)*timeout_ms > 0)
        *timeout_ms = (uint32_t)*timeout_ms > waited_ms ? (uint32_t)*timeout_ms - waited_ms : 0;
}

static void shorten(const struct target *target, uint64_t waited_ns,
                    struct user_regs_struct *registers)
{
    uint64_t call = registers->orig_rax;
    bool is_sleep = call == SYS_clock_nanosleep && !(registers->rsi & TIMER_ABSTIME) &&
                    (uint32_t)registers->rdi <= CLOCK_MONOTONIC;
    if (call == SYS_epoll_wait || call == SYS_epoll_pwait)
        shorten_ms(waited_ns, &registers->r10);
    else if (call == SYS_poll)
        shorten_ms(waited_ns, &registers->rdx);
    else if (call == SYS_epoll_pwait2 || call == SYS_semtimedop)
        shorten_timespec(target, registers->rsp, waited_ns, &registers->r10);
    else if (is_sleep && registers->r10)
        registers->rdx = registers->r10; /* The kernel has written there what is left. */
    else if (is_sleep || call == SYS_rt_sigtimedwait)
        shorten_timespec(target, registers->rsp, waited_ns, &registers->rdx);
}

void wait_resume(const struct target *target, const struct thread_status *status,
                 uint64_t waited_ns, struct user_regs_struct *registers)
{
    int64_t call = (int64_t)registers->orig_rax;
    int64_t error = -(int64_t)registers->rax;
    /* A close that was interrupted has closed. */
    bool has_failed = error == EINTR && call != SYS_close;
    /* The kernel would resume it through restart_syscall, for which a filter may kill. */
    bool is_at_risk =
        error == ERESTART_RESTARTBLOCK && call != SYS_restart_syscall && status->seccomp;
    if (call < 0 || !(has_failed || is_at_risk))
        return;
    registers->rax = (uint64_t)-ERESTARTNOHAND;
    if (waited_ns > 0 && may_change_arguments(target, registers->rip))
        shorten(target, waited_ns, registers);
}

void wait_forget_restart(struct user_regs_struct *registers)
{
    if ((int64_t)registers->orig_rax >= 0 && -(int64_t)registers->rax == ERESTART_RESTARTBLOCK)
        registers->rax =
            (uint64_t)(registers->orig_rax == SYS_restart_syscall ? -EINTR : -ERESTARTNOHAND);
}

void wait_rewind(struct user_regs_struct *registers)
{
    int64_t error = -(int64_t)registers->rax;
    bool starts_over = error >= ERESTARTSYS && error <= ERESTARTNOHAND;
    if ((int64_t)registers->orig_rax >= 0 && (starts_over || error == ERESTART_RESTARTBLOCK)) {
        registers->rax = starts_over ? registers->orig_rax : SYS_restart_syscall;
        registers->rip -= SYSCALL_INSTRUCTION_BYTES;
    }
    registers->orig_rax = (uint64_t)-1;
}
