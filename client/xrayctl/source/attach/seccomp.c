#include "xrayctl/source/attach/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/seccomp_filter.h"
#include "xrayctl/source/process/tracee.h"

struct call {
    const char *name;
    enum seccomp_verdict borne; /* The worst that it can do without. */
    bool is_for_privileged;
    struct seccomp_question question;
};

#define QUESTION(name, ...) .question = {MACHINE_AUDIT, SYS_##name, __VA_ARGS__}
#define NEEDED(name, ...)                                                                          \
    {                                                                                              \
#name, CALL_ALLOWED, QUESTION(name, __VA_ARGS__)                                           \
    }
#define TRIED(name)                                                                                \
    {                                                                                              \
#name, CALL_REFUSED, QUESTION(name, )                                                      \
    }
#define TO_DROP_PRIVILEGES(name)                                                                   \
    {                                                                                              \
#name, CALL_REFUSED, true, QUESTION(name, )                                                \
    }
#define THREAD_FLAGS                                                                               \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |            \
     CLONE_SETTLS | CLONE_CHILD_CLEARTID)

/*
 * All that attaching and the library ask of the kernel, but for one call (unshare) that stands in
 * for close_range, one (process_vm_readv) that is judged apart, and one (wait4) that only serves to
 * judge that. A test compares this with their source.
 */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
static const struct call calls[] = {
    NEEDED(clone, .known = 1, .arguments = {THREAD_FLAGS}),
    NEEDED(socket, .known = 5, .arguments = {AF_UNIX}),
    NEEDED(socketpair, .known = 5, .arguments = {AF_UNIX}),
    NEEDED(mprotect, .known = 4, .arguments = {[2] = PROT_READ | PROT_WRITE | PROT_EXEC}),
    NEEDED(mmap),
    NEEDED(munmap),
    NEEDED(memfd_create),
    NEEDED(ftruncate),
    NEEDED(futex),
    NEEDED(rt_sigprocmask),
    NEEDED(restart_syscall),
    NEEDED(getpid),
    NEEDED(gettid),
    NEEDED(exit),
    NEEDED(close),
    NEEDED(close_range),
    NEEDED(connect),
    NEEDED(sendmsg),
    NEEDED(recvmsg),
    NEEDED(openat, .known = 12,
           .varying = {[2] = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_DIRECTORY | O_PATH}),
    NEEDED(read),
    NEEDED(lseek),
    NEEDED(fstat),
    NEEDED(poll),
    NEEDED(clock_gettime),
    TRIED(capget),
    TRIED(fcntl),
    TRIED(getcwd),
    TRIED(getdents64),
    TRIED(getegid),
    TRIED(geteuid),
    TRIED(getgid),
    TRIED(getsockopt),
    TRIED(getuid),
    TRIED(ioctl),
    TRIED(madvise),
    TRIED(membarrier),
    TRIED(newfstatat),
    TRIED(prctl),
    TRIED(prlimit64),
    TRIED(readlink),
    TRIED(setsockopt),
    TRIED(signalfd4),
    TRIED(tgkill),
    TO_DROP_PRIVILEGES(capset),
    TO_DROP_PRIVILEGES(setfsgid),
    TO_DROP_PRIVILEGES(setfsuid),
    TO_DROP_PRIVILEGES(setgroups),
    TO_DROP_PRIVILEGES(setresgid),
    TO_DROP_PRIVILEGES(setresuid),
};

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

/* Makes the call in a child, with arguments that achieve nothing. A refusal is not told apart. */
static enum seccomp_verdict call_try(const struct seccomp_question *call)
{
    static char stack[4096];
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        long arguments[4];
        for (size_t i = 0; i < 4; i++)
            arguments[i] = call->known & (1U << i) ? (long)call->arguments[i] : -1;
        if (call->number == SYS_clone)
            clone(do_nothing, stack + sizeof stack, THREAD_FLAGS, NULL, NULL, stack, NULL);
        else
            syscall(call->number, arguments[0], arguments[1], arguments[2], arguments[3], -1L, -1L);
        _exit(0);
    }
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? CALL_ALLOWED
                                                                                 : CALL_FATAL;
}

/* As many filters, in the same control group: both have them from what started the container. */
static bool filters_are_ours(pid_t tid, const struct thread_status *status)
{
    struct buffer theirs = {0};
    struct buffer ours = {0};
    proc_read(&theirs, proc_path(tid, "cgroup").text);
    proc_read(&ours, "/proc/self/cgroup");
    bool are_ours = status->seccomp_filters > 0 && buffer_equal(&theirs, &ours) &&
                    status->seccomp_filters == thread_status_read(getpid()).seccomp_filters;
    buffer_release(&theirs);
    buffer_release(&ours);
    return are_ours;
}

/* With no `code`, it judges xrayctl's own filters. */
static bool filter_judge(struct target *target, const struct thread_status *status,
                         const struct sock_filter *code, size_t length, uint32_t *copying)
{
    const struct seccomp_question copy = {MACHINE_AUDIT, SYS_process_vm_readv};
    if ((code ? seccomp_filter_judge(code, length, &copy) : call_try(&copy)) == CALL_FATAL)
        *copying = INVITATION_COPYING_FATAL;
    for (const struct call *call = calls; call < calls + sizeof calls / sizeof *calls; call++) {
        if ((status->is_privileged || !call->is_for_privileged) &&
            (code ? seccomp_filter_judge(code, length, &call->question)
                  : call_try(&call->question)) > call->borne)
            return target_fail(target,
                               "its seccomp filter forbids %s, which tracing needs. Allow that%s",
                               call->name,
                               call->question.number == SYS_mprotect
                                   ? ", as with MemoryDenyWriteExecute=no"
                                   : ", as in its SystemCallFilter= or its container's profile");
    }
    return true;
}

/* Reading needs the thread stopped, and judging does not. Each filter is a length and its code. */
static bool filters_read(struct target *target, pid_t tid, struct buffer *filters)
{
    static struct sock_filter code[BPF_MAXINSNS];
    struct tracee tracee;
    if (!tracee_stop(&tracee, target, tid))
        return false;
    long length = 0;
    for (size_t i = 0; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, i, code)) > 0; i++) {
        buffer_append(filters, &length, sizeof length);
        buffer_append(filters, code, (size_t)length * sizeof *code);
    }
    bool has_all = errno == ENOENT && filters->size > 0 && !filters->failed;
    tracee_release(&tracee);
    return has_all ||
           target_fail(target,
                       "it runs under a seccomp filter that might kill it for being traced. "
                       "Run xrayctl with sudo on the host, where it can read the filter. Or link "
                       "the program with $(pkg-config --libs xrayd-producer), and start xrayd");
}

bool seccomp_allows_producer(struct target *target, pid_t tid, const struct thread_status *status,
                             uint32_t *copying)
{
    *copying = INVITATION_COPYING_HARMLESS;
    if (!status->seccomp)
        return true;
    if (filters_are_ours(tid, status))
        return filter_judge(target, status, NULL, 0, copying);
    struct buffer filters = {0};
    bool allows = filters_read(target, tid, &filters);
    for (size_t at = 0, length = 0; allows && at < filters.size;
         at += length * sizeof(struct sock_filter)) {
        memcpy(&length, filters.data + at, sizeof length);
        at += sizeof length;
        allows = filter_judge(target, status, (const struct sock_filter *)(filters.data + at),
                              length, copying);
    }
    buffer_release(&filters);
    return allows;
}
