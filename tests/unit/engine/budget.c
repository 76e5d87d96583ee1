/* The budget. A record costs 1 us here, so 2% of 100 ms pays for 1,000 calls. */
#include "driver.h"

#include "proto/ingest/ingest.h"

enum { CALL_DURATION = 2, HOT = 10000, A = 1 << 1, B = 1 << 2 };

static const char THRIFTY[] = "{'op':'subscribe','view':'calls','budget':2,'filter':'depth > 9'}";

static struct program program_watched(struct rig *rig)
{
    struct program program = program_start(rig, USER);
    program_work(&program, 0, "", 0);
    return program;
}

static void work_for(struct program *program, unsigned seconds, const char *script, size_t times)
{
    for (unsigned i = 0; i < 10 * seconds; i++)
        program_work(program, 100, script, times);
}

static size_t frames_count(const struct rig_peer *viewer, const char *pattern)
{
    return rows_count(frames_of(viewer), pattern);
}

TEST(a_hot_function_is_muted_long_before_a_window_is_full)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program program = program_watched(rig);
    program_run(&program, "Aa");
    program_work(&program, 10, "Bb", 3000);
    assert_row(rows_only(frames_of(viewer), "{'type':'muted'}"), "{'functions':[2]}");
    ck_assert_uint_eq(program.peer->patch_ids & (A | B), A);
}

static const struct {
    const char *keys;
    bool names_b;
} NAMINGS[] = {
    {"'functions':['a','b']", true},
    {"'functions':'*'", false},
    {"'functions':['a','b*']", false},
    {"'capture':'b(arg0)'", true},
    {"'filter':'function == \\u0022b\\u0022 && duration > 1s'", true},
    {"'filter':'stack ~ \\u0022b\\u0022'", true},
    {"'filter':'function =~ \\u0022^(a|b)$\\u0022'", true},
    {"'filter':'function != \\u0022b\\u0022'", false},
    {"'filter':'!(function == \\u0022b\\u0022) || duration > 1s'", false},
};

TEST_EACH(a_function_that_was_named_is_never_muted_and_its_cost_is_said_once, NAMINGS)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(
        rig, USER,
        test_format("{'op':'subscribe','view':'stats','budget':2,%s}", NAMINGS[_i].keys));
    struct program program = program_watched(rig);
    work_for(&program, 1, "Bb", HOT);
    ck_assert_uint_eq(frames_count(viewer, "{'type':'muted'}"), !NAMINGS[_i].names_b);
    ck_assert_uint_eq(frames_count(viewer, "{'code':'cost'}"), NAMINGS[_i].names_b);
}

TEST(a_named_function_that_is_over_budget_leaves_room_for_rare_ones)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(
        rig, USER, "{'op':'subscribe','view':'stats','budget':2,'functions':['*','b']}");
    struct program program = program_watched(rig);
    for (int i = 0; i < 5; i++) {
        program_run(&program, "AaAa");
        program_work(&program, 100, "Bb", HOT);
    }
    ck_assert_uint_eq(frames_count(viewer, "{'type':'muted'}"), 0);
}

TEST(a_muted_function_comes_back_once_it_is_rare_and_no_sooner)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program program = program_watched(rig);
    work_for(&program, 8, "Bb", HOT);
    ck_assert_uint_eq(frames_count(viewer, "{'type':'muted'}"), 1);
    ck_assert_uint_eq(frames_count(viewer, "{'type':'unmuted'}"), 0);
    work_for(&program, 6, "Bb", 10);
    assert_row(rows_only(frames_of(viewer), "{'type':'unmuted'}"), "{'functions':[2]}");
    ck_assert(program.peer->patch_ids & B);
}

TEST(a_process_that_has_gone_quiet_gets_its_functions_back)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program program = program_watched(rig);
    program_work(&program, 100, "Bb", HOT);
    for (int second = 0; second < 6; second++) {
        rig_tick(rig, TICKS_PER_SECOND);
        rig_answer_patch(rig, program.peer);
    }
    ck_assert_uint_eq(frames_count(viewer, "{'type':'unmuted'}"), 1);
}

TEST(work_in_bursts_does_not_keep_fooling_the_trials)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program program = program_watched(rig);
    for (int burst = 0; burst < 40; burst++) {
        program_work(&program, 50, "Bb", 2 * HOT);
        for (int i = 0; i < 13; i++)
            program_work(&program, 100, "", 0);
    }
    ck_assert_uint_le(frames_count(viewer, "{'type':'unmuted'}"), 3);
}

TEST(no_call_spans_a_mute)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(
        rig, USER, "{'op':'subscribe','view':'calls','budget':2,'filter':'duration > 2us'}");
    struct program program = program_watched(rig);
    program_run(&program, "AB");
    program_work(&program, 100, "Bb", HOT);
    work_for(&program, 6, "", 0);
    ck_assert_uint_eq(frames_count(viewer, "{'type':'unmuted'}"), 1);
    program_run(&program, "bBCcba");
    const json_t *calls = rows_of(finish(rig, viewer), "calls");
    ck_assert_uint_eq(json_array_size(calls), 2);
    ck_assert_int_eq(cell(calls, 0, CALL_DURATION), 3000);
    ck_assert_int_eq(cell(calls, 1, 0), 1);
}

TEST(a_later_equal_request_does_not_inherit_a_mute)
{
    static const char request[] = "{'op':'subscribe','view':'stats','budget':2,'interval_ms':100}";
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    subscribe_as(rig, USER, request);
    struct program program = program_watched(rig);
    program_work(&program, 100, "Bb", HOT);
    struct rig_peer *late = subscribe_as(rig, USER, request);
    for (int i = 0; i < 5; i++)
        program_work(&program, 100, "Bb", 10);
    ck_assert_uint_eq(frames_count(late, "{'type':'muted'}"), 0);
    assert_row(rows_only(finish(rig, late), "{'type':'end'}"), "{'delivered':50}");
}

