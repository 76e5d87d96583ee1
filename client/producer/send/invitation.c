#include "producer/send/invitation.h"

#include <sys/socket.h>

#include "producer/base/text.h"
#include "producer/base/wakeup.h"

enum { NONE, OFFERED, TAKEN, CONNECTED, FAILED };
enum { PATIENCE_MS = 1000, NUDGE_US = 2000 };

static struct {
    _Atomic uint32_t state; /* A futex. */
    int fd;
} offer;

static struct sockaddr_un address_of(int fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", fd);
    return address;
}

bool invitation_is_reachable(int fd)
{
    struct sockaddr_un address = address_of(fd);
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
    *address = address_of(offer.fd);
    return true;
}

void invitation_settle(bool is_connected)
{
    atomic_store(&offer.state, is_connected ? CONNECTED : FAILED);
    kernel_wake(&offer.state);
}
