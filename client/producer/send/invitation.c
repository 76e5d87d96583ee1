#include "producer/send/invitation.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "producer/base/text.h"
#include "producer/base/wakeup.h"

enum { NONE, OFFERED, TAKEN, CONNECTED, FAILED };
enum { PATIENCE_MS = 1000, NUDGE_US = 2000 };

static struct {
    _Atomic uint32_t state; /* A futex. */
    int fd;
} offer;

/* The sender's own descriptor of the socket file, or -1. */
static _Atomic int kept_fd = -1;

struct sockaddr_un invitation_address(int fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", fd);
    return address;
}

bool invitation_is_reachable(int fd)
{
    struct sockaddr_un address = invitation_address(fd);
    int probe = (int)KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    long result = KERNEL(connect, probe, &address, sizeof address);
    kernel_close(&probe);
    return result == 0 || result == -EAGAIN;
}

bool invitation_offer(int fd)
{
    offer.fd = fd;
    atomic_store(&offer.state, OFFERED);
    uint64_t start_ms = clock_monotonic_ms();
    for (uint32_t state; (state = atomic_load(&offer.state)) < CONNECTED;) {
        /* Once taken, the descriptor's number must stay what it is. Connecting never waits. */
        if (state == OFFERED &&
            (clock_monotonic_ms() - start_ms >= PATIENCE_MS || !sender_is_ours()) &&
            atomic_compare_exchange_strong(&offer.state, &state, NONE))
            return false;
        if (state == OFFERED)
            requests_ask(&wakeup.check);
        kernel_wait(&offer.state, state, NUDGE_US);
    }
    return atomic_exchange(&offer.state, NONE) == CONNECTED;
}

bool invitation_take(struct sockaddr_un *address)
{
    if (!atomic_compare_exchange_strong(&offer.state, &(uint32_t){OFFERED}, TAKEN))
        return false;
    *address = invitation_address(offer.fd);
    return true;
}

void invitation_settle(bool is_connected)
{
    atomic_store(&offer.state, is_connected ? CONNECTED : FAILED);
    kernel_wake(&offer.state);
}

struct sockaddr_un invitation_keep(const struct sockaddr_un *address)
{
    int fd = (int)KERNEL(openat, AT_FDCWD, address->sun_path, O_PATH | O_CLOEXEC);
    kernel_close(&(int){atomic_exchange(&kept_fd, fd)});
    struct sockaddr_un kept = {.sun_family = AF_UNIX};
    text_format(kept.sun_path, sizeof kept.sun_path, "/proc/thread-self/fd/%d", fd);
    return kept;
}

int invitation_lend(void)
{
    char path[64];
    text_format(path, sizeof path, "/proc/self/task/%d/fd/%d", atomic_load(&wakeup.sender_tid),
                atomic_load(&kept_fd));
    return (int)KERNEL(openat, AT_FDCWD, path, O_PATH | O_CLOEXEC);
}

void invitation_forget(void)
{
    atomic_store(&kept_fd, -1);
    atomic_store(&offer.state, NONE);
}
