#include "peer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "rows.h"
#include "test.h"

enum { READ_BYTES = 65536, FDS_MAX = 64 };

void peer_close(struct peer *peer)
{
    if (peer->fd >= 0)
        close(peer->fd);
    peer->fd = -1;
}

static void peer_release(void *argument)
{
    struct peer *peer = argument;
    peer_close(peer);
    msgpack_unpacked_destroy(&peer->frame);
    msgpack_unpacker_destroy(&peer->unpacker);
}

static struct peer *peer_adopt(int fd)
{
    struct peer *peer = test_alloc(sizeof *peer);
    peer->fd = fd;
    struct timeval timeout = {.tv_sec = WAIT_TIMEOUT_MS / 1000};
    setsockopt(peer->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(peer->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (!msgpack_unpacker_init(&peer->unpacker, READ_BYTES))
        test_fail("out of memory");
    msgpack_unpacked_init(&peer->frame);
    test_defer(peer_release, peer);
    return peer;
}

struct peer *peer_connect(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s",
             name[0] == '/' ? name : scratch_path(name));
    struct peer *peer = peer_adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(peer->fd, (struct sockaddr *)&address, sizeof address) != 0)
        test_fail("cannot connect to %s: %s", address.sun_path, strerror(errno));
    return peer;
}

struct peer *peer_accept(int listener)
{
    int fd;
    WAIT_UNTIL((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0);
    return peer_adopt(fd);
}

int socket_serve(const char *path, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        (type != SOCK_DGRAM && listen(fd, SOMAXCONN) != 0))
        test_fail("cannot serve %s: %s", path, strerror(errno));
    return fd;
}

/* The bytes that a send or a receive moved, or 0 if the other side has closed. */
static size_t moved_bytes(ssize_t result, const char *verb)
{
    if (result < 0 && errno != EPIPE && errno != ECONNRESET)
        test_fail("cannot %s: %s", verb, errno == EAGAIN ? "timed out" : strerror(errno));
    return result < 0 ? 0 : (size_t)result;
}

bool peer_write(struct peer *peer, const void *bytes, size_t size)
{
    for (size_t done = 0, count; done < size; done += count) {
        count = moved_bytes(send(peer->fd, (const char *)bytes + done, size - done, 0), "send");
        if (count == 0)
            return false;
    }
    return true;
}

bool peer_write_fds(struct peer *peer, const void *bytes, size_t size, const int *fds,
                    size_t fd_count)
{
    if (fd_count == 0)
        return peer_write(peer, bytes, size);
    ck_assert_uint_le(fd_count, FDS_MAX);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(FDS_MAX * sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(fd_count * sizeof(int))};
    struct cmsghdr *header = (struct cmsghdr *)control;
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(fd_count * sizeof(int));
    memcpy(CMSG_DATA(header), fds, fd_count * sizeof(int));
    size_t count = moved_bytes(sendmsg(peer->fd, &message, 0), "send");
    return count > 0 && peer_write(peer, (const char *)bytes + count, size - count);
}

static size_t peer_receive(struct peer *peer, void *bytes, size_t size)
{
    return moved_bytes(TEMP_FAILURE_RETRY(recv(peer->fd, bytes, size, 0)), "receive");
}

bool peer_read(struct peer *peer, void *bytes, size_t size)
{
    for (size_t done = 0, count; done < size; done += count) {
        count = peer_receive(peer, (char *)bytes + done, size - done);
        if (count == 0)
            return false;
    }
    return true;
}

const char *peer_read_all(struct peer *peer, size_t *size)
{
    msgpack_sbuffer all;
    msgpack_sbuffer_init(&all);
    char chunk[READ_BYTES];
    for (size_t count; (count = peer_receive(peer, chunk, sizeof chunk)) > 0;)
        msgpack_sbuffer_write(&all, chunk, count);
    char *bytes = test_alloc(all.size + 1);
    if (all.size > 0)
        memcpy(bytes, all.data, all.size);
    if (size)
        *size = all.size;
    msgpack_sbuffer_destroy(&all);
    return bytes;
}

