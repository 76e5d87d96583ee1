/* The daemon with no sockets, threads or real time. */
#include "engine/driver.h"
#include "proto/ingest/ingest.h"
#include "support/random.h"

enum { CALL_START = 1, CALL_DURATION, CALL_SELF, CALL_END, STATS_COUNT = 2 };

static const char CALLS[] = "{'op':'subscribe','view':'calls'}";
static const char EACH_SECOND[] = "{'op':'subscribe','view':'stats','interval_ms':1000}";

static int64_t calls_counted(const json_t *frames)
{
    const json_t *rows = rows_of(frames, "stats");
    int64_t count = 0;
    for (size_t row = 0; row < json_array_size(rows); row++)
        count += cell(rows, row, STATS_COUNT);
    return count;
}

static int64_t counter(struct rig *rig, const char *name)
{
    json_t *frames = frames_of(subscribe_as(rig, 0, "{'op':'status'}"));
    return row_int(json_object_get(rows_only(frames, "{'type':'status'}"), "counters"), name);
}

TEST(a_subscriber_sees_only_its_own_users_processes)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *own = subscribe_as(rig, USER, CALLS);
    struct rig_peer *other = subscribe_as(rig, OTHER_USER, CALLS);
    struct rig_peer *root = subscribe_as(rig, 0, CALLS);
    struct program program = program_start(rig, USER);
    program_run(&program, "ABba");
    assert_row(rows_only(finish(rig, own), "{'type':'end'}"), "{'delivered':2}");
    assert_row(rows_only(finish(rig, root), "{'type':'end'}"), "{'delivered':2}");
    ck_assert_uint_eq(rows_count(finish(rig, other), "{'type':'process'}"), 0);
}

TEST(a_late_subscriber_gets_the_names_and_no_call_that_began_before_it)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    subscribe_as(rig, USER, EACH_SECOND);
    struct program program = program_start(rig, USER);
    program_run(&program, "ABb");
    struct rig_peer *late = subscribe_as(rig, USER, CALLS);
    program_run(&program, "Bba");
    json_t *frames = finish(rig, late);
    assert_row(rows_of(frames, "names"), "[[1,'a',16],[2,'b',32]]");
    ck_assert_uint_eq(json_array_size(rows_of(frames, "calls")), 1);
    ck_assert_int_eq(cell(rows_of(frames, "calls"), 0, 0), 2);
}

TEST(a_patch_says_whether_it_answers_ready)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *peer = program_start(rig, USER).peer;
    ck_assert_uint_eq(peer->patch_flags & INGEST_PATCH_UNASKED, 0);
    subscribe_as(rig, USER, CALLS);
    ck_assert_uint_ne(peer->patch_flags & INGEST_PATCH_UNASKED, 0);
    rig_send_message(rig, peer, INGEST_READY, "", 0, -1);
    rig_answer_patch(rig, peer);
    ck_assert_uint_eq(peer->patch_flags & INGEST_PATCH_UNASKED, 0);
}

TEST(calls_that_cross_in_a_live_process_both_return)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, CALLS);
    struct program program = program_start(rig, USER);
    program_run(&program, "ABab");
    const json_t *calls = rows_of(finish(rig, viewer), "calls");
    for (size_t row = 0; row < 2; row++) {
        ck_assert_int_eq(cell(calls, row, CALL_DURATION), 2000);
        ck_assert_int_eq(cell(calls, row, CALL_END), CALL_RETURN);
    }
}

TEST(a_snapshot_begins_with_the_calls_that_the_calls_view_has_open)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'snapshot','last_ms':0}");
    struct program program = program_start(rig, USER);
    program_run(&program, "ABa");
    assert_row(rows_of(finish(rig, viewer), "records"), "[[0,2,2000]]");
}

TEST(a_subscriber_who_leaves_does_not_cut_the_interval_of_an_equal_one)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *staying = subscribe_as(rig, USER, EACH_SECOND);
    struct rig_peer *leaving = subscribe_as(rig, USER, EACH_SECOND);
    struct program program = program_start(rig, USER);
    rig_tick(rig, TICKS_PER_SECOND);
    ck_assert_int_eq(counter(rig, "feeds"), 1);

    program_run(&program, "AaAa");
    size_t before_bytes = staying->received->size;
    json_t *frames = finish(rig, leaving);
    ck_assert_int_eq(calls_counted(frames), 2);
    ck_assert_uint_eq(rows_count(frames, "{'type':'interval'}"), 2);
    ck_assert_uint_eq(staying->received->size, before_bytes);

    program_run(&program, "Aa");
    rig_tick(rig, TICKS_PER_SECOND);
    ck_assert_int_eq(cell(rows_of(frames_of(staying), "stats"), 0, STATS_COUNT), 3);
    ck_assert_uint_eq(rows_count(frames_of(staying), "{'type':'interval'}"), 2);
}

