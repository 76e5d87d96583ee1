/* Frames that exceptions and longjmp leave behind end as `unwound`, and no others do. */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

static const char *unwinding_program(void)
{
    return program_build("producer/unwinding.cc");
}

static json_t *calls_of(const char *const *command)
{
    return rows_matching(watch_command(ARGS("--view", "calls"), command), "{'type':'call'}");
}

static void check_three_unwindings(const json_t *calls, size_t leaves)
{
    ck_assert_str_eq(rows_column(calls, "{'end':'unwound'}", "function"),
                     "thrower middle thrower middle thrower middle");
    ck_assert_uint_eq(rows_count(calls, "{'function':'thrower','stack':['catcher','middle']}"), 3);
    ck_assert_uint_eq(rows_count(calls, "{'function':'leaf','stack':['catcher']}"), leaves);
    ck_assert_uint_eq(rows_count(calls, "{'function':'catcher','end':'return'}"), 1);
    ck_assert_uint_eq(json_array_size(calls), 7 + leaves);
}

static const struct {
    const char *mode;
    size_t leaves;
} UNWINDINGS[] = {
    {"then_call", 3}, {"then_return", 0}, {"then_call_deeper", 3}, {"through_untraced", 3}};

TEST_EACH(unwound_frames_end_before_the_next_call, UNWINDINGS)
{
    const char *mode = UNWINDINGS[_i].mode;
    check_three_unwindings(calls_of(ARGS(unwinding_program(), mode)), UNWINDINGS[_i].leaves);
    check_three_unwindings(calls_of(ARGS(unwinding_program(), mode, "longjmp")),
                           UNWINDINGS[_i].leaves);
    check_three_unwindings(calls_of(ARGS(unwinding_program(), mode, "thread")),
                           UNWINDINGS[_i].leaves);
}

TEST_EACH(unwound_frames_are_found_when_the_library_is_preloaded, CLANG_VERSIONS)
{
    const char *path = program_build("producer/unwinding.cc", .clang = CLANG_VERSIONS[_i],
                                     .without_producer = true,
                                     .flags = ARGS("-I", source_path("client/producer/include")));
    check_three_unwindings(calls_of(ARGS(path, "then_call_deeper")), 3);
    ck_assert_str_eq(rows_column(calls_of(ARGS(path, "tail_calls")), "{}", "end"),
                     "tail-call return tail-call return return");
}

TEST(an_event_after_a_catch_belongs_to_the_catcher_alone)
{
    json_t *calls = calls_of(ARGS(unwinding_program(), "then_log"));
    check_three_unwindings(calls, 0);
    ck_assert_uint_eq(rows_count(calls, "{'end':'unwound','events':[]}"), 6);
    ck_assert_uint_eq(rows_count(calls, "{'function':'catcher','events':[{},{},{}]}"), 1);
}

TEST_EACH(an_event_in_a_functions_last_statement_belongs_to_it, CLANG_VERSIONS)
{
    const char *path = program_build("producer/unwinding.cc", .clang = CLANG_VERSIONS[_i]);
    assert_row(calls_of(ARGS(path, "ends_with_event")),
               "[{'end':'return','events':[{'data':'last'}]}]");
}

TEST(a_hundred_thousand_throws_leave_the_stack_right)
{
    json_t *rows =
        watch_command(ARGS("--view", "calls", "--filter", "depth > 2 || function == \"catcher\""),
                      ARGS(unwinding_program(), "many_throws"));
    ck_assert_str_eq(rows_column(rows, "{'type':'call'}", "end"), "return");
}

TEST(a_throw_inside_a_coroutine_unwinds_only_there)
{
    json_t *calls = calls_of(ARGS(unwinding_program(), "throw_in_coroutine"));
    ck_assert_str_eq(rows_column(calls, "{'end':'unwound'}", "function"),
                     "thrower thrower thrower");
    ck_assert_uint_eq(rows_count(calls, "{'end':'open'}"), 0);
}

TEST(a_throw_is_found_among_more_coroutines_than_are_watched)
{
    json_t *calls = watch_command(ARGS("--view", "calls", "--filter", "end == \"unwound\""),
                                  ARGS(unwinding_program(), "throw_among_coroutines"));
    ck_assert_str_eq(rows_column(calls, "{'type':'call'}", "function"), "thrower thrower thrower");
}

static const struct {
    const char *mode;
    size_t returns;
} SWITCHES[] = {
    {"coroutines_on_stack", 34},  {"coroutines_in_data", 34}, {"signal_stack_on_stack", 10},
    {"signal_stack_in_data", 10}, {"tail_calls", 3},
};

TEST_EACH(other_stacks_and_tail_calls_unwind_nothing, SWITCHES)
{
    static const char *const places[] = {"main", "thread"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        json_t *calls = calls_of(ARGS(unwinding_program(), SWITCHES[_i].mode, places[i]));
        ck_assert_str_eq(rows_column(calls, "{'end':'unwound'}", "function"), "");
        ck_assert_uint_eq(rows_count(calls, "{'end':'return'}"), SWITCHES[_i].returns);
    }
}

static const char *const JUMPS[] = {"jump_from_signal_stack", "jump_from_signal_stack_on_stack"};

TEST_EACH(a_jump_out_of_a_signal_stack_unwinds_the_handler, JUMPS)
{
    static const char *const places[] = {"main", "thread"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        json_t *calls = calls_of(ARGS(unwinding_program(), JUMPS[_i], places[i]));
        ck_assert_str_eq(rows_column(calls, "{'end':'unwound'}", "function"),
                         "on_fault faults on_fault faults on_fault faults");
        ck_assert_uint_eq(rows_count(calls, "{'function':'leaf','stack':['recovers']}"), 3);
    }
}

TEST(frames_on_a_stack_that_was_unmapped_are_never_read)
{
    json_t *calls = calls_of(ARGS(unwinding_program(), "coroutine_unmapped"));
    ck_assert_uint_eq(rows_count(calls, "{'end':'return'}"), 5);
    ck_assert_str_eq(rows_column(calls, "{'end':'open'}", "function"), "yield coroutine");
}

TEST(a_function_that_is_unpatched_while_open_is_not_taken_for_unwound)
{
    daemon_start(NULL);
    struct process *stays = watch_start(ARGS("--view", "calls", "--skip", "waits"));
    struct peer *leaves = peer_subscribe("{'op':'subscribe'}");
    struct process *program = watch_spawn(unwinding_program(), "unpatched_while_open");
    process_wait_line(program, "inside");
    peer_wait_frame(leaves, "{'type':'records'}");
    peer_close(leaves);
    WAIT_UNTIL(strstr(output_of("xrayctl", "functions", "--functions", "waits", "--format", "json"),
                      "\"patched\":false"));

    int64_t before = daemon_counter("records_total");
    process_expect_exit(program, 0);
    ck_assert_str_eq(rows_column(watch_to_end(stays, program->pid), "{'type':'call'}", "end"),
                     "return return");
    /* The entry and exit of leaf, and the exit of its caller. */
    ck_assert_int_eq(daemon_counter("records_total") - before, 3);
}