/* The next peer that connects is a child of the parent. */
static struct program child_start(struct rig *rig, const struct program *parent)
{
    for (size_t place = 0; place < RIG_PEERS; place++)
        if (!rig->peers[place].received)
            rig->parents[place] =
                parent ? RIG_FIRST_PID + (uint32_t)(parent->peer - rig->peers) : 0;
    return program_watched(rig);
}

TEST(a_worker_teaches_its_server_and_later_workers_but_no_other_copy)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program server = program_watched(rig), first = child_start(rig, &server);
    program_work(&first, 10, "Bb", 3000);
    rig_end_input(rig, first.peer);
    ck_assert_uint_eq(server.peer->patch_ids & (A | B), A);

    ck_assert_uint_eq(child_start(rig, &server).peer->patch_ids & (A | B), A);
    ck_assert_uint_eq(child_start(rig, NULL).peer->patch_ids & (A | B), A | B);
    ck_assert_uint_eq(frames_count(viewer, "{'type':'muted','functions':[2]}"), 3);
}

TEST(workers_that_are_too_short_to_be_judged_alone_are_judged_together)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    subscribe_as(rig, USER, THRIFTY);
    struct program server = program_watched(rig);
    char script[601] = "";
    for (size_t i = 0; i < 600; i++)
        script[i] = i % 2 ? 'b' : 'B';
    for (int i = 0; i < 4; i++) {
        ck_assert(i > 2 || server.peer->patch_ids & B);
        struct program worker = child_start(rig, &server);
        program_run(&worker, script);
        rig_end_input(rig, worker.peer);
    }
    ck_assert(!(server.peer->patch_ids & B));
}

TEST(explain_tells_of_a_workers_mutes_only_with_its_first_slow_call)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(
        rig, USER, "{'op':'subscribe','view':'explain','explain':'a','over_ns':2500,'budget':2}");
    struct program server = program_watched(rig);
    program_work(&server, 10, "Bb", 3000);
    struct program worker = child_start(rig, &server);
    program_run(&worker, "Aa");
    ck_assert_uint_eq(frames_count(viewer, "{'proc':2,'type':'names'}"), 0);
    ck_assert_uint_eq(frames_count(viewer, "{'proc':2,'type':'muted'}"), 0);
    program_run(&worker, "ACca");
    ck_assert_uint_eq(json_array_size(json_object_get(
                          rows_only(frames_of(viewer), "{'proc':2,'type':'names'}"), "rows")),
                      3);
    ck_assert_uint_eq(frames_count(viewer, "{'proc':2,'type':'muted','functions':[2]}"), 1);
}

TEST(an_idle_server_does_not_end_a_trial_before_its_busy_worker_has_had_it)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program server = program_watched(rig), worker = child_start(rig, &server);
    do
        program_work(&worker, 100, "Bb", HOT);
    while (server.peer->patch_ids & B);
    program_work(&server, 0, "", 0);
    struct ingest_usage usage = {worker.cpu_ns, 0, RECORD_COST_NS * 1000, 0};
    /* From here on the worker is too busy to answer, but goes on reporting. */
    for (int since_trial = 0; since_trial < 10; since_trial += (server.peer->patch_ids & B) != 0) {
        rig_tick(rig, 10);
        rig_send_message(rig, worker.peer, INGEST_USAGE, &usage, sizeof usage, -1);
        if (since_trial == 1)
            program_work(&server, 0, "", 0);
    }
    program_work(&worker, 0, "", 0);
    work_for(&worker, 1, "Bb", HOT);
    ck_assert_uint_eq(frames_count(viewer, "{'type':'unmuted'}"), 0);
}

TEST(an_idle_worker_is_patched_only_once_it_is_busy)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    subscribe_as(rig, USER, THRIFTY);
    struct program server = program_watched(rig);
    struct program busy = child_start(rig, &server), idle = child_start(rig, &server);
    program_work(&busy, 10, "Bb", 3000);
    ck_assert(idle.peer->patch_ids & B);
    program_work(&idle, 10, "Bb", 1);
    ck_assert(!(idle.peer->patch_ids & B));
}

TEST(a_process_that_is_nearly_idle_has_nothing_muted)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *viewer = subscribe_as(rig, USER, THRIFTY);
    struct program program = program_watched(rig);
    for (int i = 0; i < 30; i++) {
        rig_tick(rig, 10);
        program_work(&program, 1, "Bb", 40);
    }
    ck_assert_uint_eq(frames_count(viewer, "{'type':'muted'}"), 0);
}

TEST(a_costly_view_with_no_budget_is_told_so_once)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *costly = subscribe_as(rig, USER, "{'op':'subscribe','view':'stats'}");
    struct rig_peer *cheap = subscribe_as(rig, USER, "{'op':'subscribe','functions':'a'}");
    struct program program = program_watched(rig);
    work_for(&program, 1, "Bb", HOT);
    assert_contains(row_text(rows_only(frames_of(costly), "{'code':'cost'}"), "message"),
                    "adds about 25% to its CPU time. To cut that, use --budget");
    ck_assert_uint_eq(frames_count(cheap, "{'type':'warning'}"), 0);
}

TEST(a_cost_beyond_the_programs_own_time_is_not_given_a_figure)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *costly = subscribe_as(rig, USER, "{'op':'subscribe','view':'stats'}");
    struct program program = program_watched(rig);
    work_for(&program, 1, "Bb", 4 * HOT);
    assert_contains(row_text(rows_only(frames_of(costly), "{'code':'cost'}"), "message"),
                    "adds about 100% or more to its CPU time");
}
