#include "producer/send/plan_desk.h"

#include <poll.h>

#include "producer/sleds/plans.h"
#include "proto/base/descriptors.h"

enum { GUARD_POLL_MS = 10 };

/* Whoever answers chooses code for this process, so it must be someone who could anyway. */
static bool peer_is_trusted(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    return KERNEL(getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == (uid_t)KERNEL(geteuid));
}

static int answer_await(int fd, struct guard *guard)
{
    struct pollfd ready = {.fd = fd, .events = POLLIN};
    for (long result; (result = KERNEL(poll, &ready, 1, guard ? GUARD_POLL_MS : -1)) <= 0;)
        if ((result < 0 && result != -EINTR) || (guard && !guard_attend(guard, false)))
            return -1;
    int plans = -1;
    char byte;
    DESCRIPTORS_ROOM(room, 1) = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, sizeof byte},
                             .msg_iovlen = 1,
                             .msg_control = room,
                             .msg_controllen = CMSG_LEN(sizeof plans)};
    if (KERNEL(recvmsg, fd, &message, MSG_CMSG_CLOEXEC) > 0)
        descriptors_take(&message, &plans);
    return plans;
}

bool plan_desk_ask(const struct settings *settings, const uint64_t *biases, size_t count,
                   struct guard *guard)
{
    if (!settings->plan_desk.sun_path[0])
        return false;
    int fd = (int)KERNEL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), plans = -1;
    struct iovec question = count > 0 ? (struct iovec){(void *)biases, count * sizeof *biases}
                                      : (struct iovec){(void *)"", 1};
    struct msghdr message = {.msg_iov = &question, .msg_iovlen = 1};
    if (fd >= 0 && KERNEL(connect, fd, &settings->plan_desk, sizeof settings->plan_desk) == 0 &&
        peer_is_trusted(fd) && KERNEL(sendmsg, fd, &message, MSG_NOSIGNAL) > 0)
        plans = answer_await(fd, guard);
    bool is_offered = plans >= 0 && plans_offer(plans);
    kernel_close(&plans);
    kernel_close(&fd);
    return is_offered;
}
