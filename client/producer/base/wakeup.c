#include "producer/base/wakeup.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "producer/base/confinement.h"

/* A sender that ends wakes nobody who has asked since its last answer. */
enum { END_CHECK_MS = 50 };

struct wakeup wakeup;

uint32_t requests_ask(struct requests *requests)
{
    uint32_t ticket = atomic_fetch_add(&requests->asked, 1) + 1;
    sender_wake(SENDER_NAPPING);
    sender_wake(SENDER_DOZING);
    uint32_t listening = SENDER_LISTENING;
    if (requests == &wakeup.check && !atomic_load(&wakeup.may_not_signal) &&
        atomic_compare_exchange_strong(&wakeup.sleep, &listening, SENDER_AWAKE))
        KERNEL(tgkill, atomic_load(&wakeup.pid), atomic_load(&wakeup.sender_tid), SIGNAL_CHECK);
    return ticket;
}

bool requests_await(struct requests *requests, uint32_t ticket, uint32_t timeout_ms)
{
    for (uint64_t start_ms = clock_monotonic_ms();;) {
        uint32_t answered = atomic_load(&requests->answered);
        if ((int32_t)(answered - ticket) >= 0)
            return true;
        uint64_t waited_ms = clock_monotonic_ms() - start_ms;
        if (waited_ms >= timeout_ms || atomic_load(&wakeup.pid) == 0)
            return false;
        uint64_t left_ms = timeout_ms - waited_ms;
        kernel_wait(&requests->answered, answered,
                    (left_ms < END_CHECK_MS ? left_ms : END_CHECK_MS) * 1000);
    }
}

void wakeup_open(void)
{
    uint64_t signals = signal_bit(SIGNAL_CHECK) | signal_bit(SIGNAL_BROADCAST);
    wakeup.was_signalled = false;
    wakeup.signal_fd = (int)KERNEL(signalfd4, -1, &signals, sizeof signals, O_CLOEXEC | O_NONBLOCK);
    atomic_store(&wakeup.sender_tid, kernel_tid());
}

static bool requests_are_waiting(struct requests *requests)
{
    return atomic_load(&requests->asked) != requests->taken;
}

bool requests_take(struct requests *requests)
{
    uint32_t before = requests->taken;
    requests->taken = atomic_load(&requests->asked);
    return requests->taken != before;
}

void requests_answer(struct requests *requests)
{
    if (atomic_exchange(&requests->answered, requests->taken) != requests->taken)
        kernel_wake(&requests->answered);
}

void sleep_announce(enum sender_sleep sleep)
{
    atomic_store(&wakeup.sleep, sleep);
}

static void sleep_end(void)
{
    atomic_store(&wakeup.sleep, SENDER_AWAKE);
    confinement_doubt();
}

void sleep_until_woken(enum sender_sleep sleep, uint64_t timeout_us)
{
    if (timeout_us > 0 && !requests_are_waiting(&wakeup.check) &&
        !requests_are_waiting(&wakeup.patching) && !requests_are_waiting(&wakeup.sending))
        kernel_wait(&wakeup.sleep, sleep, timeout_us);
    sleep_end();
}

void sleep_on_socket(int fd, short events, int timeout_ms)
{
    struct pollfd fds[] = {{.fd = fd, .events = events},
                           {.fd = wakeup.signal_fd, .events = POLLIN}};
    sleep_announce(SENDER_LISTENING);
    /* It fails for good if the program has set its limit on descriptors to 0. */
    if (!requests_are_waiting(&wakeup.check) && KERNEL(poll, fds, 2, timeout_ms) == -EINVAL) {
        sleep_announce(SENDER_DOZING);
        kernel_wait(&wakeup.sleep, SENDER_DOZING, (timeout_ms < 50 ? timeout_ms : 50) * 1000L);
    }
    sleep_end();
    struct signalfd_siginfo signal = {0};
    if (fds[1].revents)
        KERNEL(read, wakeup.signal_fd, &signal, sizeof signal);
    wakeup.was_signalled |= signal.ssi_signo == SIGNAL_BROADCAST;
}
