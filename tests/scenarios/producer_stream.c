/* What a linked program's records look like when they reach a subscriber. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/ingest/ingest.h"
#include "support/mock.h"
#include "support/scenario.h"
#include "support/watch.h"

enum {
    EVENT_MAX_BYTES = 1 << 20,
    WORKERS = 4,
    WORKER_STEPS = 500,
    STEP_RECORDS = 4,
    BURST_CALLS = 65536,
    FLOOD_CALLS = 1000000
};

static const char *stream_program(void)
{
    return program_build("producer/stream.c");
}

/* How far each thread has come, by the order in which the threads were first seen. */
struct progress {
    int64_t tids[WORKERS];
    int64_t records[WORKERS];
    int64_t worker[WORKERS];
    int64_t total;
};

static size_t progress_thread(struct progress *progress, int64_t tid)
{
    size_t i = 0;
    while (i < WORKERS && progress->tids[i] != 0 && progress->tids[i] != tid)
        i++;
    ck_assert_uint_lt(i, WORKERS);
    progress->tids[i] = tid;
    progress->total++;
    return i;
}

static int64_t first_argument(const json_t *arguments)
{
    ck_assert_uint_eq(json_array_size(arguments), 1);
    return json_integer_value(json_array_get(arguments, 0));
}

static const char *payload_base64(int64_t worker, int64_t step)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint64_t bits = 0xffULL << 40 | (step & 0xff) << 24 | (step >> 8) << 16 | worker << 8;
    char *text = test_format("========");
    for (int i = 0; i < 7; i++)
        text[i] = digits[bits >> (42 - 6 * i) & 63];
    return text;
}

static void check_json_row(struct progress *progress, const json_t *row)
{
    size_t thread = progress_thread(progress, row_int(row, "tid"));
    int64_t step = progress->records[thread] / STEP_RECORDS;
    int64_t phase = progress->records[thread]++ % STEP_RECORDS;
    if (phase == 0) {
        assert_row(row, "{'kind':'function-enter-arg','function':'step'}");
        int64_t argument = first_argument(json_object_get(row, "args"));
        progress->worker[thread] = argument >> 32;
        ck_assert_int_eq(argument & UINT32_MAX, step);
    } else if (phase == 3) {
        assert_row(row, "{'kind':'function-exit','function':'step'}");
    } else {
        assert_row(row, phase == 1 ? "{'kind':'custom-event'}"
                                   : "{'kind':'typed-event','event_type':7}");
        ck_assert_str_eq(row_text(row, "data_base64"),
                         payload_base64(progress->worker[thread], step));
    }
}

static void check_msgpack_row(struct progress *progress, int64_t tid, const json_t *row,
                              int64_t step_id)
{
    static const int64_t kinds[STEP_RECORDS] = {3, 4, 5, 1};
    const int64_t ids[STEP_RECORDS] = {step_id, 0, 7, step_id};
    size_t thread = progress_thread(progress, tid);
    int64_t step = progress->records[thread] / STEP_RECORDS;
    int64_t phase = progress->records[thread]++ % STEP_RECORDS;
    ck_assert_int_eq(json_integer_value(json_array_get(row, 0)), kinds[phase]);
    ck_assert_int_eq(json_integer_value(json_array_get(row, 1)), ids[phase]);

    const json_t *extra = json_array_get(row, 3);
    if (phase == 0) {
        progress->worker[thread] = first_argument(extra) >> 32;
        ck_assert_int_eq(first_argument(extra) & UINT32_MAX, step);
    } else if (phase < 3) {
        uint8_t payload[] = {0xff, 0, step & 0xff, step >> 8, progress->worker[thread]};
        ck_assert_uint_eq(json_string_length(extra), sizeof payload);
        ck_assert_mem_eq(json_string_value(extra), payload, sizeof payload);
    }
}

