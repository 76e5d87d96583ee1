#include "xrayctl/source/process/interruption.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "proto/base/timebase.h"

/* The kernel's own results, which only a tracer sees. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

/* A wait that is younger may start over: the kernel rounds a socket's timeout by as much. */
enum { JUST_BEGUN_NS = 4 * 1000 * 1000 };

enum effect { UNNOTICED, PROLONGED, ALTERED };

/* The argument that holds a call's relative timeout. */
struct timeout {
    int index;  /* -1 if the call has none, or waits for ever. */
    bool is_ms; /* Else it points to a timespec. */
};

static struct timeout timeout_of(const struct thread_call *call)
{
    const uint64_t *arguments = call->arguments;
    struct timeout timeout = {.index = -1};
    switch (call->number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (struct timeout){(int)arguments[3] > 0 ? 3 : -1, true};
    case SYS_poll:
        return (struct timeout){(int)arguments[2] > 0 ? 2 : -1, true};
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        timeout.index = 3;
        break;
    case SYS_futex:
        timeout.index = ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ? 3 : -1;
        break;
    case SYS_rt_sigtimedwait:
        timeout.index = 2;
        break;
    case SYS_clock_nanosleep:
        timeout.index = arguments[1] & TIMER_ABSTIME ? -1 : 2;
        break;
    case SYS_nanosleep:
        timeout.index = 0;
        break;
    default:
        break;
    }
    return timeout.index >= 0 && arguments[timeout.index] ? timeout : (struct timeout){.index = -1};
}

/* The C library's wrappers make no more use of the arguments. Other code may count on them. */
static bool may_shorten(const struct target *target, const struct thread_call *call)
{
    bool counts_cpu_time = call->number == SYS_clock_nanosleep &&
                           (clockid_t)call->arguments[0] != CLOCK_BOOTTIME &&
                           (uint32_t)call->arguments[0] > CLOCK_MONOTONIC;
    return !counts_cpu_time && mapping_is_libc(target_mapping(target, call->pc));
}

static enum effect timeout_effect(const struct target *target, pid_t tid,
                                  const struct thread_call *call)
{
    return timeout_of(call).index < 0 || (may_shorten(target, call) && thread_asleep_ns(tid) > 0)
               ? UNNOTICED
               : PROLONGED;
}

/* Asks a copy of the descriptor. A socket that cannot be asked is taken to have a timeout. */
static enum effect descriptor_effect(const struct target *target, pid_t tid,
                                     const struct thread_call *call)
{
    int remote_fd = (int)call->arguments[0];
    mode_t type = thread_descriptor(tid, remote_fd).st_mode & S_IFMT;
    int fd =
        type == S_IFSOCK || type == S_IFCHR ? target_copy_descriptor(target, tid, remote_fd) : -1;
    bool is_connect = call->number == SYS_connect;
    struct timeval limit = {.tv_sec = type == S_IFSOCK};
    int least_bytes = 1;
    struct termios terminal;
    if (type == S_IFSOCK) {
        getsockopt(fd, SOL_SOCKET, is_connect ? SO_SNDTIMEO : SO_RCVTIMEO, &limit,
                   &(socklen_t){sizeof limit});
        getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &least_bytes, &(socklen_t){sizeof least_bytes});
    } else if (tcgetattr(fd, &terminal) == 0 && !(terminal.c_lflag & ICANON)) {
        limit.tv_usec = terminal.c_cc[VTIME];
        least_bytes = terminal.c_cc[VMIN];
    }
    if (fd >= 0)
        close(fd);
    bool has_timeout = limit.tv_sec > 0 || limit.tv_usec > 0;
    /* A connect that was restarted times out with EALREADY, in place of EINPROGRESS. */
    if (least_bytes > 1 || (has_timeout && is_connect))
        return ALTERED;
    return has_timeout ? PROLONGED : UNNOTICED;
}

