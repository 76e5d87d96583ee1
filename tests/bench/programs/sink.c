/*
 * Subscribers that walk every row, and share no code with the product. It reads frames
 * from the connected sockets that its arguments number, until each has seen a process end.
 *
 * It prints "rows COUNT GAPS" for each socket. A payload of eight bytes is taken for a time from
 * CLOCK_MONOTONIC, and gives a line "latency NS".
 */
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SOCKETS_MAX = 128, BUFFER_BYTES = 8 << 20, READ_BYTES = 256 << 10, TIMEOUT_MS = 60000 };

struct stream {
    uint8_t *buffer;
    size_t size;
    unsigned long rows, gaps;
    bool has_ended;
};

/* The start of a msgpack value. */
struct item {
    size_t header_bytes;
    size_t body_bytes;
    size_t children;
};

struct frame {
    const uint8_t *type, *state;
    size_t rows;
    int64_t sent_ns[1024];
    size_t sent_count;
};

static size_t big_endian(const uint8_t *bytes, size_t size)
{
    size_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

/* It may look up to four bytes beyond the data, where the buffer has room. */
static inline struct item item_at(const uint8_t *at)
{
    uint8_t tag = *at;
    if (tag < 0x80 || tag >= 0xe0 || (tag >= 0xc0 && tag <= 0xc3))
        return (struct item){1, 0, 0};
    if (tag < 0xa0)
        return (struct item){1, 0, (size_t)(tag & 15) << (tag < 0x90)};
    if (tag < 0xc0)
        return (struct item){1, tag & 31, 0};
    if (tag >= 0xca && tag <= 0xd3)
        return (struct item){1, (size_t)1 << (tag & 3), 0};
    if (tag >= 0xdc) {
        size_t width = tag & 1 ? 4 : 2;
        return (struct item){1 + width, 0, big_endian(at + 1, width) << (tag >= 0xde)};
    }
    if (tag > 0xc6 && tag < 0xd9)
        errx(1, "unexpected msgpack type %#x", tag);
    size_t width = (size_t)1 << (tag - (tag <= 0xc6 ? 0xc4 : 0xd9));
    return (struct item){1 + width, big_endian(at + 1, width), 0};
}

/* Visits each part of one value. Returns its end, or NULL if it has not all arrived. */
static const uint8_t *value_walk(const uint8_t *at, const uint8_t *end, struct frame *frame)
{
    for (size_t pending = 1; pending > 0; pending--) {
        struct item item = at < end ? item_at(at) : (struct item){1, 0, 0};
        if (item.header_bytes + item.body_bytes > (size_t)(end - at))
            return NULL;
        bool is_time = *at >= 0xc4 && *at <= 0xc6 && item.body_bytes == sizeof(int64_t);
        if (is_time && frame->sent_count < sizeof frame->sent_ns / sizeof(int64_t))
            memcpy(&frame->sent_ns[frame->sent_count++], at + item.header_bytes, sizeof(int64_t));
        at += item.header_bytes + item.body_bytes;
        pending += item.children;
    }
    return at;
}

static bool is_text(const uint8_t *at, const char *text)
{
    if (!at)
        return false;
    struct item item = item_at(at);
    return item.body_bytes == strlen(text) &&
           memcmp(at + item.header_bytes, text, item.body_bytes) == 0;
}

static const uint8_t *frame_walk(const uint8_t *at, const uint8_t *end, struct frame *frame)
{
    struct item map = item_at(at);
    if (map.header_bytes > (size_t)(end - at))
        return NULL;
    at += map.header_bytes;
    for (size_t i = 0; i < map.children; i += 2) {
        const uint8_t *key = at, *value = value_walk(key, end, frame);
        at = value ? value_walk(value, end, frame) : NULL;
        if (!at)
            return NULL;
        if (is_text(key, "type"))
            frame->type = value;
        else if (is_text(key, "state"))
            frame->state = value;
        else if (is_text(key, "rows"))
            frame->rows = item_at(value).children;
    }
    return at;
}

static void frame_count(struct stream *stream, const struct frame *frame)
{
    if (is_text(frame->type, "records") || is_text(frame->type, "calls"))
        stream->rows += frame->rows;
    stream->gaps += is_text(frame->type, "gap");
    stream->has_ended |= frame->state && !is_text(frame->state, "started");

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (size_t i = 0; i < frame->sent_count; i++)
        printf("latency %lld\n", now.tv_sec * 1000000000LL + now.tv_nsec - frame->sent_ns[i]);
}

static void stream_read(struct stream *stream, int fd)
{
    if (stream->size + 2 * READ_BYTES > BUFFER_BYTES)
        errx(1, "a frame is too large");
    ssize_t count = read(fd, stream->buffer + stream->size, READ_BYTES);
    if (count <= 0)
        errx(1, "the daemon closed the connection");
    const uint8_t *at = stream->buffer, *end = at + stream->size + count;
    while (at < end) {
        struct frame frame;
        frame.type = frame.state = NULL;
        frame.rows = frame.sent_count = 0;
        const uint8_t *next = frame_walk(at, end, &frame);
        if (!next)
            break;
        frame_count(stream, &frame);
        at = next;
    }
    stream->size = (size_t)(end - at);
    memmove(stream->buffer, at, stream->size);
}

int main(int argc, char **argv)
{
    static struct stream streams[SOCKETS_MAX];
    static struct pollfd sockets[SOCKETS_MAX];
    int count = argc - 1;
    if (count > SOCKETS_MAX)
        errx(2, "too many sockets");
    for (int i = 0; i < count; i++) {
        sockets[i] = (struct pollfd){.fd = (int)strtol(argv[i + 1], NULL, 10), .events = POLLIN};
        streams[i].buffer = calloc(1, BUFFER_BYTES);
        if (!streams[i].buffer)
            errx(1, "out of memory");
    }
    for (int open = count; open > 0;) {
        if (poll(sockets, (nfds_t)count, TIMEOUT_MS) <= 0)
            errx(1, "nothing arrives");
        for (int i = 0; i < count; i++) {
            if (!sockets[i].revents)
                continue;
            stream_read(&streams[i], sockets[i].fd);
            sockets[i].fd = streams[i].has_ended ? -1 : sockets[i].fd;
            open -= streams[i].has_ended;
        }
    }
    for (int i = 0; i < count; i++)
        printf("rows %lu %lu\n", streams[i].rows, streams[i].gaps);
    return 0;
}
