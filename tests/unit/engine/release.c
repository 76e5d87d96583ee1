/* What the first release sent over both sockets: see tests/traces/README.md. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"
#include "proto/ingest/ingest.h"
#include "support/peer.h"

static const char *const VIEWS[] = {"records", "calls", "stats"};

static const char *released(const char *name, size_t *size)
{
    return file_read(source_path(test_format("tests/traces/release-0.1/sockets/%s", name)), size);
}

static int ring_file_restore(void)
{
    size_t head_bytes, ring_bytes;
    const char *head = released("ring-file.head", &head_bytes);
    const char *ring = released("ring-file.ring", &ring_bytes);
    struct ring_file_header header;
    memcpy(&header, head, sizeof header);
    int fd = memfd_create("rings", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ck_assert_int_eq(pwrite(fd, head, head_bytes, 0), head_bytes);
    ck_assert_int_eq(pwrite(fd, ring, ring_bytes, (off_t)header.rings_offset), ring_bytes);
    ck_assert_int_eq(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW), 0);
    return fd;
}

static void stream_send(struct rig *rig)
{
    size_t size, map_bytes;
    const char *stream = released("ingest.stream", &size);
    const char *map = released("shop.map.yaml", &map_bytes);
    struct rig_peer *producer = connect_as(rig, PEER_PRODUCER, 0);
    rig_send(rig, producer, stream, INGEST_MAGIC_BYTES, -1);
    for (size_t at = INGEST_MAGIC_BYTES; at < size;) {
        struct ingest_header header;
        memcpy(&header, stream + at, sizeof header);
        int fd = header.type == INGEST_RINGS    ? ring_file_restore()
                 : header.type == INGEST_OBJECT ? rig_file(map, map_bytes)
                                                : -1;
        rig_send(rig, producer, stream + at, sizeof header + header.size_bytes, fd);
        at += sizeof header + header.size_bytes;
    }
    rig_end_input(rig, producer);
}

/* Later releases may add elements to a row. A call's start depends on the time of the run. */
static void assert_same_rows(const json_t *frames, const json_t *expected, const char *type)
{
    const json_t *rows = rows_of(frames, type), *expected_rows = rows_of(expected, type);
    ck_assert_uint_eq(json_array_size(rows), json_array_size(expected_rows));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *was = json_array_get(expected_rows, i);
        for (size_t k = 0; k < json_array_size(was); k++)
            if (!json_equal(json_array_get(row, k), json_array_get(was, k)) &&
                !(k == 1 && strcmp(type, "calls") == 0))
                test_fail("the %s row %s was %s", type, row_dump(row), row_dump(was));
    }
}

/* Some frame has all of the released one's keys, and its values but for those that vary. */
static void assert_has_frame(const json_t *frames, json_t *was)
{
    static const char *const varying[] = {"pid",  "tsc",      "unix_ns", "rows",
                                          "size", "start_ns", "end_ns"};
    json_t *pattern = row_keep(json_deep_copy(was));
    for (size_t i = 0; i < COUNT_OF(varying); i++)
        json_object_del(pattern, varying[i]);
    for (size_t i = 0; i < json_array_size(frames); i++) {
        json_t *frame = json_array_get(frames, i), *filled = row_keep(json_copy(frame));
        json_object_update_missing(filled, was);
        if (row_matches_value(frame, pattern) && json_equal(filled, frame))
            return;
    }
    test_fail("no frame is like %s", row_dump(was));
}

TEST_EACH(a_released_producer_and_subscriber_get_what_the_released_daemon_gave, VIEWS)
{
    size_t size, frames_bytes;
    const char *requests = released(test_format("%s.request", VIEWS[_i]), &size);
    const char *bytes = released(test_format("%s.frames", VIEWS[_i]), &frames_bytes);
    size_t finish_bytes;
    peer_encode("{'op':'finish'}", &finish_bytes);

    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *subscriber = connect_as(rig, PEER_SUBSCRIBER, 0);
    rig_send(rig, subscriber, requests, size - finish_bytes, -1);
    stream_send(rig);
    rig_send(rig, subscriber, requests + size - finish_bytes, finish_bytes, -1);

    const json_t *frames = frames_of(subscriber), *expected = frames_parse(bytes, frames_bytes);
    ck_assert_uint_ge(json_array_size(rows_of(expected, VIEWS[_i])), 3);
    assert_same_rows(frames, expected, VIEWS[_i]);
    assert_same_rows(frames, expected, "names");
    for (size_t i = 0; i < json_array_size(expected); i++)
        assert_has_frame(frames, json_array_get(expected, i));
}

TEST_EACH(the_frames_of_the_released_daemon_are_still_read, VIEWS)
{
    size_t size;
    const char *bytes = released(test_format("%s.frames", VIEWS[_i]), &size);
    struct rig_peer subscriber = {.reader = frame_reader_new()};
    rig_check_frames(&subscriber, bytes, size);
    frame_reader_free(subscriber.reader);
    ck_assert(subscriber.has_ended);
    ck_assert_uint_eq(subscriber.rows, ((const uint64_t[]){29, 13, 0})[_i]);
}
