/* A subscriber sends anything, in parts, while a well-behaved process is traced. */
#include "fuzz.h"

#include "proto/ingest/ingest.h"
#include "proto/trace/fdr_writer.h"
#include "rig/rig.h"

static const char map[] =
    "---\n"
    "- { id: 1, address: 0x10, function: 0x10, kind: log-args-enter, function-name: 'a(int)' }\n"
    "- { id: 2, address: 0x20, function: 0x20, kind: function-enter, function-name: b }\n";

static void connect_process(struct rig *rig, struct rig_peer *producer)
{
    struct ingest_hello hello = {INGEST_VERSION, INGEST_LIVE_MONOTONIC, 0};
    struct ingest_event_type type = {1, ENCODING_JSON, 0};
    rig_send(rig, producer, INGEST_MAGIC, INGEST_MAGIC_BYTES, -1);
    rig_send_message(rig, producer, INGEST_HELLO, &hello, sizeof hello, -1);
    rig_send_message(rig, producer, INGEST_OBJECT, &(struct ingest_object){0},
                     sizeof(struct ingest_object), rig_file(map, strlen(map)));
    rig_send_message(rig, producer, INGEST_READY, NULL, 0, -1);
    rig_send_message(rig, producer, INGEST_EVENT_TYPE, &type, sizeof type, -1);
    rig_tick(rig, 1);
    rig_answer_patch(rig, producer);
}

static void send_calls(struct rig *rig, struct rig_peer *producer)
{
    static const struct record records[] = {
        {1000, 1, RECORD_ENTER_ARG, .unwound = false}, {2000, 1, RECORD_TYPED_EVENT, .extra = 1},
        {3000, 2, RECORD_ENTER, .unwound = false},     {5000000, 2, RECORD_EXIT, .unwound = false},
        {6000000, 1, RECORD_EXIT, .unwound = false},   {7000000, 2, RECORD_ENTER, .unwound = false},
    };
    const struct record_extra extras[] = {{&(uint64_t){42}, 8}, {"{\"k\":1}", 7}};
    struct fdr_writer writer = {.pid = 100, .tid = 100};
    struct buffer body = {0};
    /* A stream has no BufferExtents, so the head of the message takes that record's place. */
    fdr_write_preamble(&body, &writer);
    memset(body.data, 0, sizeof(struct ingest_data));
    for (size_t i = 0; i < sizeof records / sizeof *records; i++)
        fdr_write_record(&body, &writer, &records[i], &extras[records[i].extra]);
    rig_send_message(rig, producer, INGEST_THREAD, &(struct ingest_thread){.tid = 100},
                     sizeof(struct ingest_thread), -1);
    rig_send_message(rig, producer, INGEST_DATA, body.data, body.size, -1);
    buffer_release(&body);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct limits limits = LIMITS_DEFAULT;
    limits.recorder_bytes = size % 2 ? 1 << 20 : 0;
    struct rig rig;
    rig_start(&rig, &limits);
    struct rig_peer *producer = rig_peer(&rig, 0, PEER_PRODUCER, 1000);
    struct rig_peer *subscriber = rig_peer(&rig, 1, PEER_SUBSCRIBER, 1000);
    connect_process(&rig, producer);
    struct bytes rest = {bytes, size};
    for (int round = 0; round < 3; round++) {
        struct bytes part = bytes_take_part(&rest);
        uint64_t serial = producer->patch_serial;
        rig_send(&rig, subscriber, part.data, part.size, -1);
        if (producer->patch_serial != serial)
            rig_answer_patch(&rig, producer);
        send_calls(&rig, producer);
        rig_tick(&rig, 4);
    }
    /* Nothing that a subscriber sends may cost a process its connection. */
    REQUIRE(producer->peer);
    rig_end_input(&rig, subscriber);
    rig_finish(&rig);
    return 0;
}