TEST(a_subscriber_who_joins_counts_from_then_and_an_equal_one_notices_nothing)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *first = subscribe_as(rig, USER, EACH_SECOND);
    struct program program = program_start(rig, USER);
    program_run(&program, "AaAa");
    rig_tick(rig, TICKS_PER_SECOND / 2);
    size_t before_bytes = first->received->size;
    struct rig_peer *second = subscribe_as(rig, USER, EACH_SECOND);
    ck_assert_uint_eq(first->received->size, before_bytes);

    program_run(&program, "AaB");
    rig_tick(rig, TICKS_PER_SECOND);
    ck_assert_int_eq(counter(rig, "feeds"), 1);
    program_run(&program, "bCc");
    ck_assert_int_eq(calls_counted(finish(rig, first)), 5);
    json_t *frames = finish(rig, second);
    ck_assert_int_eq(calls_counted(frames), 3);
    ck_assert_uint_eq(json_array_size(rows_of(frames, "names")), 3);
}

static void record_write(struct buffer *out, struct fdr_writer *writer, char step, uint64_t tsc)
{
    struct record record = {
        .tsc = tsc, .id = (uint32_t)step % 32, .kind = step < 'a' ? RECORD_ENTER : RECORD_EXIT};
    fdr_write_record(out, writer, &record, NULL);
}

static const uint64_t LATER_RATES[] = {2000000000, 500000000};

/* `a` lasts 2 ms before the rate changes and 2 ms after. It calls `b` for 1 ms on either side. */
TEST_EACH(calls_follow_a_clock_whose_rate_changes, LATER_RATES)
{
    const uint64_t start_ns = 1700000000 * NS_PER_SECOND, ms = NS_PER_MS, start = 100 * ms;
    const uint64_t change = start + 2 * ms, later_ms = LATER_RATES[_i] / 1000;
    struct timebase before = timebase_from_anchor(NS_PER_SECOND, start, start_ns);
    struct timebase after = timebase_from_anchor(LATER_RATES[_i], change, start_ns + 2 * ms);
    struct buffer file = {0};
    struct fdr_writer writer = {.pid = 1, .tid = 1};
    fdr_write_header(&file, NS_PER_SECOND, 4096);
    size_t header_bytes = file.size;
    fdr_write_preamble(&file, &writer);
    fdr_write_clock(&file, &writer, &before);
    record_write(&file, &writer, 'A', start);
    record_write(&file, &writer, 'B', start);
    record_write(&file, &writer, 'b', start + ms);
    fdr_write_clock(&file, &writer, &after);
    record_write(&file, &writer, 'B', change + later_ms);
    record_write(&file, &writer, 'b', change + 2 * later_ms);
    record_write(&file, &writer, 'a', change + 2 * later_ms);
    fdr_write_extents(file.data + header_bytes, file.size - header_bytes);

    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, CALLS);
    struct rig_peer *sender = connect_as(rig, PEER_PRODUCER, USER);
    rig_send(rig, sender, file.data, file.size, -1);
    rig_end_input(rig, sender);
    buffer_release(&file);
    const json_t *calls = rows_of(finish(rig, viewer), "calls");
    ck_assert_int_eq(cell(calls, 0, CALL_DURATION), ms);
    ck_assert_int_eq(cell(calls, 1, CALL_DURATION), ms);
    ck_assert_int_eq(cell(calls, 2, CALL_START), start_ns);
    ck_assert_int_eq(cell(calls, 2, CALL_DURATION), 4 * ms);
    ck_assert_int_eq(cell(calls, 2, CALL_SELF), 2 * ms);
}

TEST(lost_records_and_lost_calls_are_counted_apart)
{
    enum { CALLS_PER_MESSAGE = 1000, MESSAGES = 20, DROPPED = 10 };
    struct limits limits = LIMITS_DEFAULT;
    limits.queue_bytes = 64 << 10;
    struct rig *rig = engine_start(limits);
    struct rig_peer *viewer = subscribe_as(rig, USER, CALLS);
    struct program program = program_start(rig, USER);
    char script[2 * CALLS_PER_MESSAGE + 1] = "";
    for (size_t i = 0; i < sizeof script - 1; i++)
        script[i] = i % 2 ? 'a' : 'A';
    viewer->stalled = true;
    for (int i = 0; i < MESSAGES; i++)
        program_run(&program, script);
    program.dropped = DROPPED;
    program_run(&program, "");
    viewer->stalled = false;
    rig_tick(rig, 1);

    json_t *frames = finish(rig, viewer), *end = rows_only(frames, "{'type':'end'}");
    assert_row(rows_only(frames, "{'cause':'producer-overflow'}"), "{'unit':'records','lost':10}");
    assert_row(rows_only(frames, "{'cause':'subscriber-overflow'}"), "{'unit':'calls'}");
    ck_assert_int_eq(row_int(end, "lost_records"), DROPPED);
    ck_assert_int_eq(row_int(end, "delivered") + row_int(end, "lost_calls"),
                     (int64_t)CALLS_PER_MESSAGE * MESSAGES);
    ck_assert_int_eq(row_int(end, "lost"), row_int(end, "lost_calls") + DROPPED / 2);
}

