#include "daemon/server/acceptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/server/log.h"
#include "proto/frames/frames.h"
#include "proto/ingest/ingest_parser.h"

enum { ACCEPTS_PER_TURN = 64, RETRY_MS = 100 };

static const char NO_DESCRIPTORS[] = "the daemon has run out of file descriptors";

static bool has_group(int fd, gid_t group)
{
    socklen_t size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return false;
    gid_t *groups = malloc(size);
    bool found = false;
    if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0)
        for (size_t i = 0; i < size / sizeof *groups; i++)
            found |= groups[i] == group;
    free(groups);
    return found;
}

static void peer_admit(struct acceptor *acceptor, int fd)
{
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
        log_warning("cannot identify a peer: %s", strerror(errno));
        close(fd);
        return;
    }
    const struct server_settings *settings = acceptor->settings;
    /* A private daemon's sockets are its owner's, who may have it trace a command under sudo. */
    bool is_owner = settings->limits.lossless && credentials.uid == geteuid();
    bool is_admin = settings->has_admin_group && (credentials.gid == settings->admin_group ||
                                                  has_group(fd, settings->admin_group));
    struct peer_identity identity = {(uint32_t)credentials.pid, credentials.uid,
                                     credentials.uid == 0 || is_owner || is_admin};
    connections_add(acceptor->connections, fd, acceptor->role, &identity);
}

static void spare_open(struct acceptor *acceptor)
{
    if (acceptor->spare_fd < 0)
        acceptor->spare_fd = fcntl(acceptor->fd, F_DUPFD_CLOEXEC, 0);
}

/* Returns false, with errno set, if there was no peer to refuse. */
static bool peer_refuse(struct acceptor *acceptor)
{
    close(acceptor->spare_fd);
    acceptor->spare_fd = -1;
    int fd = accept4(acceptor->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return false;

    struct buffer reply = {0};
    if (acceptor->role == PEER_SUBSCRIBER)
        frame_write_error(&reply, "limit", NO_DESCRIPTORS, 0);
    else
        ingest_write(&reply, INGEST_ERROR, NULL, 0, NO_DESCRIPTORS, strlen(NO_DESCRIPTORS));
    send(fd, reply.data, reply.size, MSG_NOSIGNAL);
    buffer_release(&reply);
    close(fd);
    log_warning("refused a peer: %s; raise LimitNOFILE", NO_DESCRIPTORS);
    /* A private daemon logs no warnings, and is trusted to lose nothing. */
    if (acceptor->settings->limits.lossless && !acceptor->has_refused)
        log_error("some processes go untraced: %s; raise ulimit -n", NO_DESCRIPTORS);
    acceptor->has_refused = true;
    return true;
}

static void on_waiting(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    acceptor_take(poll->data, ACCEPTS_PER_TURN);
}

static void on_retry(uv_timer_t *timer)
{
    struct acceptor *acceptor = timer->data;
    uv_poll_start(&acceptor->poll, UV_READABLE, on_waiting);
}

/* Returns false, with errno set, if it took none. */
static bool one_take(struct acceptor *acceptor)
{
    spare_open(acceptor);
    int fd = accept4(acceptor->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        peer_admit(acceptor, fd);
        return true;
    }
    if ((errno == EMFILE || errno == ENFILE) && acceptor->spare_fd >= 0)
        return peer_refuse(acceptor);
    return errno == ECONNABORTED || errno == EINTR;
}

void acceptor_take(struct acceptor *acceptor, unsigned most)
{
    if (!acceptor->is_open)
        return;
    unsigned taken = 0;
    while (taken < most && one_take(acceptor))
        taken++;
    if (taken < most && errno != EAGAIN) {
        log_warning("cannot accept a peer: %s", strerror(errno));
        uv_poll_stop(&acceptor->poll);
        uv_timer_start(&acceptor->retry, on_retry, RETRY_MS, 0);
    }
    spare_open(acceptor);
}

int acceptor_open(struct acceptor *acceptor)
{
    int error = uv_poll_init(acceptor->connections->loop, &acceptor->poll, acceptor->fd);
    if (error)
        return error;
    uv_timer_init(acceptor->connections->loop, &acceptor->retry);
    acceptor->poll.data = acceptor;
    acceptor->retry.data = acceptor;
    acceptor->is_open = true;
    acceptor->spare_fd = -1;
    spare_open(acceptor);
    return uv_poll_start(&acceptor->poll, UV_READABLE, on_waiting);
}

void acceptor_close(struct acceptor *acceptor)
{
    if (!acceptor->is_open)
        return;
    acceptor->is_open = false;
    uv_close((uv_handle_t *)&acceptor->poll, NULL);
    uv_close((uv_handle_t *)&acceptor->retry, NULL);
    if (acceptor->spare_fd >= 0)
        close(acceptor->spare_fd);
}
