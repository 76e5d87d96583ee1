#include <sys/socket.h>
#include <unistd.h>

#include "proto/frames/frames.h"
#include "support/scenario.h"

#define ORDERS program_build("orders.c")

static size_t processes(const char *pattern)
{
    return rows_count(process_rows(run("xrayctl", "ps", "--format", "json")), pattern);
}

static struct process *connected_program(void)
{
    struct process *program = spawn(ORDERS);
    WAIT_UNTIL(processes("{'name':'orders','functions':5}") == 1);
    return program;
}

static const char *const COMMANDS[] = {"subscribe", "account", "ps", "functions", "status"};

TEST_EACH(with_no_daemon_it_says_where_it_looked, COMMANDS)
{
    struct process *viewer = process_expect_exit(spawn("xrayctl", COMMANDS[_i]), 1);
    assert_contains(process_errors(viewer), "no daemon is running in ");
    assert_contains(process_errors(viewer), getenv("XRAYD_DIR"));
    ck_assert_str_eq(process_output(viewer), "");
}

TEST(the_directory_may_come_before_the_command)
{
    assert_contains(process_errors(run("xrayctl", "--dir", "here", "ps")), "running in here");
    assert_contains(process_errors(run("xrayctl", "--dir=there", "ps")), "running in there");
}

TEST(with_no_process_it_says_how_one_connects)
{
    daemon_start(NULL);
    assert_contains(process_errors(run("xrayctl", "ps")), "xrayd-gcc");
    struct process *viewer = spawn("xrayctl", "subscribe", "--duration", "50ms");
    assert_contains(process_errors(process_expect_exit(viewer, 0)), "xrayd-gcc");
}

TEST(ps_functions_and_status_describe_the_daemon)
{
    struct process *daemon = daemon_start(NULL);
    struct process *program = connected_program();
    ck_assert_uint_eq(processes(test_format("{'pid':%d,'patched':0}", program->pid)), 1);
    assert_contains(output_of("xrayctl", "ps"), "  orders\n");

    json_t *rows =
        process_rows(run("xrayctl", "functions", "--functions", "look*", "--format=json"));
    assert_row(rows, "[{'type':'function','function':'lookup','patched':false}]");
    const json_t *lookup = json_array_get(rows, 0);
    assert_contains(output_of("xrayctl", "functions"),
                    test_format("orders.c:%d\n", (int)row_int(lookup, "line")));

    assert_row(process_rows(run("xrayctl", "status", "--format", "json")),
               test_format("[{'type':'status','pid':%d,'protocol':1,'counters':{}}]", daemon->pid));
    assert_contains(output_of("xrayctl", "status"), "xrayd " XRAYD_VERSION);
}

TEST(functions_lists_a_binary_or_a_command_with_no_daemon)
{
    assert_contains(output_of("xrayctl", "functions", "--instr-map", ORDERS), "give_up");
    assert_contains(output_of("xrayctl", "functions", "--", ORDERS, "0"), "give_up");
}

static const int STOPS[] = {SIGTERM, SIGKILL};

TEST_EACH(a_view_reports_a_restart_as_one_gap_and_goes_on, STOPS)
{
    struct process *daemon = daemon_start(NULL);
    struct process *program = connected_program();
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");

    process_signal(daemon, STOPS[_i]);
    process_wait(daemon);
    process_wait_row(viewer, "{'type':'gap','cause':'disconnected','pid':null,'lost':null}");
    daemon_start(NULL);
    process_wait_row(viewer, "{'type':'subscribed'}");
    WAIT_UNTIL(processes("{'patched':5}") == 1);
    process_write_text(program, "\n");
    process_wait_row(viewer, "{'function':'handle'}");

    ck_assert_int_eq(process_stop(viewer), 0);
    ck_assert_uint_eq(rows_count(process_rows(viewer), "{'cause':'disconnected'}"), 1);
}