static void check_msgpack_frames(struct peer *peer)
{
    struct progress progress = {0};
    int64_t step_id = -1;
    while (progress.total < WORKERS * WORKER_STEPS * STEP_RECORDS) {
        json_t *frame = peer_next_frame(peer);
        size_t index;
        json_t *row;
        json_array_foreach (json_object_get(frame, "rows"), index, row) {
            if (strcmp(row_text(frame, "type"), "records") == 0)
                check_msgpack_row(&progress, row_int(frame, "tid"), row, step_id);
            else if (strcmp(json_string_value(json_array_get(row, 1)), "step") == 0)
                step_id = json_integer_value(json_array_get(row, 0));
        }
    }
}

TEST_EACH(four_threads_arrive_whole_named_and_in_order_while_the_program_runs, CLANG_VERSIONS)
{
    const char *path = program_build("producer/stream.c", .clang = CLANG_VERSIONS[_i]);
    daemon_start(NULL);
    struct process *viewer = watch_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process *program = watch_spawn(path, "workers");

    struct progress progress = {0};
    while (progress.total < WORKERS * WORKER_STEPS * STEP_RECORDS)
        check_json_row(&progress, process_wait_row(viewer, "{'type':'record'}"));
    check_msgpack_frames(peer);
    ck_assert(process_is_running(program));

    process_expect_exit(program, 0);
    json_t *rest = watch_to_end(viewer, program->pid);
    ck_assert_uint_eq(json_array_size(rest), 1);
    assert_row(json_array_get(rest, 0), "{'state':'exited','name':'stream'}");
}

/* The builtins are miscompiled when optimised. */
TEST_EACH(constructors_destructors_and_event_builtins_are_seen, CLANG_VERSIONS)
{
    const char *path =
        program_build("producer/lifetime.c", .clang = CLANG_VERSIONS[_i], .flags = ARGS("-O0"));
    json_t *rows = watch_command(NULL, ARGS(path));

    const char *main_thread = test_format("{'kind':'function-exit','tid':%d}",
                                          (int)row_int(json_array_get(rows, 1), "pid"));
    ck_assert_str_eq(rows_column(rows, main_thread, "function"),
                     "first_constructor main at_exit last_destructor");
    ck_assert_uint_eq(rows_count(rows, "{'function':'key_destructor'}"), 2);
    ck_assert_uint_eq(rows_count(rows, "{'kind':'custom-event','data':'custom'}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'event_type':513,'data':'typed'}"), 1);
    ck_assert_str_eq(rows_column(rows, "{'type':'process'}", "state"), "started exited");
}

static bool patch_state_is(struct process *program, const char *state)
{
    process_write_text(program, "\n");
    return strcmp(process_wait_line(program, "tick"), state) == 0;
}

TEST(a_program_is_patched_for_the_union_of_its_subscribers_and_no_longer)
{
    daemon_start(NULL);
    struct process *program = watch_spawn(stream_program(), "on_request");
    ck_assert(patch_state_is(program, "tick off, tock off"));

    struct peer *first = peer_subscribe("{'op':'subscribe','functions':'tick'}");
    ck_assert(patch_state_is(program, "tick on, tock off"));
    struct peer *second = peer_subscribe("{'op':'subscribe','functions':'tock'}");
    ck_assert(patch_state_is(program, "tick on, tock on"));

    peer_close(first);
    WAIT_UNTIL(patch_state_is(program, "tick off, tock on"));
    peer_close(second);
    WAIT_UNTIL(patch_state_is(program, "tick off, tock off"));

    struct peer *third = peer_subscribe("{'op':'subscribe'}");
    ck_assert(patch_state_is(program, "tick on, tock on"));
    process_expect_exit(program, 0);
    ck_assert_uint_eq(watch_tally(third).delivered, 5);
}

