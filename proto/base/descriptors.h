/*
 * Passes file descriptors over a Unix socket, as SCM_RIGHTS. Nothing here calls libc but for
 * memcpy() and memset(), so the producer uses it too. The caller makes the system call.
 */
#pragma once

#include <string.h>
#include <sys/socket.h>

/* Declares `name`, the control data of a message with up to `count` descriptors. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot have them. */
#define DESCRIPTORS_ROOM(name, count)                                                              \
    _Alignas(struct cmsghdr) char name[CMSG_SPACE((count) * sizeof(int))]
/* NOLINTEND(bugprone-macro-parentheses) */

/* Makes `message` carry the descriptors, which it keeps in `room`. */
static inline void descriptors_put(struct msghdr *message, void *room, const int *fds, size_t count)
{
    size_t bytes = count * sizeof *fds;
    message->msg_control = memset(room, 0, CMSG_SPACE(bytes));
    message->msg_controllen = CMSG_SPACE(bytes);
    memcpy(room, &(struct cmsghdr){CMSG_LEN(bytes), SOL_SOCKET, SCM_RIGHTS}, CMSG_LEN(0));
    memcpy((char *)room + CMSG_LEN(0), fds, bytes);
}

/*
 * Copies the descriptors of a received message to `fds`, and returns their count. The kernel gives
 * as many as fit in the message's room, and closes the rest. The socket must ask for no other
 * control data, such as credentials.
 */
static inline size_t descriptors_take(const struct msghdr *message, int *fds)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return 0;
    size_t bytes = header->cmsg_len - CMSG_LEN(0);
    memcpy(fds, CMSG_DATA(header), bytes);
    return bytes / sizeof *fds;
}
