#include "driver.h"

#include <ctype.h>
#include <unistd.h>

#include "proto/ingest/ingest.h"
#include "rig/rig.h"
#include "support/peer.h"

static const char MAP[] =
    "---\n"
    "- { id: 1, address: 0x10, function: 0x10, kind: function-enter, function-name: a }\n"
    "- { id: 2, address: 0x20, function: 0x20, kind: function-enter, function-name: b }\n"
    "- { id: 3, address: 0x30, function: 0x30, kind: function-enter, function-name: c }\n"
    "...\n";

static void engine_finish(void *rig)
{
    close(((struct rig *)rig)->map_fd);
    rig_finish(rig);
}

static void buffer_free(void *buffer)
{
    buffer_release(buffer);
}

struct rig *engine_start(struct limits limits)
{
    struct rig *rig = test_alloc(sizeof *rig + RIG_PEERS * sizeof(struct buffer));
    struct buffer *received = (struct buffer *)(rig + 1);
    for (size_t place = 0; place < RIG_PEERS; place++)
        test_defer(buffer_free, &received[place]);
    rig_start(rig, &limits);
    rig->map_fd = rig_file(MAP, strlen(MAP));
    test_defer(engine_finish, rig);
    return rig;
}

/* No place is used twice, so what a closed peer was sent can still be read. */
struct rig_peer *connect_as(struct rig *rig, enum peer_role role, uint32_t uid)
{
    size_t place = 0;
    while (rig->peers[place].received)
        ck_assert_uint_lt(++place, RIG_PEERS);
    struct rig_peer *peer = rig_peer(rig, place, role, uid);
    peer->received = (struct buffer *)(rig + 1) + place;
    return peer;
}

static void request_send(struct rig *rig, struct rig_peer *subscriber, const char *request)
{
    size_t size;
    const void *bytes = peer_encode(request, &size);
    rig_send(rig, subscriber, bytes, size, -1);
    for (struct rig_peer *peer = rig->peers; peer < rig->peers + RIG_PEERS; peer++)
        if (peer->peer && peer->role == PEER_PRODUCER)
            rig_answer_patch(rig, peer);
}

struct rig_peer *subscribe_as(struct rig *rig, uint32_t uid, const char *request)
{
    struct rig_peer *subscriber = connect_as(rig, PEER_SUBSCRIBER, uid);
    request_send(rig, subscriber, request);
    return subscriber;
}

json_t *frames_of(const struct rig_peer *subscriber)
{
    return frames_parse(subscriber->received->data, subscriber->received->size);
}

json_t *finish(struct rig *rig, struct rig_peer *subscriber)
{
    request_send(rig, subscriber, "{'op':'finish'}");
    ck_assert(subscriber->has_ended);
    return frames_of(subscriber);
}

json_t *rows_of(const json_t *frames, const char *type)
{
    json_t *rows = row_keep(json_array());
    const json_t *matching = rows_matching(frames, test_format("{'type':'%s'}", type));
    for (size_t i = 0; i < json_array_size(matching); i++)
        json_array_extend(rows, json_object_get(json_array_get(matching, i), "rows"));
    return rows;
}

int64_t cell(const json_t *rows, size_t row, size_t column)
{
    const json_t *value = json_array_get(json_array_get(rows, row), column);
    ck_assert(json_is_integer(value));
    return json_integer_value(value);
}

struct program program_start(struct rig *rig, uint32_t uid)
{
    struct rig_peer *peer = connect_as(rig, PEER_PRODUCER, uid);
    struct ingest_hello hello = {.version = INGEST_VERSION, .source = INGEST_LIVE_MONOTONIC};
    struct ingest_thread thread = {.tid = 7};
    rig_send(rig, peer, INGEST_MAGIC, INGEST_MAGIC_BYTES, -1);
    rig_send_message(rig, peer, INGEST_HELLO, &hello, sizeof hello, -1);
    rig_send_message(rig, peer, INGEST_OBJECT, &(struct ingest_object){0},
                     sizeof(struct ingest_object), dup(rig->map_fd));
    rig_send_message(rig, peer, INGEST_READY, "", 0, -1);
    rig_tick(rig, 1);
    /* A second PATCH may follow, once the names are known. */
    rig_answer_patch(rig, peer);
    rig_answer_patch(rig, peer);
    rig_send_message(rig, peer, INGEST_THREAD, &thread, sizeof thread, -1);
    return (struct program){.rig = rig, .peer = peer};
}