TEST(a_killed_daemon_leaves_the_program_unpatched_and_its_successor_learns_event_types)
{
    struct process *program = spawn(stream_program(), "described");
    process_wait_line(program, "ready");
    for (int round = 0; round < 2; round++) {
        struct process *daemon = daemon_start(NULL);
        struct peer *peer = peer_subscribe("{'op':'subscribe'}");
        WAIT_UNTIL(patch_state_is(program, "tick on, tock on"));
        process_write_text(program, "\n");
        peer_wait_frame(peer,
                        "{'type':'event_type','event_type':1,'name':'login','encoding':'json'}");

        process_signal(daemon, SIGKILL);
        process_wait(daemon);
        WAIT_UNTIL(patch_state_is(program, "tick off, tock off"));
    }
    process_expect_exit(program, 0);
}

TEST(a_description_is_checked_and_cannot_change)
{
    ck_assert_str_eq(output_of(program_build("producer/describe.c")),
                     test_format("long name %d\nno name %d\nbad encoding %d\ntaken 1024\n"
                                 "same again 0\nchanged %d\none too many %d\n",
                                 EINVAL, EINVAL, EINVAL, EEXIST, ENOSPC));
}

/* Runs a mode from "ready" to "done", or with `to_exit` to its end, while the daemon is stopped. */
static struct tally tally_with_daemon_stopped(const char *mode, bool to_exit)
{
    struct process *daemon = daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process *program = watch_spawn(stream_program(), mode);
    process_wait_line(program, "ready");
    process_signal(daemon, SIGSTOP);
    process_write_text(program, "\n");
    process_wait_line(program, "done");
    if (to_exit)
        process_expect_exit(program, 0);
    process_signal(daemon, SIGCONT);
    process_expect_exit(program, 0);
    return watch_tally(peer);
}

TEST(a_burst_of_one_mebibyte_is_absorbed)
{
    struct tally tally = tally_with_daemon_stopped("burst", false);
    ck_assert_uint_eq(tally.delivered, 2 * BURST_CALLS);
    ck_assert_uint_eq(tally.lost, 0);
}

static const bool TO_EXIT[] = {false, true};

TEST_EACH(a_flood_never_waits_and_its_losses_are_counted_exactly, TO_EXIT)
{
    struct tally tally = tally_with_daemon_stopped("flood", TO_EXIT[_i]);
    ck_assert_uint_gt(tally.lost, 0);
    ck_assert_uint_eq(tally.delivered + tally.lost, 2 * FLOOD_CALLS);
    ck_assert(!tally.died);
}

TEST(the_exits_of_unwound_calls_count_among_the_losses)
{
    struct tally tally = tally_with_daemon_stopped("flood_of_jumps", false);
    ck_assert_uint_gt(tally.lost, 0);
    ck_assert_uint_eq(tally.delivered + tally.lost, 2 * FLOOD_CALLS);
}

TEST(a_launched_command_waits_and_loses_nothing)
{
    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", stream_program(), "flood");
    json_t *rows = process_rows(process_expect_exit(account, 0));
    ck_assert_uint_eq(rows_count(rows, "{'function':'tick','count':1000000}"), 1);
}

static void patch_send(struct peer *producer, struct ingest_patch patch)
{
    ck_assert(mock_send(producer, MOCK_PATCH, &patch, sizeof patch));
}

TEST(a_patch_that_answers_no_ready_does_not_let_a_waiting_program_run)
{
    const char *path = program_build("hello.c");
    int listener = socket_serve("ingest.sock", SOCK_STREAM);
    struct process *program =
        process_start((struct process_options){.argv = ARGS(path), .env = ARGS(WATCH_WAIT)});
    struct peer *producer = peer_accept(listener);
    ck_assert(peer_read(producer, test_alloc(INGEST_MAGIC_BYTES), INGEST_MAGIC_BYTES));
    uint64_t serial = 0;
    while (++serial < 100) {
        patch_send(producer,
                   (struct ingest_patch){serial, INGEST_PATCH_NOTHING, INGEST_PATCH_UNASKED});
        ck_assert_ptr_nonnull(mock_wait(producer, MOCK_PATCHED));
    }
    patch_send(producer, (struct ingest_patch){serial, INGEST_PATCH_EVERYTHING, INGEST_PATCH_WAIT});
    ck_assert_ptr_nonnull(mock_wait(producer, MOCK_DATA));
    peer_close(producer);
    process_expect_exit(program, 0);
}