static struct rig_peer *filter_subscribe(struct rig *rig, const char *filter)
{
    return subscribe_as(rig, USER, test_format("{'op':'subscribe','filter':'%s'}", filter));
}

static const char *const ORDINARY_FILTERS[] = {
    "data ~ \"*c*\"", "data.user == 42", "data.user == 1 || data.text ~ \"a*c\"", "data =~ \"c\""};

/* No time passes, so no debt is paid off, and any charge at all would add up to a gap. */
TEST_EACH(an_ordinary_filter_loses_nothing_however_deep_its_user_is_in_debt, ORDINARY_FILTERS)
{
    static const char payload[] = "{\"user\":42,\"text\":\"ababababababababababababababababc\"}";
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *costly[3];
    for (size_t i = 0; i < COUNT_OF(costly); i++)
        costly[i] = filter_subscribe(rig, test_format("data =~ \"(a|b)*c[0-%zu]\"", i + 1));
    struct program program = program_start(rig, USER);
    for (size_t i = 0; i < COUNT_OF(costly); i++)
        while (costly[i]->lost[GAP_RECORDS] == 0)
            program_log(&program, payload, 100);

    struct rig_peer *ordinary = filter_subscribe(rig, ORDINARY_FILTERS[_i]);
    program_log(&program, payload, 5000);
    assert_row(rows_only(finish(rig, ordinary), "{'type':'end'}"), "{'delivered':5000,'lost':0}");
}

TEST(each_call_has_its_own_callers_whatever_came_before_it)
{
    enum { CALL_STACK = 7 };
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *early = subscribe_as(rig, USER, CALLS);
    struct program program = program_start(rig, USER);
    program_run(&program, "A");
    struct rig_peer *late =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'calls','filter':' '}");
    program_run(&program, "BCAacbCBAa");
    program_run(&program, "bca");
    const char *expected[] = {"[[1,2,3],[1,2],[1],[1,3,2],[1,3],[1],[]]",
                              "[[2,3],[2],[],[3,2],[3],[]]"};
    struct rig_peer *viewers[] = {early, late};
    for (size_t i = 0; i < COUNT_OF(viewers); i++) {
        const json_t *calls = rows_of(finish(rig, viewers[i]), "calls");
        json_t *stacks = row_keep(json_array());
        for (size_t row = 0; row < json_array_size(calls); row++)
            json_array_append(stacks, json_array_get(json_array_get(calls, row), CALL_STACK));
        assert_row(stacks, expected[i]);
    }
}

TEST(a_deep_stack_is_the_same_in_small_batches_and_beside_another_process)
{
    enum { DEPTH = 1100, STEPS = 3000 };
    struct random random = random_start(0);
    char *script = test_alloc(2 * STEPS + 2 * DEPTH + 1), *end = script, open[STEPS + DEPTH];
    size_t depth = 0;
    for (size_t step = 0; step < STEPS || depth > 0; step++) {
        bool enters = step < STEPS && (step < DEPTH || depth == 0 || random_below(&random, 2));
        if (enters)
            open[depth++] = (char)random_below(&random, 3);
        *end++ = (char)(enters ? 'A' + open[depth - 1] : 'a' + open[--depth]);
    }
    json_t *calls[2], *paths[2];
    for (size_t in_pieces = 0; in_pieces < 2; in_pieces++) {
        struct rig *rig = engine_start(LIMITS_DEFAULT);
        struct rig_peer *viewer = subscribe_as(rig, USER, CALLS);
        struct rig_peer *tree =
            subscribe_as(rig, USER, "{'op':'subscribe','view':'stats','paths':true}");
        struct program program = program_start(rig, USER), other = program_start(rig, OTHER_USER);
        subscribe_as(rig, OTHER_USER, CALLS);
        for (const char *at = script; at < end;) {
            int size = in_pieces ? 1 + (int)random_below(&random, 60) : STEPS;
            program_run(&program, test_format("%.*s", size, at));
            at += strnlen(at, (size_t)size);
            if (random_below(&random, 5) == 0)
                program_run(&other, "BC");
        }
        paths[in_pieces] = rows_of(finish(rig, tree), "paths");
        calls[in_pieces] = rows_of(finish(rig, viewer), "calls");
        for (size_t row = 0; row < json_array_size(calls[in_pieces]); row++)
            json_array_remove(json_array_get(calls[in_pieces], row), CALL_START);
    }
    ck_assert_uint_eq(json_array_size(calls[0]), (size_t)(end - script) / 2);
    for (size_t row = 0; row < json_array_size(calls[0]); row++)
        ck_assert(json_equal(json_array_get(calls[0], row), json_array_get(calls[1], row)));
    ck_assert_uint_gt(json_array_size(paths[0]), DEPTH);
    ck_assert(json_equal(paths[0], paths[1]));
}
