/* Descriptors that a peer has passed, which may be anything. */
#pragma once

#include <sys/socket.h>
#include <unistd.h>

/* Closing a socket that lingers would wait for as long as its sender chose. */
static inline void descriptor_discard(int fd)
{
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
    close(fd);
}