TEST(a_stopped_daemon_does_not_hold_up_the_start)
{
    struct process *daemon = daemon_start(NULL);
    process_signal(daemon, SIGSTOP);
    assert_contains(output_of(stream_program(), "burst"), "done");
}

TEST(the_largest_events_go_round_the_ring_intact)
{
    json_t *rows = watch_command(NULL, ARGS(stream_program(), "large_events"));
    json_t *events = rows_matching(rows, "{'kind':'custom-event'}");
    ck_assert_uint_eq(json_array_size(events), 12);
    for (size_t i = 0; i < json_array_size(events); i++) {
        const char *data = row_text(json_array_get(events, i), "data");
        ck_assert_uint_eq(strlen(data), EVENT_MAX_BYTES - i);
        ck_assert_uint_eq(strspn(data, (char[]){'a' + i, 0}), EVENT_MAX_BYTES - i);
    }
    ck_assert_uint_eq(rows_count(rows, "{'function':'tick'}"), 24);
}

TEST(an_empty_event_arrives_and_an_oversized_one_is_counted)
{
    json_t *rows = watch_command(NULL, ARGS(stream_program(), "odd_events"));
    ck_assert_str_eq(rows_column(rows, "{}", "type"),
                     "subscribed process record gap record process");
    ck_assert_str_eq(rows_column(rows, "{'type':'record'}", "data"), " after");
    ck_assert_uint_eq(rows_count(rows, "{'lost':1,'cause':'producer-overflow'}"), 1);
}

TEST(the_slots_of_ended_threads_are_used_again)
{
    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", stream_program(), "short_threads");
    rows_only(process_rows(process_expect_exit(account, 0)), "{'function':'tick','count':5000}");
}

TEST(a_thread_has_its_name)
{
    assert_contains(output_of("xrayctl", "subscribe", "--", stream_program(), "named_thread"),
                    " renamed ");
}

static const char *const CLOCKS[] = {"XRAYD_CLOCK", "XRAYD_CLOCK=monotonic"};

TEST_EACH(a_record_is_timed_between_the_programs_own_readings_of_the_clock, CLOCKS)
{
    enum { TOLERANCE_NS = 1100000 }; /* 0.1% of the program's run. */
    daemon_start(NULL);
    struct process *viewer = watch_start(NULL);
    struct process *program = process_start((struct process_options){
        .argv = ARGS(stream_program(), "timed"), .env = ARGS(CLOCKS[_i], WATCH_WAIT)});
    for (int call = 0; call < 2; call++) {
        int64_t time_ns = row_int(process_wait_row(viewer, "{'kind':'function-enter'}"), "time_ns");
        ck_assert_int_ge(time_ns, row_int(process_next_row(program), "ns") - TOLERANCE_NS);
        ck_assert_int_le(time_ns, row_int(process_next_row(program), "ns") + TOLERANCE_NS);
    }
}

TEST(a_program_built_without_xray_links_and_is_explained)
{
    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    watch_spawn(program_build("hello.c", .without_xray = true));
    peer_wait_frame(peer, "{'type':'warning','code':'not-instrumented'}");
}

TEST(the_libraries_define_only_their_api_and_what_the_manual_lists)
{
    const char *script = "nm -j --defined-only \"$@\" | LC_ALL=C sort | paste -s -d ' '";
    /* The link asks for xrayd_linked_start, and no program exports it. */
    ck_assert_str_eq(
        output_of("sh", "-c", script, "-", "-g", build_path("lib/xrayd/libxrayd-producer.a")),
        "prctl setns syscall unshare xrayd_describe_event xrayd_event xrayd_linked_start "
        "xrayd_typed_event\n");
    ck_assert_str_eq(
        output_of("sh", "-c", script, "-", "-D", build_path("lib/xrayd/libxrayd-preload.so")),
        "__gmon_start__ prctl setns syscall unshare xrayd_describe_event xrayd_event "
        "xrayd_typed_event\n");
}
