#include "xrayctl/source/file/uplink.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "proto/base/descriptors.h"
#include "proto/base/sockets.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"

enum { GATHER_BYTES = 128 << 10, SOCKET_BUFFER_BYTES = 1 << 20 };

/* Reads until the daemon closes. Returns false after passing on an ERROR. */
static bool await_close(const struct uplink *uplink)
{
    char reply[1024] = {0};
    shutdown(uplink->connection.fd, SHUT_WR);
    ssize_t size = 0;
    do
        size = recv(uplink->connection.fd, reply, sizeof reply - 1, MSG_WAITALL);
    while (size < 0 && errno == EINTR);

    struct ingest_header header;
    memcpy(&header, reply, sizeof header);
    if (header.type == INGEST_ERROR)
        message("the daemon refused the trace: %s", reply + sizeof header);
    else if (size < 0)
        message("the daemon went away before it had the whole trace: %s", strerror(errno));
    return size >= 0 && header.type != INGEST_ERROR;
}

static void fail(struct uplink *uplink)
{
    int error = errno;
    uplink->failed = true;
    if (await_close(uplink))
        message("cannot send the trace to the daemon: %s", strerror(error));
}

void uplink_flush(struct uplink *uplink)
{
    struct buffer *unsent = &uplink->unsent;
    if (!uplink->failed &&
        file_write_all(uplink->connection.fd, unsent->data, unsent->size) != unsent->size)
        fail(uplink);
    buffer_clear(unsent);
}

static uint8_t *extend(struct uplink *uplink, size_t size)
{
    uint8_t *room = allocated(buffer_reserve(&uplink->unsent, size));
    uplink->unsent.size += size;
    return room;
}

static void begin_message(struct uplink *uplink, enum ingest_type type, const void *fixed,
                          size_t fixed_bytes, size_t rest_bytes)
{
    if (uplink->unsent.size >= GATHER_BYTES)
        uplink_flush(uplink);
    struct ingest_header header = {(uint32_t)(fixed_bytes + rest_bytes), type, 0};
    memcpy(extend(uplink, sizeof header), &header, sizeof header);
    if (fixed_bytes > 0)
        memcpy(extend(uplink, fixed_bytes), fixed, fixed_bytes);
}

void uplink_send(struct uplink *uplink, enum ingest_type type, const void *fixed,
                 size_t fixed_bytes, const char *text)
{
    size_t length = text ? strlen(text) : 0;
    begin_message(uplink, type, fixed, fixed_bytes, length);
    if (length > 0)
        memcpy(extend(uplink, length), text, length);
}

bool uplink_open(struct uplink *uplink, const char *dir, const char *name)
{
    *uplink = (struct uplink){.connection = CONNECTION_CLOSED};
    if (!connection_dial(&uplink->connection, dir, SOCKET_INGEST)) {
        message("%s", uplink->connection.error);
        return false;
    }
    setsockopt(uplink->connection.fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES},
               sizeof(int));
    memcpy(extend(uplink, INGEST_MAGIC_BYTES), INGEST_MAGIC, INGEST_MAGIC_BYTES);
    struct ingest_hello hello = {.version = INGEST_VERSION, .source = INGEST_REPLAY};
    uplink_send(uplink, INGEST_HELLO, &hello, sizeof hello, name);
    return true;
}

void uplink_send_object(struct uplink *uplink, uint32_t object, const int *fds, size_t fd_count,
                        const struct buffer *planned)
{
    struct {
        struct ingest_header header;
        struct ingest_object body;
    } bytes = {{(uint32_t)(sizeof bytes.body + planned->size),
                planned->size > 0 ? INGEST_PLANNED : INGEST_OBJECT, (uint16_t)fd_count},
               {.object = object}};
    struct msghdr envelope = {.msg_iov = &(struct iovec){&bytes, sizeof bytes}, .msg_iovlen = 1};
    DESCRIPTORS_ROOM(room, INGEST_DESCRIPTORS_MAX);
    descriptors_put(&envelope, room, fds, fd_count);
    uplink_flush(uplink);
    if (!uplink->failed && sendmsg(uplink->connection.fd, &envelope, 0) != (ssize_t)sizeof bytes)
        fail(uplink);
    buffer_append(&uplink->unsent, planned->data, planned->size);
}

uint8_t *uplink_begin_trace(struct uplink *uplink, uint64_t offset, size_t size)
{
    begin_message(uplink, INGEST_TRACE, &offset, sizeof(struct ingest_trace), size);
    return extend(uplink, size);
}

void uplink_send_file(struct uplink *uplink, int fd, uint64_t offset, size_t size)
{
    begin_message(uplink, INGEST_TRACE, &offset, sizeof(struct ingest_trace), size);
    uplink_flush(uplink);
    for (off_t at = (off_t)offset, end = at + (off_t)size; at < end && !uplink->failed;) {
        ssize_t sent = sendfile(uplink->connection.fd, fd, &at, (size_t)(end - at));
        if (sent == 0)
            errno = ENODATA;
        if (sent <= 0 && errno != EINTR)
            fail(uplink);
    }
}

bool uplink_close(struct uplink *uplink, bool say_goodbye)
{
    if (say_goodbye)
        uplink_send(uplink, INGEST_GOODBYE, NULL, 0, NULL);
    uplink_flush(uplink);
    bool taken = !uplink->failed && await_close(uplink);
    connection_close(&uplink->connection);
    buffer_release(&uplink->unsent);
    return taken;
}
