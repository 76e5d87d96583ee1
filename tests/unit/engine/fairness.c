/* What users and subscriptions may take from each other. */
#include "driver.h"

#include <unistd.h>

static int64_t counter_of(struct rig *rig, uint32_t uid, const char *name)
{
    json_t *frames = frames_of(subscribe_as(rig, uid, "{'op':'status'}"));
    return row_int(json_object_get(rows_only(frames, "{'type':'status'}"), "counters"), name);
}

TEST(a_user_sees_only_their_own_counters)
{
    struct limits limits = LIMITS_DEFAULT;
    limits.recorder_bytes = 1 << 20;
    struct rig *rig = engine_start(limits);
    struct program gone = program_start(rig, USER), own = program_start(rig, USER);
    struct program other = program_start(rig, OTHER_USER);
    program_run(&gone, "Aa");
    rig_close(rig, gone.peer);
    program_run(&own, "ABba");
    program_run(&other, "Cc");
    ck_assert_int_eq(counter_of(rig, USER, "records_total"), 6);
    ck_assert_int_eq(counter_of(rig, OTHER_USER, "records_total"), 2);
    ck_assert_int_eq(counter_of(rig, 0, "records_total"), 8);
    ck_assert_int_eq(counter_of(rig, OTHER_USER, "producers"), 1);
    ck_assert_int_eq(counter_of(rig, OTHER_USER + 1, "recorder_bytes"), 0);
    ck_assert_int_eq(counter_of(rig, OTHER_USER + 1, "symbols_bytes"), 0);
}

TEST(a_users_descriptors_are_capped_and_given_back)
{
    struct limits limits = LIMITS_DEFAULT;
    limits.user_descriptors = 8;
    struct rig *rig = engine_start(limits);
    struct program program = program_start(rig, USER);
    for (int i = 0; i < 6; i++)
        rig_send(rig, program.peer, "", 1, rig_file("x", 1));
    ck_assert_ptr_nonnull(program.peer->peer);
    ck_assert_ptr_null(connect_as(rig, PEER_SUBSCRIBER, USER)->peer);
    ck_assert_int_eq(counter_of(rig, 0, "producers"), 1);
    rig_send(rig, program.peer, "", 1, rig_file("x", 1));
    ck_assert_ptr_null(program.peer->peer);
    for (int i = 0; i < 3; i++)
        program_start(rig, USER);
    ck_assert_int_eq(counter_of(rig, USER, "producers"), 3);
}

TEST(time_is_shared_by_user_before_it_is_by_process)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct peer *peers[4];
    uint64_t served_ns[4] = {0};
    for (size_t i = 0; i < 4; i++)
        peers[i] = program_start(rig, i == 0 ? USER : OTHER_USER).peer->peer;
    for (int turn = 0; turn < 6000; turn++) {
        size_t next = 0;
        for (size_t i = 1; i < 4; i++)
            next = peer_precedes(peers[i], peers[next]) ? i : next;
        uint64_t read_ns = next == 3 ? 5000000 : 250000;
        peer_charge_time(peers[next], read_ns);
        served_ns[next] += read_ns;
    }
    ck_assert_double_eq_tol((double)served_ns[0] / (double)served_ns[1], 3, 0.1);
    ck_assert_double_eq_tol((double)served_ns[3] / (double)served_ns[1], 1, 0.1);
}

static const char *const COSTLY[] = {
    "{'op':'subscribe','view':'stats'}",
    "{'op':'subscribe','view':'stats','functions':'b'}",
    "{'op':'subscribe','view':'calls'}",
    "{'op':'subscribe'}",
};

TEST_EACH(a_costly_subscription_is_shed_before_a_cheap_one_loses_anything, COSTLY)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *costly = subscribe_as(rig, USER, COSTLY[_i]);
    struct rig_peer *cheap =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'calls','functions':'a'}");
    struct program program = program_start(rig, USER);
    for (int phase = 0; phase < 3; phase++) {
        program.fill_percent = phase == 1 ? 60 : 5;
        program_run(&program, "A");
        program_work(&program, 200, "Bb", 1000);
        program.fill_percent = 0;
        program_run(&program, "a");
    }
    assert_row(rows_only(finish(rig, cheap), "{'type':'end'}"), "{'delivered':3,'lost':0}");
    rig_answer_patch(rig, program.peer);
    json_t *frames = finish(rig, costly);
    json_t *gap = rows_only(frames, "{'type':'gap','cause':'limit','unit':'records'}");
    ck_assert_int_eq(row_int(gap, "lost"), _i == 1 ? 2000 : 2001);
    int64_t delivered[] = {2002, 2000, 2002, 4005};
    ck_assert_int_eq(row_int(rows_only(frames, "{'type':'end'}"), "delivered"), delivered[_i]);
}

TEST(a_subscription_that_shares_its_calls_is_shed_alone_and_equals_are_not)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *costly[8];
    for (int i = 0; i < 8; i++)
        costly[i] = subscribe_as(
            rig, USER, test_format("{'op':'subscribe','view':'stats','filter':'depth < 1%d'}", i));
    struct program program = program_start(rig, USER);
    program.fill_percent = 90;
    for (int i = 0; i < 3; i++)
        program_work(&program, 10, "Bb", 1000);
    struct rig_peer *narrow =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'calls','filter':'duration > 1ms'}");
    program_run(&program, "A");
    program_work(&program, 10, "Bb", 1000);
    program_run(&program, "a");
    assert_row(rows_only(finish(rig, narrow), "{'type':'end'}"), "{'delivered':1,'lost':0}");
    assert_row(rows_only(finish(rig, costly[0]), "{'type':'end'}"),
               "{'delivered':3000,'lost_calls':1001,'lost_records':0}");
}

TEST(workers_that_take_turns_to_be_patched_are_counted_over_the_same_time)
{
    enum { WORKERS = 12, FUNCTIONS = 40000 };
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct buffer map = {0};
    for (unsigned id = 1; id <= FUNCTIONS; id++) {
        const char *line = test_format("- { id: %u, address: %u, function: %u, kind: "
                                       "function-enter, function-name: f%u }\n",
                                       id, 16 * id, 16 * id, id);
        buffer_append(&map, line, strlen(line));
    }
    close(rig->map_fd);
    rig->map_fd = rig_file(map.data, map.size);
    buffer_release(&map);
    struct program workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = program_start(rig, USER);

    struct rig_peer *viewer = subscribe_as(rig, USER, "{'op':'subscribe','view':'stats'}");
    for (unsigned tick = 0; tick < TICKS_PER_SECOND * 3 / 4; tick++) {
        for (size_t i = 0; i < WORKERS; i++)
            program_work(&workers[i], 0, "Aa", 1);
        rig_tick(rig, 1);
    }
    json_t *rows = rows_of(finish(rig, viewer), "stats");
    ck_assert_uint_eq(json_array_size(rows), WORKERS);
    for (size_t i = 0; i < WORKERS; i++)
        ck_assert_int_le(labs(cell(rows, i, 2) - cell(rows, 0, 2)), 1);
}
