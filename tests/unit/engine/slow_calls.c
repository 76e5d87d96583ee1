/* Which calls `explain` sends, when, and how old it says they are. The clocks are made up. */
#include "driver.h"

enum { CALL_FUNCTION, CALL_DURATION = 2, CALL_END = 4 };

struct scene {
    struct rig *rig;
    struct rig_peer *viewer;
    struct program program;
};

/* Explains the calls of a and b that take over 50 ms. */
static struct scene scene_start(const char *keys)
{
    struct scene scene = {.rig = engine_start(LIMITS_DEFAULT)};
    scene.viewer = subscribe_as(
        scene.rig, USER,
        test_format("{'op':'subscribe','view':'explain','explain':['a','b'],'over_ns':50000000%s}",
                    keys));
    scene.program = program_start(scene.rig, USER);
    program_share_rings(&scene.program);
    program_sleep(&scene.program, 100);
    return scene;
}

/* A number in the script is a sleep, in milliseconds. */
static void play(struct scene *scene, const char *script)
{
    for (char *at = (char *)script; *at; at += *at == ' ') {
        if (*at >= '0' && *at <= '9')
            program_sleep(&scene->program, (unsigned)strtoul(at, &at, 10));
        else
            program_run(&scene->program, test_format("%c", *at++));
    }
}

/* Such as "a 100; b 1100 running; ", with durations rounded to 100 ms if the call had not ended. */
static const char *calls_sent(const struct scene *scene)
{
    const json_t *calls = rows_of(frames_of(scene->viewer), "calls");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(calls); i++) {
        int64_t end = cell(calls, i, CALL_END), unit_ms = end >= CALL_OPEN ? 100 : 1;
        int64_t ms = (cell(calls, i, CALL_DURATION) + 500000) / 1000000 / unit_ms * unit_ms;
        text = test_format("%s%c %ld%s%s; ", text, (char)('a' - 1 + cell(calls, i, CALL_FUNCTION)),
                           ms, end == CALL_RETURN ? "" : " ",
                           end == CALL_RETURN ? "" : call_end_names[end]);
    }
    return text;
}

#define SHORT ",'filter':'duration < 500ms'"

static const struct {
    const char *keys, *script, *sent;
} STORIES[] = {
    {"", "A 40 a A 60 a", "a 60; "},
    {"", "A B 60 b 100 a", "a 160; "},
    {"", "A C B 60 b c", ""},
    {"", "A 1500 a", "a 1100 running; a 1500; "},
    /* The outer call may never end, so it stands for no call that begins later. */
    {"", "A 1500 B 60 b", "a 1100 running; b 60; "},
    {"", "A B 60 b 3000", "a 1100 running; "},
    {SHORT, "A B 60 b 100 a", "a 160; "},
    {SHORT, "A B 60 b B 70 b 600 a", "b 60; b 70; "},
    {SHORT, "A B B 60 b 70 b 600 a", "b 130; "},
    {SHORT, "A B B 60 b 600 b a", "b 60; "},
    {SHORT, "A B 60 b 3000", "b 60; "},
    {",'filter':'depth < 5'", "A B 60 b 100 a", "b 60; a 160; "},
    {",'slowest_calls':1", "A 80 a A 60 a A 90 a", "a 80; a 90; "},
};

TEST_EACH(a_slow_call_is_sent_unless_one_around_it_is, STORIES)
{
    struct scene scene = scene_start(STORIES[_i].keys);
    play(&scene, STORIES[_i].script);
    ck_assert_str_eq(calls_sent(&scene), STORIES[_i].sent);
}

TEST(a_slow_call_is_sent_if_a_gap_takes_the_one_around_it)
{
    struct scene scene = scene_start(SHORT);
    play(&scene, "A B 60 b");
    scene.program.dropped = 5;
    play(&scene, "C c a");
    ck_assert_str_eq(calls_sent(&scene), "b 60; ");
}

TEST(a_call_whose_exit_has_not_arrived_is_not_said_to_be_running)
{
    struct scene scene = scene_start("");
    play(&scene, "A 10");
    scene.program.unsent = &(struct buffer){0};
    play(&scene, "a 3000");
    program_flush(&scene.program);
    play(&scene, "200");
    ck_assert_str_eq(calls_sent(&scene), "");
}

TEST(a_process_with_no_ring_file_is_asked_before_a_call_is_said_to_be_running)
{
    struct scene scene = {.rig = engine_start(LIMITS_DEFAULT)};
    scene.viewer = subscribe_as(scene.rig, USER,
                                "{'op':'subscribe','view':'explain','explain':'a','over_ns':0}");
    scene.program = program_start(scene.rig, USER);
    play(&scene, "100 A 3000");
    ck_assert_str_eq(calls_sent(&scene), "");
    for (int i = 0; i < 2; i++) {
        rig_answer_patch(scene.rig, scene.program.peer);
        play(&scene, "100");
    }
    ck_assert_str_eq(calls_sent(&scene), "a 3100 running; ");
}

TEST(a_call_is_open_until_its_process_is_killed)
{
    struct scene scene = scene_start("");
    play(&scene, "A 500");
    rig_end_input(scene.rig, scene.program.peer);
    ck_assert_str_eq(calls_sent(&scene), "a 500 open; ");
}

TEST(the_time_for_which_the_daemon_was_held_up_is_not_added_to_a_dead_process)
{
    struct scene scene = scene_start("");
    play(&scene, "A 200");
    scene.rig->now_ms += 5000;
    play(&scene, "10");
    rig_end_input(scene.rig, scene.program.peer);
    ck_assert_str_eq(calls_sent(&scene), "a 200 open; ");
}
