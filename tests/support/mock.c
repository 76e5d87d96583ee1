#include "mock.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test.h"

enum { CALLS_PER_MESSAGE = 4096, MONOTONIC_SOURCE = 1, CUSTOM_EVENT_BYTE = 5 << 1 | 1 };

struct header {
    uint32_t size;
    uint16_t type;
    uint16_t descriptors;
};

/* Sends a header and the start of its body. `more` bytes are to follow. */
static bool message_begin(struct peer *mock, enum mock_type type, const void *body, size_t size,
                          size_t more)
{
    struct header header = {(uint32_t)(size + more), type, 0};
    return peer_write(mock, &header, sizeof header) && peer_write(mock, body, size);
}

bool mock_send(struct peer *mock, enum mock_type type, const void *body, size_t size)
{
    return message_begin(mock, type, body, size, 0);
}

struct peer *mock_connect(const char *name)
{
    struct peer *mock = peer_connect("ingest.sock");
    uint16_t hello[4] = {1, MONOTONIC_SOURCE};
    if (peer_write(mock, "xrayd-in", 8) &&
        message_begin(mock, MOCK_HELLO, hello, sizeof hello, strlen(name)))
        peer_write(mock, name, strlen(name));
    return mock;
}

struct peer *mock_ready(struct peer *mock)
{
    ck_assert(mock_send(mock, MOCK_READY, NULL, 0));
    ck_assert(mock_answer(mock, mock_wait_patch(mock)));
    ck_assert(mock_thread(mock, 0, MOCK_TID));
    return mock;
}

bool mock_pass(struct peer *mock, enum mock_type type, int fd)
{
    ck_assert_int_ge(fd, 0);
    struct header message[2] = {{type == MOCK_OBJECT ? 8 : 0, type, 1}};
    bool sent = peer_write_fds(mock, message, sizeof *message + message->size, &fd, 1);
    close(fd);
    return sent;
}

bool mock_pass_map(struct peer *mock, uint32_t function_count)
{
    const char *path = scratch_path(test_format("%u.map.yaml", function_count));
    FILE *map = fopen(path, "wxe");
    for (uint32_t id = 1; map && id <= function_count; id++)
        fprintf(map,
                "- { id: %u, address: %u, function: %u, kind: function-enter, "
                "always-instrument: true, function-name: f%u }\n",
                id, 16 * id, 16 * id, id);
    if (map)
        fclose(map);
    return mock_pass(mock, MOCK_OBJECT, open(path, O_RDONLY | O_CLOEXEC));
}

bool mock_thread(struct peer *mock, uint32_t slot, uint32_t tid)
{
    uint32_t thread[6] = {slot, tid};
    return mock_send(mock, MOCK_THREAD, thread, sizeof thread);
}

bool mock_data(struct peer *mock, uint32_t slot, const void *records, size_t size)
{
    uint32_t data[4] = {slot};
    return message_begin(mock, MOCK_DATA, data, sizeof data, size) &&
           peer_write(mock, records, size);
}

bool mock_calls(struct peer *mock, size_t count, uint32_t function_count)
{
    uint64_t records[2 * CALLS_PER_MESSAGE];
    for (size_t done = 0; done < count;) {
        size_t size = 0;
        for (; done < count && size < COUNT_OF(records); done++) {
            records[size++] = mock_record(done % function_count + 1, false);
            records[size++] = mock_record(done % function_count + 1, true);
        }
        if (!mock_data(mock, 0, records, size * sizeof *records))
            return false;
    }
    return true;
}

bool mock_event(struct peer *mock, const void *payload, size_t size)
{
    uint64_t start[4] = {0, 0, CUSTOM_EVENT_BYTE | (uint64_t)size << 8};
    return message_begin(mock, MOCK_DATA, start, sizeof start, size) &&
           peer_write(mock, payload, size);
}

bool mock_events(struct peer *mock, size_t count, const void *payload, size_t size)
{
    uint64_t head[2] = {CUSTOM_EVENT_BYTE | (uint64_t)size << 8};
    size_t each = sizeof head + size;
    char *records = test_alloc(count * each);
    for (size_t i = 0; i < count; i++)
        memcpy(mempcpy(records + i * each, head, sizeof head), payload, size);
    return mock_data(mock, 0, records, count * each);
}

/* The body and a terminator. An ERROR that is not wanted fails the test. */
const char *mock_wait(struct peer *mock, enum mock_type wanted)
{
    for (struct header header; peer_read(mock, &header, sizeof header);) {
        char *body = test_alloc(header.size + 1);
        ck_assert(peer_read(mock, body, header.size));
        if (header.type == wanted)
            return body;
        if (header.type == MOCK_ERROR)
            test_fail("the daemon refused the producer: %s", body);
    }
    return NULL;
}

uint64_t mock_wait_patch(struct peer *mock)
{
    const char *body = mock_wait(mock, MOCK_PATCH);
    if (!body)
        test_fail("the daemon closed the producer's connection before PATCH");
    uint64_t serial;
    memcpy(&serial, body, sizeof serial);
    return serial;
}

bool mock_answer(struct peer *mock, uint64_t serial)
{
    uint64_t patched[2] = {serial, 1};
    return mock_send(mock, MOCK_PATCHED, patched, sizeof patched);
}

const char *mock_wait_error(struct peer *mock)
{
    const char *text = mock_wait(mock, MOCK_ERROR);
    if (!text)
        test_fail("the daemon closed the producer's connection with no ERROR");
    return text;
}

void mock_finish(struct peer *mock)
{
    mock_send(mock, MOCK_GOODBYE, NULL, 0);
    ck_assert_ptr_null(mock_wait(mock, MOCK_HELLO));
    peer_close(mock);
}