static void pack_json(msgpack_packer *packer, json_t *value)
{
    const char *key;
    json_t *member;
    if (json_is_object(value)) {
        msgpack_pack_map(packer, json_object_size(value));
        json_object_foreach (value, key, member) {
            msgpack_pack_str_with_body(packer, key, strlen(key));
            pack_json(packer, member);
        }
    } else if (json_is_array(value)) {
        msgpack_pack_array(packer, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            pack_json(packer, json_array_get(value, i));
    } else if (json_is_string(value)) {
        msgpack_pack_str_with_body(packer, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        msgpack_pack_int64(packer, json_integer_value(value));
    } else if (json_is_real(value)) {
        msgpack_pack_double(packer, json_real_value(value));
    } else if (json_is_boolean(value)) {
        (json_is_true(value) ? msgpack_pack_true : msgpack_pack_false)(packer);
    } else {
        msgpack_pack_nil(packer);
    }
}

const void *peer_encode(const char *value, size_t *size)
{
    msgpack_sbuffer bytes;
    msgpack_packer packer;
    msgpack_sbuffer_init(&bytes);
    msgpack_packer_init(&packer, &bytes, msgpack_sbuffer_write);
    pack_json(&packer, row_parse(value));
    test_defer(free, bytes.data);
    *size = bytes.size;
    return bytes.data;
}

void peer_send(struct peer *peer, const char *request)
{
    size_t size = 0;
    const void *bytes = peer_encode(request, &size);
    peer_write(peer, bytes, size);
}

struct peer *peer_request(const char *request)
{
    struct peer *peer = peer_connect("subscribe.sock");
    peer_send(peer, request);
    return peer;
}

struct peer *peer_subscribe(const char *request)
{
    struct peer *peer = peer_request(request);
    assert_row(peer_next_frame(peer), "{'type':'subscribed'}");
    return peer;
}

const msgpack_object *peer_next_object(struct peer *peer)
{
    msgpack_unpacker *unpacker = &peer->unpacker;
    for (;;) {
        msgpack_unpack_return result = msgpack_unpacker_next(unpacker, &peer->frame);
        if (result == MSGPACK_UNPACK_SUCCESS)
            return &peer->frame.data;
        if (result != MSGPACK_UNPACK_CONTINUE)
            test_fail("the daemon sent something that is not msgpack");
        if (!msgpack_unpacker_reserve_buffer(unpacker, READ_BYTES))
            test_fail("out of memory");
        size_t count = peer_receive(peer, msgpack_unpacker_buffer(unpacker), READ_BYTES);
        if (count == 0)
            return NULL;
        msgpack_unpacker_buffer_consumed(unpacker, count);
    }
}

static json_t *object_to_json(const msgpack_object *object);

static json_t *array_to_json(const msgpack_object_array *array)
{
    json_t *result = json_array();
    for (uint32_t i = 0; i < array->size; i++)
        json_array_append_new(result, object_to_json(&array->ptr[i]));
    return result;
}

static json_t *map_to_json(const msgpack_object_map *map)
{
    json_t *result = json_object();
    for (uint32_t i = 0; i < map->size; i++) {
        json_t *key = object_to_json(&map->ptr[i].key);
        json_object_set_new_nocheck(result,
                                    json_is_string(key) ? json_string_value(key) : row_dump(key),
                                    object_to_json(&map->ptr[i].val));
        json_decref(key);
    }
    return result;
}

static json_t *object_to_json(const msgpack_object *object)
{
    const msgpack_object_union *via = &object->via;
    switch (object->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(via->boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(via->i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(via->f64);
    case MSGPACK_OBJECT_STR:
        return json_stringn_nocheck(via->str.size ? via->str.ptr : "", via->str.size);
    case MSGPACK_OBJECT_BIN:
        return json_stringn_nocheck(via->bin.size ? via->bin.ptr : "", via->bin.size);
    case MSGPACK_OBJECT_ARRAY:
        return array_to_json(&via->array);
    case MSGPACK_OBJECT_MAP:
        return map_to_json(&via->map);
    default:
        return json_null();
    }
}

json_t *peer_next_frame(struct peer *peer)
{
    const msgpack_object *object = peer_next_object(peer);
    return object ? row_keep(object_to_json(object)) : NULL;
}

json_t *peer_wait_frame(struct peer *peer, const char *pattern)
{
    json_t *wanted = row_parse(pattern), *frame = NULL;
    for (uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS; now_ms() < deadline_ms;) {
        const msgpack_object *object = peer_next_object(peer);
        if (!object)
            test_fail("the connection closed before %s, after %s", pattern, row_dump(frame));
        json_decref(frame);
        frame = object_to_json(object);
        if (row_matches_value(frame, wanted))
            return row_keep(frame);
    }
    test_fail("timed out waiting for %s", pattern);
}

json_t *frames_parse(const void *bytes, size_t size)
{
    json_t *frames = row_keep(json_array());
    msgpack_unpacked frame;
    msgpack_unpacked_init(&frame);
    for (size_t at = 0; at < size;) {
        if (msgpack_unpack_next(&frame, bytes, size, &at) != MSGPACK_UNPACK_SUCCESS)
            test_fail("the frames are not msgpack at byte %zu", at);
        json_array_append_new(frames, object_to_json(&frame.data));
    }
    msgpack_unpacked_destroy(&frame);
    return frames;
}

json_t *peer_frames(struct peer *peer)
{
    json_t *frames = row_keep(json_array());
    for (const msgpack_object *object; (object = peer_next_object(peer));)
        json_array_append_new(frames, object_to_json(object));
    return frames;
}

bool field_is_text(const msgpack_object *field, const char *text)
{
    return field->type == MSGPACK_OBJECT_STR && field->via.str.size == strlen(text) &&
           memcmp(field->via.str.ptr, text, strlen(text)) == 0;
}

const msgpack_object *frame_field(const msgpack_object *frame, const char *key)
{
    static const msgpack_object absent = {.type = MSGPACK_OBJECT_NIL};
    for (uint32_t i = 0; i < frame->via.map.size; i++)
        if (field_is_text(&frame->via.map.ptr[i].key, key))
            return &frame->via.map.ptr[i].val;
    return &absent;
}
