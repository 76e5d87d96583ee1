#include "daemon/server/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/server/log.h"
#include "proto/base/descriptors.h"

enum {
    VECTORS_MAX = 128,
    DESCRIPTORS_MAX = 253, /* The most that the kernel lets one message carry. */
    SEND_BUFFER_BYTES = 1 << 20,
    /* A write costs as much as a thousand records, so small ones keep this far apart. */
    SMALL_WRITE_BYTES = 16 << 10,
    SMALL_WRITE_PAUSE_MS = 3,
    SLOW_READ_NS = 200 * 1000,
};

struct connection {
    uv_poll_t poll;
    struct connections *connections;
    struct list link;
    struct list gather_link;
    uint64_t written_ms;
    struct list waiting_link;
    struct peer *peer;
    enum peer_role role;
    int fd;
    int events;
    bool is_full;
    bool is_slow; /* Its last read was. */
};

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void connection_close(struct connection *connection)
{
    list_remove(&connection->link);
    list_remove(&connection->gather_link);
    list_remove(&connection->waiting_link);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    peer_free(connection->peer);
    close(connection->fd);
}

static void connection_read(struct connection *connection)
{
    DESCRIPTORS_ROOM(control, DESCRIPTORS_MAX);
    struct iovec vector = {connection->connections->input, CONNECTION_READ_BYTES};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    /* With no room for them, the kernel discards the descriptors that a subscriber passes. */
    if (connection->role == PEER_PRODUCER) {
        message.msg_control = control;
        message.msg_controllen = CMSG_LEN(DESCRIPTORS_MAX * sizeof(int));
    }
    uint64_t start_ns = uv_hrtime();
    ssize_t size = recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC);
    if (size > 0) {
        int fds[DESCRIPTORS_MAX];
        size_t fd_count = descriptors_take(&message, fds);
        peer_feed(connection->peer, vector.iov_base, (size_t)size, fds, fd_count);
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        peer_end_input(connection->peer);
    }
    uint64_t spent_ns = uv_hrtime() - start_ns;
    peer_charge_time(connection->peer, spent_ns);
    connection->is_slow = spent_ns > SLOW_READ_NS;
}

/* However many flood, a turn of the loop stays short, and a quiet peer is read in each. */
static void connection_read_or_wait(struct connection *connection)
{
    struct connections *connections = connection->connections;
    if (connection->is_slow && connection->role == PEER_PRODUCER && connections->is_fair)
        list_append(&connections->waiting, &connection->waiting_link);
    else
        connection_read(connection);
}

static void connection_write(struct connection *connection)
{
    struct iovec vectors[VECTORS_MAX];
    struct msghdr message = {.msg_iov = vectors};
    while (!connection->is_full &&
           (message.msg_iovlen = peer_output(connection->peer, vectors, VECTORS_MAX)) > 0) {
        ssize_t size = sendmsg(connection->fd, &message, MSG_NOSIGNAL);
        connection->written_ms = uv_now(connection->connections->loop);
        if (size >= 0)
            peer_consume_output(connection->peer, (size_t)size);
        else if (errno == EAGAIN)
            connection->is_full = true;
        else if (errno != EINTR)
            peer_lose_output(connection->peer);
    }
}

static void connection_update(struct connection *connection);

static void on_events(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = poll->data;
    struct connections *connections = connection->connections;
    /* libuv has stopped the handle. What the peer sent before it went can still be read. */
    if (status < 0)
        connection->events = 0;

    if (status < 0 || events & UV_WRITABLE)
        connection->is_full = false;
    if ((status < 0 || events & UV_READABLE) && peer_wants_input(connection->peer))
        connection_read_or_wait(connection);
    if (status < 0 || events & UV_PRIORITIZED)
        peer_lose_output(connection->peer);
    connection_update(connection);
    connections_service(connections);
}

static int events_wanted(const struct connection *connection)
{
    int events = (peer_wants_input(connection->peer) ? UV_READABLE : 0) |
                 (connection->is_full ? UV_WRITABLE : 0);
    /* A subscriber may shut down its sending side. This never fires for that, but for a close. */
    return events == 0 && connection->role == PEER_SUBSCRIBER ? UV_PRIORITIZED : events;
}

