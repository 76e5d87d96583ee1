/* When callees flood a thread's buffer, the function that is explained keeps its records. */
#include "support/scenario.h"

#include "support/watch.h"

TESTS_MOSTLY_WAIT;

/* The daemon is stopped while the program makes its calls, with room for a few thousand. */
static struct process *explain_flood(const char *function, bool is_killed)
{
    struct process *daemon = daemon_start(NULL);
    struct process *program = process_start(
        (struct process_options){.argv = ARGS(program_build("flooding.c"), "requests"),
                                 .env = ARGS(WATCH_WAIT, "XRAYD_MEMORY_MIB=1")});
    process_wait_line(program, "ready");
    /* With the names read, one PATCH brings all that the view needs. */
    output_of("xrayctl", "functions");
    struct process *viewer = spawn("xrayctl", "explain", function, "--over", "10ms", "--budget",
                                   "off", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    WAIT_UNTIL(strstr(output_of("xrayctl", "functions", "--format", "json"), "\"patched\":true"));
    process_signal(daemon, SIGSTOP);
    process_write_text(program, "\n");
    process_wait_line(program, "done");
    if (is_killed)
        process_signal(program, SIGKILL);
    process_signal(daemon, SIGCONT);
    process_wait(program);
    process_wait_row(viewer, "{'type':'gap'}");
    WAIT_UNTIL(daemon_counter("producers") == 0);
    process_stop(viewer);
    return viewer;
}

static const bool KILLED[] = {false, true};

TEST_EACH(every_slow_call_is_given_with_a_partial_tree, KILLED)
{
    struct process *viewer = explain_flood("handle", KILLED[_i]);
    json_t *calls = rows_matching(process_rows(viewer), "{'function':'handle','end':'return'}");
    ck_assert_uint_eq(json_array_size(calls), 20);
    /* The socket may take all of the first few. */
    json_t *first = json_array_get(rows_matching(calls, "{'partial':true}"), 0);
    assert_row(json_array_get(calls, 19), "{'partial':true}");
    assert_row(first, "{'stack':['serve','step']}");
    for (size_t i = 0; i < json_array_size(calls); i++)
        ck_assert_int_ge(row_int(json_array_get(calls, i), "off_cpu_ns"), 10000000);
    assert_lacks(process_errors(viewer), "may be missing");
}

TEST(it_says_so_if_slow_calls_may_be_lost_all_the_same)
{
    struct process *viewer = explain_flood("row", false);
    assert_contains(process_errors(viewer), "slow calls of 'row' may be missing");
    assert_lacks(process_errors(viewer), "was that slow");
}