TEST(a_view_can_be_stopped_while_the_daemon_is_away)
{
    struct process *daemon = daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe");
    process_wait_error(viewer, "Waiting");
    process_stop(daemon);
    process_wait_line(viewer, "gap (disconnected)");
    ck_assert_int_eq(process_stop(viewer), 0);
}

TEST(a_damaged_trace_gives_its_readable_part_and_status_3)
{
    size_t size = 0;
    const char *trace = file_read(source_path("tests/traces/fdr-plain.clang19.xray"), &size);
    file_write("cut.xray", trace, size - 3);
    json_t *rows = process_rows(process_expect_exit(
        spawn("xrayctl", "account", "--file", "cut.xray", "--format", "json"), 3));
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap','cause':'damaged'}"), 1);
    ck_assert_uint_gt(rows_count(rows, "{'type':'function'}"), 0);
}

TEST(a_signal_ends_a_trace_that_is_still_arriving)
{
    size_t size = 0;
    const char *trace = file_read(source_path("tests/traces/fdr-plain.clang19.xray"), &size);
    struct process *viewer = spawn("xrayctl", "subscribe", "--file", "-", "--format", "json");
    process_write(viewer, trace, size - 3);
    process_wait_row(viewer, "{'type':'subscribed'}");
    process_signal(viewer, SIGINT);
    WAIT_UNTIL(!process_is_running(viewer));
    ck_assert_int_eq(viewer->status, 0);
    assert_contains(process_errors(viewer), "stopped before the end");
}

/* Starts `xrayctl COMMAND` against a socket of the test's own, which answers with these bytes. */
static struct process *answered_with(const char *command, const void *bytes, size_t size)
{
    int server = socket_serve("subscribe.sock", SOCK_STREAM);
    struct process *viewer = spawn("xrayctl", command);
    ck_assert_int_eq(write(accept(server, NULL, NULL), bytes, size), size);
    return viewer;
}

TEST(a_server_that_is_not_xrayd_is_a_clear_failure)
{
    struct process *viewer = answered_with("subscribe", "HTTP/1.1 400", 12);
    assert_contains(process_errors(process_expect_exit(viewer, 1)), "malformed reply");
}

TEST(many_overflows_are_added_up)
{
    struct buffer frames = {0};
    frame_write_subscribed(&frames, "stats", 1, false);
    for (uint64_t lost = 1; lost <= 100; lost++)
        frame_write_gap(&frames, 1, &(struct gap){.lost = lost, .cause = GAP_PRODUCER_OVERFLOW});
    frame_write_end(&frames, NULL, false);
    struct process *viewer = answered_with("account", frames.data, frames.size);
    buffer_release(&frames);

    const char *errors = process_errors(process_expect_exit(viewer, 0));
    assert_contains(errors, "5,050 records lost in 100 overflows");
    assert_lacks(errors, " 99 lost");
}

TEST(overflows_of_records_and_of_calls_are_added_up_apart)
{
    struct buffer frames = {0};
    frame_write_subscribed(&frames, "stats", 1, false);
    for (int i = 0; i < 5; i++) {
        frame_write_gap(&frames, 1, &(struct gap){.lost = 100, .cause = GAP_PRODUCER_OVERFLOW});
        frame_write_gap(
            &frames, 1,
            &(struct gap){.lost = 1, .cause = GAP_SUBSCRIBER_OVERFLOW, .unit = GAP_CALLS});
    }
    frame_write_end(&frames, NULL, false);
    struct process *viewer = answered_with("account", frames.data, frames.size);
    buffer_release(&frames);
    assert_contains(process_errors(process_expect_exit(viewer, 0)),
                    "500 records and 5 calls lost in 10 overflows");
}

static const char *const DURATIONS[] = {"5min", "5µs", "1h", "2 seconds", "1.5", "500 ms"};

TEST_EACH(options_take_every_unit_that_filters_take, DURATIONS)
{
    process_expect_exit(spawn("xrayctl", "account", "--duration", DURATIONS[_i], "--file",
                              source_path("tests/traces/fdr-plain.clang19.xray")),
                        0);
}
