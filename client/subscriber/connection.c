#include "subscriber/connection.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/sockets.h"

enum { READ_BYTES = 256 << 10 };

__attribute__((format(printf, 2, 3))) static bool fail(struct connection *connection,
                                                       const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(connection->error, sizeof connection->error, format, arguments);
    va_end(arguments);
    return false;
}

/* Returns 0 or an errno. */
static int dial(struct connection *connection, const char *dir, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", dir, name) >=
        sizeof address.sun_path)
        return ENAMETOOLONG;

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        int error = errno;
        close(fd);
        return error;
    }
    connection->fd = fd;
    memcpy(connection->dir, dir, strlen(dir) + 1);
    return 0;
}

static bool is_absent(int error)
{
    return error == ENOENT || error == ECONNREFUSED;
}

static bool explain(struct connection *connection, const char *dir, const char *name, int error)
{
    connection->absent = is_absent(error);
    if (error == 0)
        return true;
    if (connection->absent)
        return fail(connection, "no daemon is running in %s", dir);
    if (error == ENAMETOOLONG)
        return fail(connection, "the path is too long for a socket, which takes 107 bytes: %s/%s",
                    dir, name);
    return fail(connection, "cannot connect to %s/%s: %s", dir, name, strerror(error));
}

static bool dial_defaults(struct connection *connection, const char *name)
{
    int error = dial(connection, SOCKET_DIR_SYSTEM, name);
    const char *runtime = secure_getenv("XDG_RUNTIME_DIR");
    if (error == 0 || !runtime || !*runtime)
        return explain(connection, SOCKET_DIR_SYSTEM, name, error);

    char dir[PATH_MAX];
    snprintf(dir, sizeof dir, "%s/%s", runtime, SOCKET_DIR_USER);
    int user_error = dial(connection, dir, name);
    if (!is_absent(user_error))
        return explain(connection, dir, name, user_error);
    if (!is_absent(error))
        return explain(connection, SOCKET_DIR_SYSTEM, name, error);
    connection->absent = true;
    return fail(connection, "no daemon is running in %s or %s", SOCKET_DIR_SYSTEM, dir);
}

bool connection_dial(struct connection *connection, const char *dir, const char *name)
{
    *connection = CONNECTION_CLOSED;
    if (!dir)
        dir = secure_getenv(SOCKET_DIR_VARIABLE);
    if (!dir || !*dir)
        return dial_defaults(connection, name);
    return explain(connection, dir, name, dial(connection, dir, name));
}

bool connection_send(struct connection *connection, const struct request *request)
{
    struct buffer bytes = {0};
    request_encode(request, &bytes);
    int error = bytes.failed ? ENOMEM : 0;
    for (size_t sent = 0; error == 0 && sent < bytes.size;) {
        ssize_t size = send(connection->fd, bytes.data + sent, bytes.size - sent, MSG_NOSIGNAL);
        if (size >= 0)
            sent += (size_t)size;
        else if (errno != EINTR)
            error = errno;
    }
    buffer_release(&bytes);

    /* A daemon that closed early has said why, and the next read finds that. */
    if (error == 0 || error == EPIPE || error == ECONNRESET)
        return true;
    return fail(connection, "cannot send to the daemon: %s", strerror(error));
}

bool connection_open(struct connection *connection, const char *dir, const struct request *request)
{
    if (!connection_dial(connection, dir, SOCKET_SUBSCRIBE))
        return false;
    connection->reader = frame_reader_new();
    if (connection->reader ? connection_send(connection, request)
                           : fail(connection, "out of memory"))
        return true;
    connection_close(connection);
    return false;
}

void connection_close(struct connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    frame_reader_free(connection->reader);
    connection->fd = -1;
    connection->reader = NULL;
}

enum connection_result connection_read(struct connection *connection, int timeout_ms)
{
    struct pollfd readable = {.fd = connection->fd, .events = POLLIN};
    if (timeout_ms != 0 && poll(&readable, 1, timeout_ms) <= 0)
        return CONNECTION_IDLE;

    uint8_t *room = frame_reader_reserve(connection->reader, READ_BYTES);
    ssize_t size = room ? recv(connection->fd, room, READ_BYTES, MSG_DONTWAIT) : -1;
    if (size > 0) {
        frame_reader_commit(connection->reader, (size_t)size);
        return CONNECTION_READ;
    }
    if (!room)
        fail(connection, "out of memory");
    else if (size == 0 || errno == ECONNRESET)
        fail(connection, "the daemon closed the connection");
    else if (errno == EAGAIN || errno == EINTR)
        return CONNECTION_IDLE;
    else
        fail(connection, "cannot read from the daemon: %s", strerror(errno));
    return CONNECTION_LOST;
}
