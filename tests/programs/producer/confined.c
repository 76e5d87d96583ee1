/* Programs that give up privileges or system calls, and expect the library to respect that. */
#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <xrayd/producer.h>

#include "../modes.h"

/* So that it also links without the library, to be attached to. */
#pragma weak xrayd_event

enum { NOBODY = 65534, STACK_BYTES = 64 << 10 };

TRACED static void serve(void)
{
    WORK();
}

UNTRACED static void serve_on_request(void)
{
    while (say_and_wait("ready"))
        serve();
}

UNTRACED static void capabilities_set(unsigned kept)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{kept, kept, 0}};
    REQUIRE(syscall(SYS_capset, &header, sets) == 0);
}

UNTRACED static void drops_capabilities(void)
{
    REQUIRE(prctl(PR_CAPBSET_DROP, CAP_NET_RAW) == 0);
    capabilities_set(0);
    serve_on_request();
}

/* In the order of util-linux's setpriv. */
UNTRACED static void keeps_capabilities(void)
{
    REQUIRE(prctl(PR_SET_KEEPCAPS, 1) == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0);
    capabilities_set(1 << CAP_SETGID);
    REQUIRE(setresgid(NOBODY, NOBODY, NOBODY) == 0);
    serve_on_request();
}

/* As nginx's workers do. */
UNTRACED static void drops_root(void)
{
    REQUIRE(setgroups(2, (gid_t[]){7, NOBODY}) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    REQUIRE(prctl(PR_SET_DUMPABLE, 1) == 0);
    serve_on_request();
    REQUIRE(prctl(PR_GET_DUMPABLE) == 1);
}

UNTRACED static void drops_root_in_chroot(void)
{
    REQUIRE(chroot(".") == 0);
    drops_root();
}

UNTRACED static void *outlive(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    drops_root();
    return NULL;
}

UNTRACED static void drops_root_after_main_ends(void)
{
    static pthread_t self;
    self = pthread_self();
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, outlive, &self) == 0);
    pthread_exit(NULL);
}

#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
#define FILTER(flags, ...)                                                                         \
    do {                                                                                           \
        struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), __VA_ARGS__,          \
                                      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};                \
        struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};                          \
        REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);                                      \
        REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) == 0);               \
    } while (0)

/* These two lists are the manual's. */
#define THREADS_CALLS                                                                              \
    ALLOW(futex), ALLOW(getpid), ALLOW(gettid), ALLOW(clock_gettime), ALLOW(rt_sigprocmask),       \
        ALLOW(tgkill)
#define SENDERS_CALLS                                                                              \
    ALLOW(poll), ALLOW(sendmsg), ALLOW(close), ALLOW(mmap), ALLOW(munmap), ALLOW(mprotect),        \
        ALLOW(madvise), ALLOW(memfd_create), ALLOW(ftruncate), ALLOW(fcntl), ALLOW(exit),          \
        ALLOW(restart_syscall)
#define OWN_CALLS                                                                                  \
    ALLOW(read), ALLOW(write), ALLOW(exit_group), ALLOW(rt_sigreturn), ALLOW(clock_nanosleep)

static jmp_buf target;
static ucontext_t contexts[2];

TRACED static void jump(int signal)
{
    if (signal == 0)
        _longjmp(target, 1);
}

TRACED static void fiber(void)
{
    for (;;) {
        serve();
        swapcontext(&contexts[1], &contexts[0]);
    }
}

TRACED static void recurse(int depth)
{
    if (depth > 0)
        recurse(depth - 1);
    WORK();
}

/* Every way off the fast path. */
UNTRACED static void exercise(void)
{
    static char payload[100000];
    if (!_setjmp(target))
        jump(0);
    raise(SIGUSR1);
    swapcontext(&contexts[0], &contexts[1]);
    recurse(1000);
    usleep(1000);
    xrayd_event(payload, sizeof payload);
    xrayd_event("done", 4);
}

UNTRACED static void exercise_prepare(void)
{
    static char stacks[2][STACK_BYTES];
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){stacks[0], 0, STACK_BYTES};
    makecontext(&contexts[1], fiber, 0);
    sigaltstack(&(stack_t){stacks[1], 0, STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = jump, .sa_flags = SA_ONSTACK}, NULL);
    say_and_wait("unfiltered");
}

UNTRACED static void filters_itself(void)
{
    exercise_prepare();
    FILTER(0, THREADS_CALLS, OWN_CALLS);
    while (say_and_wait("ready"))
        exercise();
}

UNTRACED static void filters_all_threads(void)
{
    exercise_prepare();
    FILTER(SECCOMP_FILTER_FLAG_TSYNC, THREADS_CALLS, SENDERS_CALLS, OWN_CALLS);
    while (say_and_wait("ready"))
        exercise();
}

/* What a program would write for itself, with no thought of the library. */
UNTRACED static void filters_tightly(void)
{
    say_and_wait("unfiltered");
    FILTER(0, OWN_CALLS);
    serve_on_request();
}

UNTRACED static void filters_all_threads_tightly(void)
{
    say_and_wait("unfiltered");
    FILTER(SECCOMP_FILTER_FLAG_TSYNC, THREADS_CALLS, OWN_CALLS);
    serve_on_request();
}

UNTRACED static void enters_strict_mode(void)
{
    say_and_wait("unfiltered");
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    serve_on_request();
    syscall(SYS_exit, 0);
}

UNTRACED static void child_serve(void)
{
    pid_t child = fork();
    serve();
    if (child == 0)
        _exit(0);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

UNTRACED static void forks_under_filter(void)
{
    FILTER(0, THREADS_CALLS, OWN_CALLS, ALLOW(clone), ALLOW(wait4), ALLOW(set_robust_list),
           ALLOW(munmap));
    child_serve();
}

/* The child's first traced call comes under the filter. */
UNTRACED static void clones_into_filter(void)
{
    serve();
    pid_t child = _Fork();
    if (child == 0)
        FILTER(0, OWN_CALLS);
    serve();
    if (child == 0)
        exit(0);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

UNTRACED static void forks_in_chroot(void)
{
    REQUIRE(chroot(".") == 0);
    child_serve();
}

MAIN_WITH_MODES(MODE(drops_capabilities), MODE(keeps_capabilities), MODE(drops_root),
                MODE(drops_root_in_chroot), MODE(drops_root_after_main_ends), MODE(filters_itself),
                MODE(filters_all_threads), MODE(filters_tightly), MODE(filters_all_threads_tightly),
                MODE(enters_strict_mode), MODE(forks_under_filter), MODE(clones_into_filter),
                MODE(forks_in_chroot))
