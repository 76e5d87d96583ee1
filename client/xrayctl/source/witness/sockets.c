#include "xrayctl/source/witness/sockets.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "xrayctl/base/key_map.h"
#include "xrayctl/source/process/proc.h"

enum { KEPT_MAX = 1 << 15, REPLY_BYTES = 32 << 10 };

/* A socket for questions about the thread's network. Only root can enter another namespace. */
static int diagnostics_open(pid_t tid)
{
    int own = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    int other = open(proc_path(tid, "ns/net").text, O_RDONLY | O_CLOEXEC);
    bool has_entered = own >= 0 && setns(other, CLONE_NEWNET) == 0;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (has_entered)
        setns(own, CLONE_NEWNET);
    close(own);
    close(other);
    return fd;
}

/* Appends the messages of the answer to `replies`. */
static void diagnostics_ask(int fd, uint16_t flags, void *request, size_t size,
                            struct buffer *replies)
{
    struct nlmsghdr head = {NLMSG_LENGTH(size), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | flags, 0, 0};
    struct iovec parts[] = {{&head, sizeof head}, {request, size}};
    buffer_clear(replies);
    if (sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) < 0)
        return;
    for (ssize_t got; buffer_reserve(replies, REPLY_BYTES) &&
                      (got = recv(fd, replies->data + replies->size, REPLY_BYTES, 0)) > 0;)
        replies->size += (size_t)got;
}

/* The next socket in `replies`, from `*at` on, or NULL. */
static const struct nlmsghdr *reply_next(const struct buffer *replies, size_t *at)
{
    if (*at + sizeof(struct nlmsghdr) > replies->size)
        return NULL;
    const struct nlmsghdr *head = (const void *)(replies->data + *at);
    *at += NLMSG_ALIGN(head->nlmsg_len);
    return head->nlmsg_type == SOCK_DIAG_BY_FAMILY ? head : NULL;
}

static void inet_name(struct socket_name *name, const struct inet_diag_msg *socket)
{
    bool has_peer = socket->id.idiag_dport != 0;
    const void *address = has_peer ? socket->id.idiag_dst : socket->id.idiag_src;
    bool is_mapped = socket->idiag_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(address);
    bool is_long = socket->idiag_family == AF_INET6 && !is_mapped;
    char text[INET6_ADDRSTRLEN];
    inet_ntop(is_long ? AF_INET6 : AF_INET, (const uint32_t *)address + (is_mapped ? 3 : 0), text,
              sizeof text);
    snprintf(name->text, sizeof name->text, is_long ? "%s[%s]:%u" : "%s%s:%u",
             has_peer ? "" : "listener ", text,
             ntohs(has_peer ? socket->id.idiag_dport : socket->id.idiag_sport));
}

/* The kernel cannot look one up by its inode, so this names all that it has. */
static void inet_read(struct sockets *sockets, int fd, uint8_t family, uint8_t protocol,
                      struct buffer *replies)
{
    struct inet_diag_req_v2 request = {family, protocol, .idiag_states = ~(1U << TCP_TIME_WAIT)};
    diagnostics_ask(fd, NLM_F_DUMP, &request, sizeof request, replies);
    bool is_listened_on[UINT16_MAX + 1] = {0};
    const struct nlmsghdr *head;
    /* Listeners come first. */
    for (size_t at = 0; (head = reply_next(replies, &at));) {
        const struct inet_diag_msg *socket = NLMSG_DATA(head);
        struct socket_name *name =
            id_map_enter(&sockets->by_inode, socket->idiag_inode, sizeof *name);
        inet_name(name, socket);
        name->kind = socket->id.idiag_dport == 0              ? DESCRIPTOR_LISTENER
                     : is_listened_on[socket->id.idiag_sport] ? DESCRIPTOR_INCOMING
                                                              : DESCRIPTOR_OUTGOING;
        is_listened_on[socket->id.idiag_sport] |= name->kind == DESCRIPTOR_LISTENER;
    }
}

/* Names it if it has a path, and otherwise returns its peer's inode, or 0. */
static uint32_t unix_read(int fd, uint32_t inode, struct socket_name *name, struct buffer *replies)
{
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_ino = inode,
                                    .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    diagnostics_ask(fd, 0, &request, sizeof request, replies);
    const struct nlmsghdr *head = reply_next(replies, &(size_t){0});
    if (!head)
        return 0;
    const struct unix_diag_msg *socket = NLMSG_DATA(head);
    bool is_listener = socket->udiag_state == TCP_LISTEN;
    uint32_t peer = 0;
    int left = (int)(head->nlmsg_len - NLMSG_LENGTH(sizeof *socket));
    for (const struct rtattr *at = (const void *)(socket + 1); RTA_OK(at, left);
         at = RTA_NEXT(at, left)) {
        const char *value = RTA_DATA(at);
        if (at->rta_type == UNIX_DIAG_PEER)
            memcpy(&peer, value, sizeof peer);
        if (at->rta_type != UNIX_DIAG_NAME || RTA_PAYLOAD(at) == 0)
            continue;
        name->kind = is_listener ? DESCRIPTOR_LISTENER : DESCRIPTOR_INCOMING;
        snprintf(name->text, sizeof name->text, "%s%c%.*s", is_listener ? "listener " : "",
                 value[0] ? value[0] : '@', (int)RTA_PAYLOAD(at) - 1, value + 1);
        return 0;
    }
    return peer;
}

const struct socket_name *sockets_name(struct sockets *sockets, pid_t tid, const char *link,
                                       uint32_t inode)
{
    struct socket_name *name = id_map_get(&sockets->by_inode, inode);
    if (name)
        return name;
    if (sockets->by_inode.count > KEPT_MAX)
        sockets_release(sockets);
    name = id_map_enter(&sockets->by_inode, inode, sizeof *name);
    name->kind = DESCRIPTOR_OTHER;
    snprintf(name->text, sizeof name->text, "socket:[%u]", inode);

    char protocol[32] = ""; /* Such as "TCP", "UDPv6" or "UNIX-STREAM". */
    getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1);
    bool is_tcp = strncmp(protocol, "TCP", 3) == 0;
    int fd = diagnostics_open(tid);
    struct buffer replies = {0};
    if (is_tcp || strncmp(protocol, "UDP", 3) == 0) {
        inet_read(sockets, fd, strstr(protocol, "v6") ? AF_INET6 : AF_INET,
                  is_tcp ? IPPROTO_TCP : IPPROTO_UDP, &replies);
    } else {
        /* Of a connection's two ends, the one that was accepted has the path. */
        uint32_t peer = unix_read(fd, inode, name, &replies);
        if (peer != 0 && unix_read(fd, peer, name, &replies) == 0 &&
            name->kind == DESCRIPTOR_INCOMING)
            name->kind = DESCRIPTOR_OUTGOING;
    }
    buffer_release(&replies);
    close(fd);
    return name;
}

void sockets_release(struct sockets *sockets)
{
    id_map_release(&sockets->by_inode, free);
}
