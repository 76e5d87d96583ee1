/*
 * A live producer that a test drives message by message, to send what the library never would.
 * It is written from docs/protocol.md alone. Its pid is the test's.
 */
#pragma once

#include <stdint.h>

#include "peer.h"

enum mock_type {
    MOCK_HELLO = 1,
    MOCK_RINGS,
    MOCK_OBJECT,
    MOCK_READY,
    MOCK_THREAD,
    MOCK_THREAD_NAME,
    MOCK_DATA,
    MOCK_THREAD_END,
    MOCK_EVENT_TYPE,
    MOCK_PATCHED,
    MOCK_GOODBYE = 13,
    MOCK_NAMESPACES = 16,
    MOCK_PATCH = 64,
    MOCK_ERROR,
};

enum { MOCK_TID = 7 };

/* Connects, and says HELLO. */
struct peer *mock_connect(const char *name);
/* Says READY, answers the PATCH, and starts thread MOCK_TID in slot 0. */
struct peer *mock_ready(struct peer *mock);
#define mock_start(name) mock_ready(mock_connect(name))

/* All that send return false if the daemon has closed. */
bool mock_send(struct peer *mock, enum mock_type type, const void *body, size_t size);
/* RINGS, or OBJECT for the executable. Closes `fd`. */
bool mock_pass(struct peer *mock, enum mock_type type, int fd);
/* Passes a YAML map of the functions f1, f2 and so on. */
bool mock_pass_map(struct peer *mock, uint32_t function_count);
bool mock_thread(struct peer *mock, uint32_t slot, uint32_t tid);
bool mock_data(struct peer *mock, uint32_t slot, const void *records, size_t size);
/* In slot 0: an entry and an exit for each call, going round the ids from 1 to `function_count`. */
bool mock_calls(struct peer *mock, size_t count, uint32_t function_count);
bool mock_event(struct peer *mock, const void *payload, size_t size);
/* That many, in one message. */
bool mock_events(struct peer *mock, size_t count, const void *payload, size_t size);

/* Passes over other messages, and gives the body; or NULL once the other side has closed. */
const char *mock_wait(struct peer *mock, enum mock_type wanted);
/* Waits for a PATCH, and gives its serial. */
uint64_t mock_wait_patch(struct peer *mock);
bool mock_answer(struct peer *mock, uint64_t serial);
/* Waits for the ERROR, and gives its text. */
const char *mock_wait_error(struct peer *mock);
/* Says GOODBYE, and waits until the daemon has taken everything. */
void mock_finish(struct peer *mock);

/* An FDR function record, one tick after the last. */
static inline uint64_t mock_record(uint32_t id, bool is_exit)
{
    return UINT64_C(1) << 32 | id << 4 | is_exit << 1;
}
