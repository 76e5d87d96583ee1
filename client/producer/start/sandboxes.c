#include "producer/start/sandboxes.h"

#include <linux/seccomp.h>

#include "producer/record/copier.h"
#include "producer/record/threads.h"
#include "producer/send/sender.h"
#include "producer/start/process.h"
#include "proto/base/numbers.h"
#include "proto/base/seccomp_filter.h"

/* These are the lists of docs/producer.md. */
static const uint16_t THREADS_CALLS[] = {SYS_futex, SYS_clock_gettime, SYS_gettid, SYS_getpid,
                                         SYS_rt_sigprocmask};
static const uint16_t FORKS_CALLS[] = {SYS_tgkill, SYS_munmap};
static const uint16_t SENDERS_CALLS[] = {
    SYS_tgkill, SYS_read,     SYS_poll,    SYS_restart_syscall, SYS_sendmsg,   SYS_close, SYS_mmap,
    SYS_munmap, SYS_mprotect, SYS_madvise, SYS_memfd_create,    SYS_ftruncate, SYS_fcntl, SYS_exit};

static long call_make(long number, const long arguments[6])
{
    return machine_system_call(number, arguments[0], arguments[1], arguments[2], arguments[3],
                               arguments[4], arguments[5]);
}

static long namespace_enter(long number, const long arguments[6])
{
    long result = call_make(number, arguments);
    if (result != -EINVAL && result != -EUSERS)
        return result;
    bool was_recording = atomic_load(&tracing.arena) != NULL;
    struct guard_answer answer = guard_ask(&sender.guard, GUARD_WISH_ALONE);
    if (!answer.is_ending || !sender_await_end())
        return result;
    result = call_make(number, arguments);
    if (answer.may_start_sender && sender.settings.address_count > 0)
        process_start_sender(was_recording);
    return result;
}

/* The filter's worst answer to any of the calls. NULL stands for seccomp's strict mode. */
static enum seccomp_verdict filter_judge(const struct sock_fprog *filter, const uint16_t *calls,
                                         size_t count)
{
    enum seccomp_verdict worst = filter ? CALL_ALLOWED : CALL_FATAL;
    for (size_t i = 0; filter && i < count; i++) {
        struct seccomp_question call = {.arch = MACHINE_AUDIT, .number = calls[i]};
        enum seccomp_verdict verdict = seccomp_filter_judge(filter->filter, filter->len, &call);
        /* The sender copes with a refusal to make code writable, or to give it a ring file. */
        if (verdict == CALL_REFUSED &&
            (calls[i] == SYS_mprotect || calls[i] == SYS_mmap || calls[i] == SYS_memfd_create))
            continue;
        worst = MAX(verdict, worst);
    }
    return worst;
}

static bool memory_is_readable(const void *bytes, size_t size_bytes)
{
    for (uintptr_t page = page_floor((uintptr_t)bytes); page < (uintptr_t)bytes + size_bytes;
         page += PAGE_BYTES) {
        if (!kernel_is_readable(page))
            return false;
    }
    return true;
}

static long filter_add(long number, const long arguments[6])
{
    bool is_prctl = number == SYS_prctl;
    bool is_strict = is_prctl
                         ? arguments[1] == SECCOMP_MODE_STRICT
                         : (int)arguments[0] == SECCOMP_SET_MODE_STRICT && (int)arguments[1] == 0;
    bool is_filter = is_prctl ? arguments[1] == SECCOMP_MODE_FILTER
                              : (int)arguments[0] == SECCOMP_SET_MODE_FILTER;
    const struct sock_fprog *filter = is_filter ? (const struct sock_fprog *)arguments[2] : NULL;
    /* Programs make calls that must fail, to see what the kernel supports. */
    if (!is_strict && !(filter && memory_is_readable(filter, sizeof *filter) &&
                        memory_is_readable(filter->filter, filter->len * sizeof *filter->filter)))
        return call_make(number, arguments);

    bool is_for_all = !is_prctl && arguments[1] & SECCOMP_FILTER_FLAG_TSYNC;
    copier_note_filter(filter_judge(filter, &(uint16_t){SYS_process_vm_readv}, 1) != CALL_FATAL);
    if (filter_judge(filter, THREADS_CALLS, COUNT_OF(THREADS_CALLS)) != CALL_ALLOWED ||
        (is_for_all &&
         filter_judge(filter, SENDERS_CALLS, COUNT_OF(SENDERS_CALLS)) != CALL_ALLOWED)) {
        guard_ask(&sender.guard, GUARD_WISH_END);
        sender_await_end();
        return call_make(number, arguments);
    }
    /* The sender must not be between its look for a new filter and a call that this one forbids. */
    if (is_for_all)
        guard_ask(&sender.guard, GUARD_WISH_PAUSE);
    long result = call_make(number, arguments);
    guard_resume(&sender.guard);
    if (result >= 0 && filter_judge(filter, FORKS_CALLS, COUNT_OF(FORKS_CALLS)) != CALL_ALLOWED)
        atomic_store(&wakeup.may_not_signal, true);
    return result;
}

static long counter_set(const long arguments[6])
{
    if ((unsigned)arguments[1] == PR_TSC_SIGSEGV) {
        guard_ask(&sender.guard, GUARD_WISH_END);
        sender_await_end();
    }
    return call_make(SYS_prctl, arguments);
}

long sandbox_call(long number, const long arguments[6])
{
    if (thread_is_stranger())
        return call_make(number, arguments);
    if (number == SYS_prctl && (int)arguments[0] == PR_SET_TSC)
        return counter_set(arguments);
    return number == SYS_unshare || number == SYS_setns ? namespace_enter(number, arguments)
                                                        : filter_add(number, arguments);
}
