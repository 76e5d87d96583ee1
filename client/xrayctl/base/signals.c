#include "xrayctl/base/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "subscriber/clock.h"

/* timeout(1) signals its child and then the whole group, which must count as once. */
enum { REPEAT_MS = 1000 };

static const int changed[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE, SIGXFSZ};
enum { CHANGED_COUNT = sizeof changed / sizeof *changed };

/* A handler can reach only what is global. */
static struct {
    int fd;
    atomic_bool interrupted;
    atomic_bool from_terminal;
    _Atomic uint64_t interrupted_ms;
    bool was_ignored[NSIG];
} state = {.fd = -1};

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (number != SIGCHLD && !state.interrupted) {
        state.interrupted_ms = clock_now_ms();
        state.from_terminal = info->si_code == SI_KERNEL;
        state.interrupted = true;
    } else if (number != SIGCHLD && clock_now_ms() - state.interrupted_ms >= REPEAT_MS) {
        signal(number, SIG_DFL);
        raise(number);
    }
    eventfd_write(state.fd, 1);
    errno = saved_errno;
}

void signals_init(void)
{
    for (size_t i = 0; i < CHANGED_COUNT; i++) {
        struct sigaction action;
        sigaction(changed[i], NULL, &action);
        state.was_ignored[changed[i]] = action.sa_handler == SIG_IGN;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int signals_catch(void)
{
    if (state.fd < 0)
        state.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGCHLD, &action, NULL);
    if (!state.was_ignored[SIGHUP]) /* As under nohup. */
        sigaction(SIGHUP, &action, NULL);
    return state.fd;
}

void signals_acknowledge(void)
{
    eventfd_t count = 0;
    eventfd_read(state.fd, &count);
}

bool signals_interrupted(void)
{
    return state.interrupted;
}

bool signals_from_terminal(void)
{
    return state.from_terminal;
}

sigset_t signals_block(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

void signals_restore(void)
{
    for (size_t i = 0; i < CHANGED_COUNT; i++)
        signal(changed[i], state.was_ignored[changed[i]] ? SIG_IGN : SIG_DFL);
}
