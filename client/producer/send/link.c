#include "send/link.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <unistd.h>

#include "record/tracing.h"

enum { SOCKET_BUFFER_BYTES = 1 << 20, STALL_CHECK_MS = 1000 };

static void link_write_parts(struct link *link, struct msghdr *header);

/*
 * The daemon shows a process to the user that it runs as. A program that gained a group or a
 * capability at exec runs as the one who started it, and must not show them its arguments.
 */
static bool process_may_connect(void)
{
    return !getauxval(AT_SECURE) || geteuid() == 0 || geteuid() != getuid();
}

static bool link_connect(struct link *link, const struct sockaddr_un *address, bool wait)
{
    int type = SOCK_STREAM | SOCK_CLOEXEC | (wait ? 0 : SOCK_NONBLOCK);
    if (!descriptor_adopt(&link->socket, socket(AF_UNIX, type, 0)))
        return false;
    int buffer_bytes = SOCKET_BUFFER_BYTES;
    setsockopt(link->socket.fd, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    if (connect(link->socket.fd, (const struct sockaddr *)address, sizeof *address) != 0)
        descriptor_close(&link->socket);
    return link_is_up(link);
}

bool link_open(struct link *link, const struct settings *settings)
{
    if (!process_may_connect())
        return false;
    for (unsigned i = 0; i < settings->address_count; i++) {
        if (link_connect(link, &settings->addresses[i], settings->wait))
            break;
    }
    struct iovec magic = {INGEST_MAGIC, INGEST_MAGIC_BYTES};
    link_write_parts(link, &(struct msghdr){.msg_iov = &magic, .msg_iovlen = 1});
    return link_is_up(link);
}

void link_close(struct link *link)
{
    descriptor_close(&link->socket);
    if (link->body)
        kernel_unmap(link->body, link->capacity_bytes);
    *link = (struct link){0};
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

static void link_write_parts(struct link *link, struct msghdr *header)
{
    while (header->msg_iovlen > 0 && descriptor_fd(&link->socket) >= 0) {
        ssize_t sent = sendmsg(link->socket.fd, header, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            parts_advance(header, (size_t)sent);
        } else if (errno == EAGAIN) {
            atomic_store(&tracing.backlogged, true);
            poll(&(struct pollfd){.fd = link->socket.fd, .events = POLLOUT}, 1, STALL_CHECK_MS);
        } else if (errno != EINTR) {
            descriptor_close(&link->socket);
        }
    }
}

void link_send(struct link *link, const struct message *message)
{
    const struct iovec *body = message->parts;
    size_t size_bytes = body[0].iov_len + body[1].iov_len + body[2].iov_len + message->more_bytes;
    struct ingest_header head = {(uint32_t)size_bytes, message->type, (uint16_t)message->fd_count};
    struct iovec parts[] = {{&head, sizeof head}, body[0], body[1], body[2]};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = sizeof parts / sizeof *parts};

    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof message->fds)];
    } control = {.bytes = {0}};
    if (message->fd_count > 0) {
        size_t fd_bytes = message->fd_count * sizeof(int);
        control.header.cmsg_len = CMSG_LEN(fd_bytes);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), message->fds, fd_bytes);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(fd_bytes);
    }
    link_write_parts(link, &header);
}

void link_send_more(struct link *link, const struct iovec parts[2])
{
    struct iovec copies[] = {parts[0], parts[1]};
    link_write_parts(link, &(struct msghdr){.msg_iov = copies, .msg_iovlen = 2});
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
    while (link->received_bytes < offset + size_bytes) {
        if (descriptor_fd(&link->socket) < 0)
            return false;
        size_t held_bytes = link->received_bytes - offset;
        ssize_t got =
            recv(link->socket.fd, (char *)part + held_bytes, size_bytes - held_bytes, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN)
            return false;
        if (got > 0)
            link->received_bytes += (size_t)got;
        else if (got == 0 || errno != EINTR)
            descriptor_close(&link->socket);
    }
    return true;
}

static bool link_make_room(struct link *link, size_t size_bytes)
{
    if (size_bytes <= link->capacity_bytes)
        return true;
    if (link->body)
        kernel_unmap(link->body, link->capacity_bytes);
    link->body = size_bytes <= INGEST_BODY_MAX_BYTES ? kernel_allocate(size_bytes) : NULL;
    link->capacity_bytes = link->body ? size_bytes : 0;
    if (!link->body)
        descriptor_close(&link->socket);
    return link->body != NULL;
}

bool link_receive(struct link *link)
{
    if (!link_read(link, 0, &link->header, sizeof link->header) ||
        !link_make_room(link, link->header.size_bytes) ||
        !link_read(link, sizeof link->header, link->body, link->header.size_bytes))
        return false;
    link->received_bytes = 0;
    return true;
}

void link_wait(struct link *link, int other_fd, int timeout_ms)
{
    struct pollfd fds[] = {
        {.fd = descriptor_fd(&link->socket), .events = POLLIN},
        {.fd = other_fd, .events = POLLIN},
    };
    /* It fails for good if the program has set its limit on descriptors to 0. */
    if (link_is_up(link) && poll(fds, 2, timeout_ms) < 0 && errno != EINTR)
        kernel_sleep(STALL_CHECK_MS);
}