static enum effect effect_of(const struct target *target, pid_t tid,
                             const struct thread_status *status, const struct thread_call *call)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
    case SYS_rt_sigtimedwait:
        return timeout_effect(target, tid, call);
    case SYS_poll:
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return status->seccomp ? timeout_effect(target, tid, call) : UNNOTICED;
    case SYS_recvfrom:
    case SYS_recvmsg:
        if (arguments[call->number == SYS_recvmsg ? 2 : 3] & MSG_WAITALL)
            return ALTERED;
        __attribute__((fallthrough));
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
        return descriptor_effect(target, tid, call);
    case SYS_write: /* A pipe takes so little whole or not at all. */
        return arguments[2] <= PIPE_BUF &&
                       S_ISFIFO(thread_descriptor(tid, (int)arguments[0]).st_mode)
                   ? UNNOTICED
                   : ALTERED;
    case SYS_io_uring_enter: /* Having submitted, it would return their count and wait no more. */
        if ((uint32_t)arguments[1] > 0)
            return ALTERED;
        return arguments[3] & IORING_ENTER_EXT_ARG ? PROLONGED : UNNOTICED;
    /* These have no timeout, or an absolute one, or write back what is left of it. */
    case -1:
    case SYS_restart_syscall:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_open:
    case SYS_openat:
    case SYS_semop:
    case SYS_msgrcv:
    case SYS_msgsnd:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
    case SYS_futex_waitv:
        return UNNOTICED;
    default:
        return ALTERED;
    }
}

bool interruption_is_harmless(const struct target *target, pid_t tid,
                              const struct thread_status *status, const struct thread_call *call)
{
    enum effect effect = effect_of(target, tid, status, call);
    uint64_t asleep_ns = effect == PROLONGED ? thread_asleep_ns(tid) : 0;
    return effect == UNNOTICED || (asleep_ns > 0 && asleep_ns < JUST_BEGUN_NS);
}

/* The program's own timespec stays as it is. The far end of the red zone is safe from signals. */
static void shorten_timespec(const struct target *target, uint64_t sp, uint64_t waited_ns,
                             uint64_t *pointer)
{
    struct timespec time;
    if (!target_read(target, *pointer, &time, sizeof time) || time.tv_sec > INT_MAX)
        return;
    uint64_t ns = (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
    ns = ns > waited_ns ? ns - waited_ns : 0;
    time = (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
    if (target_write(target, sp - RED_ZONE_BYTES, &time, sizeof time))
        *pointer = sp - RED_ZONE_BYTES;
}

static void shorten(const struct target *target, uint64_t waited_ns, struct thread_call *call)
{
    struct timeout timeout = timeout_of(call);
    if (timeout.index < 0)
        return;
    uint64_t *value = &call->arguments[timeout.index];
    uint64_t waited_ms = waited_ns / NS_PER_MS;
    bool is_sleep = call->number == SYS_nanosleep || call->number == SYS_clock_nanosleep;
    if (timeout.is_ms)
        *value = (uint32_t)*value > waited_ms ? (uint32_t)*value - waited_ms : 0;
    else if (is_sleep && value[1])
        *value = value[1]; /* The kernel has written there what is left. */
    else
        shorten_timespec(target, call->sp, waited_ns, value);
}

void interruption_undo(const struct target *target, const struct thread_status *status,
                       uint64_t waited_ns, struct registers *registers)
{
    struct thread_call call = registers_call(registers);
    int64_t error = -registers_result(registers);
    /* A close that was interrupted has closed. */
    bool has_failed = error == EINTR && call.number != SYS_close;
    /* The kernel would resume it through restart_syscall, for which a filter may kill. */
    bool is_at_risk =
        error == ERESTART_RESTARTBLOCK && call.number != SYS_restart_syscall && status->seccomp;
    if (call.number < 0 || !(has_failed || is_at_risk))
        return;
    registers_set_result(registers, -ERESTARTNOHAND);
    if (waited_ns > 0 && may_shorten(target, &call))
        shorten(target, waited_ns, &call);
    registers_set_arguments(registers, call.arguments);
}

void interruption_forget_restart(struct registers *registers)
{
    int64_t number = registers_call(registers).number;
    if (number >= 0 && -registers_result(registers) == ERESTART_RESTARTBLOCK)
        registers_set_result(registers, number == SYS_restart_syscall ? -EINTR : -ERESTARTNOHAND);
}

void interruption_rewind(struct registers *registers)
{
    int64_t number = registers_call(registers).number;
    int64_t error = -registers_result(registers);
    if (number >= 0 && error >= ERESTARTSYS && error <= ERESTARTNOHAND)
        registers_rewind(registers, number);
    else if (number >= 0 && error == ERESTART_RESTARTBLOCK)
        registers_rewind(registers, SYS_restart_syscall);
}
