#include "producer/send/link.h"

#include <linux/sockios.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "producer/base/clock.h"
#include "producer/base/confinement.h"
#include "producer/base/wakeup.h"
#include "producer/record/family.h"
#include "proto/base/descriptors.h"

enum { FORK_WAIT_MS = 90 };
enum { SOCKET_BUFFER_BYTES = 1 << 20, DESCRIPTORS_IN_FLIGHT_MAX = 8, FIRST_PAUSE_US = 50 };

/*
 * The daemon shows a process to the user that it runs as. A program that gained a group or a
 * capability at exec runs as the one who started it, and must not show them its arguments.
 */
static bool process_may_connect(const struct settings *settings)
{
    return !settings->is_secure || KERNEL(geteuid) == 0 || KERNEL(geteuid) != KERNEL(getuid);
}

static void link_connect(struct link *link, const struct sockaddr_un *address)
{
    if (!confinement_is_unchanged())
        return;
    link->fd = (int)KERNEL(socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (KERNEL(connect, link->fd, address, sizeof *address) != 0)
        kernel_close(&link->fd);
}

static void parts_advance(struct msghdr *header, size_t size_bytes)
{
    for (; header->msg_iovlen > 0; header->msg_iovlen--, header->msg_iov++) {
        struct iovec *part = header->msg_iov;
        if (size_bytes < part->iov_len) {
            *part = (struct iovec){(char *)part->iov_base + size_bytes, part->iov_len - size_bytes};
            break;
        }
        size_bytes -= part->iov_len;
    }
    header->msg_control = NULL;
    header->msg_controllen = 0;
}

static void link_write(struct link *link, struct msghdr *header)
{
    while (header->msg_iovlen > 0 && link_is_up(link)) {
        long sent = KERNEL(sendmsg, link->fd, header, MSG_NOSIGNAL);
        if (sent >= 0) {
            parts_advance(header, (size_t)sent);
        } else if (sent == -EAGAIN && guard_attend(link->guard, false)) {
            link_release_fork(link);
            atomic_store(&wakeup.backlogged, true);
            sleep_on_socket(link->fd, POLLOUT, GUARD_PERIOD_MS);
        } else {
            kernel_close(&link->fd);
        }
    }
}

void link_send_more(struct link *link, struct iovec *parts, size_t count)
{
    link_write(link, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count});
}

bool link_open(struct link *link, const struct settings *settings, struct guard *guard,
               const struct sockaddr_un *invited)
{
    link->guard = guard;
    link->descriptors_allowed = 0;
    link->address = NULL;
    if (invited)
        link_connect(link, invited);
    for (unsigned i = 0; !invited && i < settings->address_count && !link_is_up(link); i++) {
        link->address = &settings->addresses[i];
        if (process_may_connect(settings))
            link_connect(link, link->address);
    }
    if (link_is_up(link))
        KERNEL(setsockopt, link->fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES},
               sizeof(int));
    link_send_more(link, &(struct iovec){INGEST_MAGIC, INGEST_MAGIC_BYTES}, 1);
    return link_is_up(link);
}

void link_close(struct link *link)
{
    kernel_close(&link->fd);
    region_release(&link->body);
    link->received_bytes = 0;
}

/* A new child is held meanwhile, or it might end unheard. But a silent daemon holds up only one. */
static void link_await_reader(struct link *link)
{
    int unread_bytes = 0;
    uint64_t start_ms = clock_monotonic_ms();
    for (uint64_t pause_us = FIRST_PAUSE_US;
         confinement_is_unchanged() && KERNEL(ioctl, link->fd, SIOCOUTQ, &unread_bytes) == 0 &&
         unread_bytes > 0;
         pause_us += pause_us < GUARD_PERIOD_MS * 100L ? pause_us / 4 : 0) {
        if (link->holds_fork && clock_monotonic_ms() - start_ms >= FORK_WAIT_MS)
            family_note_daemon(true);
        if (family_daemon_is_silent())
            link_release_fork(link);
        if (!guard_attend(link->guard, false))
            kernel_close(&link->fd);
        if (pause_us < 1000)
            kernel_sleep(pause_us);
        else
            sleep_on_socket(link->fd, 0, (int)(pause_us / 1000));
    }
    link->descriptors_allowed = DESCRIPTORS_IN_FLIGHT_MAX;
    if (link_is_up(link))
        family_note_daemon(false);
}

static void link_allow_descriptors(struct link *link, unsigned count)
{
    if (link->holds_fork && family_spend_descriptors(count))
        return;
    if (link->descriptors_allowed < count)
        link_await_reader(link);
    link->descriptors_allowed -= count;
}

void link_release_fork(struct link *link)
{
    if (link->holds_fork)
        requests_answer(&wakeup.patching);
    link->holds_fork = false;
}

void link_send(struct link *link, const struct message *message)
{
    struct ingest_header head = {(uint32_t)message->more_bytes, message->type,
                                 (uint16_t)message->fd_count};
    struct iovec parts[1 + MESSAGE_PARTS_MAX] = {{&head, sizeof head}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = 1};
    for (size_t i = 0; i < MESSAGE_PARTS_MAX && message->parts[i].iov_base; i++) {
        parts[header.msg_iovlen++] = message->parts[i];
        head.size_bytes += (uint32_t)message->parts[i].iov_len;
    }

    DESCRIPTORS_ROOM(room, INGEST_DESCRIPTORS_MAX);
    if (message->fd_count > 0) {
        link_allow_descriptors(link, message->fd_count);
        descriptors_put(&header, room, message->fds, message->fd_count);
    }
    link_write(link, &header);
}

void link_send_body(struct link *link, enum ingest_type type, const void *body, size_t size_bytes,
                    const char *text)
{
    struct message message = {
        .type = type,
        .parts = {{(void *)body, size_bytes}, {(void *)text, text ? strlen(text) : 0}},
    };
    link_send(link, &message);
}

/* Fills the part of the message that lies at `offset`. True once all of the part is there. */
static bool link_read(struct link *link, size_t offset, void *part, size_t size_bytes)
{
    while (link->received_bytes < offset + size_bytes && link_is_up(link)) {
        size_t held_bytes = link->received_bytes - offset;
        long got = KERNEL(read, link->fd, (char *)part + held_bytes, size_bytes - held_bytes);
        if (got == -EAGAIN)
            return false;
        if (got > 0)
            link->received_bytes += (size_t)got;
        else
            kernel_close(&link->fd);
    }
    return link_is_up(link);
}

bool link_receive(struct link *link)
{
    if (!link_read(link, 0, &link->header, sizeof link->header))
        return false;
    size_t size_bytes = link->header.size_bytes;
    if (size_bytes > INGEST_BODY_MAX_BYTES || !region_reserve(&link->body, size_bytes))
        kernel_close(&link->fd);
    if (!link_read(link, sizeof link->header, link->body.bytes, size_bytes))
        return false;
    link->received_bytes = 0;
    return true;
}
