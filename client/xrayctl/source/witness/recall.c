#include "xrayctl/source/witness/recall.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/base/object.h"
#include "proto/base/pack.h"
#include "subscriber/clock.h"
#include "subscriber/connection.h"

/* Under a budget, a process sends its records about every 50 ms. */
enum { PATIENCE_MS = 500, RETRY_US = 10000 };

/* It fits a double, as the numbers of a request must. */
uint64_t recall_token_new(void)
{
    uint64_t token = 0;
    arc4random_buf(&token, sizeof token);
    return token >> 12 | 1;
}

/* `answer` stays nil if none comes. It lasts until both it and the connection are closed. */
static void ask(struct connection *connection, const char *dir, const struct request *question,
                uint64_t deadline_ms, msgpack_unpacked *answer)
{
    msgpack_unpacked_init(answer);
    *connection = CONNECTION_CLOSED;
    if (question->token == 0 || !connection_open(connection, dir, question))
        return;
    const struct frame *frame = NULL;
    while (!(frame = frame_reader_next(connection->reader)))
        if (frame_reader_fault(connection->reader) || clock_left_ms(deadline_ms) == 0 ||
            connection_read(connection, (int)clock_left_ms(deadline_ms)) == CONNECTION_LOST)
            return;
    msgpack_unpack_next(answer, (const char *)frame->bytes, frame->size_bytes, NULL);
}

static uint64_t number_at(const msgpack_object *map, const char *key)
{
    const msgpack_object *value = object_key(map, key);
    return value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? value->via.u64 : 0;
}

uint64_t recall_explained_ns(const struct recall_address *address, uint32_t pid, uint32_t tid)
{
    struct request question = {.op = "recall", .token = address->token, .pid = pid, .tid = tid};
    struct connection connection;
    msgpack_unpacked answer;
    ask(&connection, address->dir, &question, clock_now_ms() + PATIENCE_MS, &answer);
    uint64_t explained_ns = number_at(&answer.data, "explained_ns");
    msgpack_unpacked_destroy(&answer);
    connection_close(&connection);
    return explained_ns;
}

void recall_captured(const struct recall_address *address, uint32_t pid, uint32_t tid,
                     uint64_t time_ns, struct buffer *out)
{
    struct request question = {
        .op = "recall", .token = address->token, .pid = pid, .tid = tid, .time_ns = time_ns};
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    for (bool is_final = false; !is_final;) {
        struct connection connection;
        msgpack_unpacked answer;
        ask(&connection, address->dir, &question, deadline_ms, &answer);
        const msgpack_object *captured = object_key(&answer.data, "captured");
        uint64_t until_ns = number_at(&answer.data, "until_ns");
        is_final = captured->type != MSGPACK_OBJECT_NIL || until_ns == 0 || until_ns >= time_ns ||
                   clock_left_ms(deadline_ms) == 0;
        if (is_final)
            pack_object(out, *captured);
        else
            usleep(RETRY_US);
        msgpack_unpacked_destroy(&answer);
        connection_close(&connection);
    }
}
