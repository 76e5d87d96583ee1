/* The budget, on real processes. unit/engine/budget.c has its rules. */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

static struct process *phases_start(const char *phase)
{
    struct process *program = watch_spawn(program_build("phases.c", .flags = ARGS("-O0", "-g0")));
    process_write_text(program, phase);
    return program;
}

static json_t *rows_from(struct process *viewer)
{
    return process_rows(process_expect_exit(viewer, 0));
}

TEST(the_slow_calls_that_a_filter_names_are_not_hidden)
{
    daemon_start(NULL);
    struct process *viewer = watch_start(ARGS("--view", "calls", "--budget", "0.5%", "--filter",
                                              "function == \"handle\" && duration > 15ms"));
    struct process *program = phases_start("hot\n");
    process_wait_error(viewer, "a named function is never muted");
    process_write_text(program, "slow\n");
    process_wait_row(viewer, "{'type':'call','function':'handle'}");
    ck_assert_uint_eq(rows_count(process_rows(viewer), "{'type':'muted'}"), 0);
}

TEST(a_flat_profile_is_muted_although_no_function_is_hot)
{
    daemon_start(NULL);
    watch_start(ARGS("--view", "calls", "--budget", "2%", "--filter", "duration > 1h"));
    phases_start("flat\n");
    WAIT_UNTIL(daemon_counter("functions_muted_total") > 800);
}

TEST(a_mute_ends_and_its_mark_stays_in_a_recording)
{
    daemon_start(NULL);
    struct process *recorder = spawn("xrayctl", "record", "--budget", "5%", "-o", "saved");
    WAIT_UNTIL(daemon_counter("subscribers") == 1);
    struct process *program = phases_start("hot\n");
    process_wait_error(recorder, "muted by the budget");
    process_write_text(program, "rare\n");
    process_wait_error(recorder, "traced again");
    process_write_text(program, "slow\n");
    process_expect_exit(program, 0);
    process_signal(recorder, SIGINT);
    process_expect_exit(recorder, 0);

    const char *trace = test_format("saved/phases.%d.xray", program->pid);
    json_t *rows = rows_from(spawn("xrayctl", "account", "--format", "json", "--file", trace));
    rows_only(rows, "{'type':'muted','functions':['handle']}");
    rows_only(rows, "{'type':'unmuted','functions':['handle']}");
    json_t *handle = rows_only(rows, "{'function':'handle','muted':true}");
    ck_assert_int_ge(row_int(handle, "max_ns"), 20000000);
    ck_assert_uint_eq(rows_count(rows, "{'function':'serve','muted':true}"), 0);

    rows = rows_from(spawn("xrayctl", "subscribe", "--view", "calls", "--format", "json", "--file",
                           trace, "--filter", "depth > 2 || end != \"return\""));
    ck_assert_uint_eq(rows_count(rows, "{'function':'handle'}"), 0);
}

TEST(each_interval_in_a_mute_is_marked_and_no_later_one)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "account", "--watch", "--interval", "50ms",
                                   "--budget", "5%", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct process *program = phases_start("hot\n");
    process_wait_row(viewer, "{'function':'handle','count':0,'muted':true}");
    process_write_text(program, "rare\n");
    process_wait_row(viewer, "{'type':'unmuted'}");
    assert_row(process_wait_row(viewer, "{'function':'handle'}"), "{'muted':true}");
    ck_assert_ptr_null(json_object_get(process_wait_row(viewer, "{'function':'handle'}"), "muted"));
}

TEST(a_costly_view_with_no_budget_names_the_option_once)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "account", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    phases_start("flat\n");
    phases_start("flat\n");
    process_wait_error(viewer, "To cut that, use --budget 2%");
    process_signal(viewer, SIGINT);
    const char *errors = process_errors(process_expect_exit(viewer, 0));
    ck_assert_ptr_null(strstr(strstr(errors, "To cut that") + 1, "To cut that"));
}