static void on_gathered(uv_timer_t *timer)
{
    struct connections *connections = timer->data;
    for (struct list *link; (link = list_pop(&connections->gathering));) {
        struct connection *connection = CONTAINER_OF(link, struct connection, gather_link);
        connection_write(connection);
        connection_update(connection);
    }
}

static bool output_should_gather(const struct connection *connection)
{
    struct iovec next;
    return connection->role == PEER_SUBSCRIBER && peer_output(connection->peer, &next, 1) > 0 &&
           peer_output_bytes(connection->peer) < SMALL_WRITE_BYTES && !connection->is_full &&
           !peer_is_done(connection->peer) &&
           uv_now(connection->connections->loop) - connection->written_ms < SMALL_WRITE_PAUSE_MS;
}

static void connection_update(struct connection *connection)
{
    struct connections *connections = connection->connections;
    if (!output_should_gather(connection)) {
        connection_write(connection);
    } else {
        if (list_is_empty(&connections->gathering))
            uv_timer_start(&connections->gather_timer, on_gathered, SMALL_WRITE_PAUSE_MS, 0);
        list_append(&connections->gathering, &connection->gather_link);
    }
    struct iovec next;
    bool has_output = peer_output(connection->peer, &next, 1) > 0;
    connection->is_full &= has_output;
    if (peer_is_done(connection->peer) && (!has_output || connection->role == PEER_PRODUCER)) {
        connection_close(connection);
        return;
    }
    int events = events_wanted(connection);
    if (events != connection->events)
        uv_poll_start(&connection->poll, events, on_events);
    connection->events = events;
}

void connections_open(struct connections *connections, uv_loop_t *loop)
{
    connections->loop = loop;
    list_init(&connections->all);
    list_init(&connections->waiting);
    list_init(&connections->gathering);
    uv_timer_init(loop, &connections->gather_timer);
    connections->gather_timer.data = connections;
}

void connections_add(struct connections *connections, int fd, enum peer_role role,
                     const struct peer_identity *identity)
{
    struct connection *connection = calloc(1, sizeof *connection);
    int error = connection ? uv_poll_init(connections->loop, &connection->poll, fd) : UV_ENOMEM;
    if (error) {
        log_warning("cannot take a connection: %s", uv_strerror(error));
        free(connection);
        close(fd);
        return;
    }
    int send_buffer_bytes = SEND_BUFFER_BYTES;
    if (role == PEER_SUBSCRIBER)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &send_buffer_bytes, sizeof send_buffer_bytes);

    connection->poll.data = connection;
    connection->connections = connections;
    connection->role = role;
    connection->fd = fd;
    list_init(&connection->link);
    list_init(&connection->gather_link);
    list_init(&connection->waiting_link);
    list_append(&connections->all, &connection->link);
    connection->peer = engine_accept(connections->engine, role, identity, connection);
}

/* NULL if none waits. */
static struct connection *next_in_turn(const struct connections *connections)
{
    struct connection *next = NULL;
    LIST_FOR_EACH (connection, connection, &connections->waiting, waiting_link)
        if (!next || peer_precedes(connection->peer, next->peer))
            next = connection;
    return next;
}

/* Only one, since it may at once have more input and still precede the others. */
bool connections_take_turns(struct connections *connections)
{
    struct connection *connection = next_in_turn(connections);
    if (!connection)
        return false;
    list_remove(&connection->waiting_link);
    if (peer_wants_input(connection->peer))
        connection_read(connection);
    connection_update(connection);
    connections_service(connections);
    return !list_is_empty(&connections->waiting);
}

bool connections_service(struct connections *connections)
{
    bool changed = false;
    for (void *owner; (owner = engine_next_changed(connections->engine)); changed = true)
        connection_update(owner);
    return changed;
}

void connections_close(struct connections *connections)
{
    LIST_FOR_EACH (connection, connection, &connections->all, link)
        connection_close(connection);
    uv_close((uv_handle_t *)&connections->gather_timer, NULL);
}