static struct buffer data_begin(const struct program *program)
{
    struct buffer body = {0};
    struct ingest_data data = {.fill_percent = program->fill_percent, .dropped = program->dropped};
    buffer_append(&body, &data, sizeof data);
    return body;
}

static void head_publish(const struct program *program)
{
    struct ring_slot slot = {.epoch = 1, .head = program->head, .tid = 7};
    ck_assert(program->ring_fd == 0 ||
              pwrite(program->ring_fd, &slot, sizeof slot, RING_ENTRY_BYTES) == sizeof slot);
}

static void data_send(struct program *program, struct buffer *body)
{
    size_t size = body->size - sizeof(struct ingest_data);
    program->head += size;
    head_publish(program);
    if (program->unsent)
        buffer_append(program->unsent, body->data + body->size - size, size);
    else
        rig_send_message(program->rig, program->peer, INGEST_DATA, body->data, body->size, -1);
    buffer_release(body);
}

void program_flush(struct program *program)
{
    struct buffer body = data_begin(program);
    buffer_append(&body, program->unsent->data, program->unsent->size);
    program->head -= program->unsent->size;
    buffer_release(program->unsent);
    program->unsent = NULL;
    data_send(program, &body);
}

/* The daemon owns the descriptor, and keeps it open for as long as the program is connected. */
void program_share_rings(struct program *program)
{
    union {
        struct ring_file_header header;
        char bytes[2 * RING_ENTRY_BYTES];
    } file = {.bytes = ""};
    file.header = (struct ring_file_header){.slot_count = 1, .ring_size_bytes = 4096, .epoch = 1};
    program->ring_fd = rig_file(&file, sizeof file);
    head_publish(program);
    rig_send_message(program->rig, program->peer, INGEST_RINGS, "", 0, program->ring_fd);
}

void program_sleep(struct program *program, unsigned ms)
{
    rig_tick(program->rig, ms / ENGINE_TICK_MS);
    program->wait_ticks = program->rig->now_ms * NS_PER_MS - program->writer.base_tsc;
}

void program_run(struct program *program, const char *script)
{
    struct buffer body = data_begin(program);
    for (; *script; script++) {
        struct record record = {
            .tsc = program->writer.base_tsc + (program->wait_ticks ? program->wait_ticks : 1000),
            .id = (uint32_t)(tolower(*script) - 'a' + 1),
            .kind = isupper(*script) ? RECORD_ENTER : RECORD_EXIT,
        };
        fdr_write_record(&body, &program->writer, &record, NULL);
        program->wait_ticks = 0;
    }
    data_send(program, &body);
}

void program_log(struct program *program, const char *payload, size_t count)
{
    struct buffer body = data_begin(program);
    struct record event = {.tsc = program->writer.base_tsc, .kind = RECORD_CUSTOM_EVENT};
    for (size_t i = 0; i < count; i++)
        fdr_write_record(&body, &program->writer, &event,
                         &(struct record_extra){payload, strlen(payload)});
    data_send(program, &body);
}

void program_work(struct program *program, unsigned ms, const char *script, size_t times)
{
    struct buffer patched = {0};
    for (size_t i = 0; i < times; i++)
        for (const char *step = script; *step; step++)
            if (program->peer->patch_ids >> (tolower(*step) - 'a' + 1) & 1)
                buffer_append(&patched, step, 1);
    buffer_append(&patched, "", 1);
    program_run(program, (const char *)patched.data);
    buffer_release(&patched);

    program->cpu_ns += ms * NS_PER_MS;
    struct ingest_usage usage = {program->cpu_ns, 0, RECORD_COST_NS * 1000, 0};
    rig_tick(program->rig, ms / ENGINE_TICK_MS);
    rig_send_message(program->rig, program->peer, INGEST_USAGE, &usage, sizeof usage, -1);
    rig_answer_patch(program->rig, program->peer);
    rig_send_message(program->rig, program->peer, INGEST_USAGE, &usage, sizeof usage, -1);
}
