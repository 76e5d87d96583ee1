/* Whatever goes down, each call is delivered once or reported as lost. */
#include <stdlib.h>
#include <string.h>

#include "bus.h"

#define WORK_ONLY "--functions", "work"

static int64_t delivered(struct process *reader)
{
    return reader_sum(reader, "{'type':'function'}", "count");
}

/* It fails on a gap of unknown size. */
static int64_t lost(struct process *reader)
{
    return reader_sum(reader, "{'type':'gap','cause':'disconnected','host':'a'}", "lost");
}

TEST(a_nats_restart_in_the_middle_loses_nothing_unreported)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", WORK_ONLY);
    struct process *reader = reader_start(&bus, "account", "--watch");
    struct process *absent = reader_start(&bus, "account", "--watch");
    errands_do(host.errands, "work 100");
    WAIT_UNTIL(delivered(reader) == 100 && delivered(absent) == 100);

    process_signal(absent, SIGSTOP);
    process_signal(bus.server, SIGSTOP);
    errands_do(host.errands, "work 20");
    bus_kill(&bus);
    process_wait_error(host.forwarder, "Buffering");
    errands_do(host.errands, "work 3");
    bus_restart(&bus);
    WAIT_UNTIL(delivered(reader) + lost(reader) >= 123);

    /* This one misses the whole tail, and nothing but a heartbeat follows. */
    process_signal(absent, SIGCONT);
    process_wait_error(absent, "connected to the NATS server again");
    ck_assert_int_eq(process_stop(absent), 0);
    ck_assert_int_eq(delivered(absent), 100);
    ck_assert_int_eq(lost(absent), 23);
    ck_assert_int_eq(process_stop(reader), 0);
    ck_assert_int_eq(delivered(reader) + lost(reader), 123);
    ck_assert_int_eq(process_stop(host.forwarder), 0);
    assert_lacks(process_errors(host.forwarder), "lost");
}

/* The number, with its commas, after the first comma and space. */
static int64_t number_in(const char *text)
{
    int64_t number = 0;
    for (const char *at = strstr(text, ", ") + 2; *at != ' '; at++)
        number = *at == ',' ? number : 10 * number + (*at - '0');
    return number;
}

/* Adds up the "N calls" of the forwarder's reports. */
static int64_t calls_dropped(const struct process *forwarder)
{
    int64_t sum = 0;
    for (const char *at = process_errors(forwarder); (at = strstr(at + 1, "and lost "));)
        sum += number_in(at);
    return sum;
}

TEST(a_full_buffer_drops_the_oldest_and_both_ends_count_them)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", WORK_ONLY, "--view", "calls", "--filter",
                                  "function == \"work\"", "--buffer", "1");
    struct process *reader = spawn("xrayctl", "subscribe", "--view", "calls", "--nats", bus.url);
    process_wait_error(reader, "publishes calls");
    bus_kill(&bus);
    process_wait_error(host.forwarder, "Buffering");
    for (int i = 1; i <= 4; i++) {
        errands_do(host.errands, "work 20000");
        WAIT_UNTIL(strstr(output_of("xrayctl", "status", "--dir", host.dir, "--format", "json"),
                          test_format("\"rows_delivered_total\":%d,", i * 20000)));
    }
    process_wait_error(host.forwarder, "the buffer was full");
    bus_restart(&bus);
    process_wait_error(host.forwarder, "which is back");
    ck_assert_int_eq(process_stop(host.forwarder), 0);
    ck_assert_int_eq(process_stop(reader), 0);

    int64_t calls = 0;
    int64_t missing = 0;
    char *text = test_format("%s%s", process_output(reader), process_errors(reader));
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *gap = strstr(line, "a: gap (disconnected), ");
        missing += gap ? number_in(gap) : 0;
        calls += strstr(line, " work") != NULL;
    }
    ck_assert_int_gt(calls_dropped(host.forwarder), 0);
    ck_assert_int_ge(missing, calls_dropped(host.forwarder));
    ck_assert_int_eq(calls + missing, 80000);
}

TEST(ending_while_the_server_is_away_is_reported_at_both_ends)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", WORK_ONLY);
    struct process *reader = reader_start(&bus, "account");
    process_wait_row(reader, "{'state':'started'}");
    bus_kill(&bus);
    process_wait_error(host.forwarder, "Buffering");
    process_wait_error(reader, "lost the connection");
    errands_do(host.errands, "work 55");

    ck_assert_int_eq(process_stop(host.forwarder), 1);
    assert_contains(process_errors(host.forwarder), "the statistics of 55 calls");
    ck_assert_int_eq(process_stop(reader), 0);
    process_wait_row(reader, "{'type':'gap','host':'a','lost':null,'cause':'disconnected'}");
}

TEST(a_forwarder_that_starts_before_the_server_waits_for_it)
{
    struct bus bus = bus_start(NULL);
    bus_kill(&bus);
    assert_contains(
        process_errors(process_expect_exit(spawn("xrayctl", "account", "--nats", bus.url), 1)),
        "nothing answers there");
    daemon_start(NULL);
    struct process *forwarder = spawn("xrayctl", "forward", "--nats", bus.url, "--host", "a");
    process_wait_error(forwarder, "nothing answers there. Buffering");
    bus_restart(&bus);
    process_wait_error(forwarder, "publishing as a");
}

TEST(a_daemon_restart_is_a_gap_and_its_process_numbers_start_afresh)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", WORK_ONLY);
    struct process *reader = reader_start(&bus, "account", "--watch", "--by", "process");
    errands_do(host.errands, "work 4");
    process_wait_row(reader, "{'function':'work'}");
    process_signal(host.daemon, SIGKILL);
    process_wait(host.daemon);
    process_finish(host.errands);
    process_wait_row(reader, "{'type':'gap','host':'a','lost':null}");

    host_start_daemon(host.dir);
    process_wait_error(host.forwarder, "connected to the daemon again");
    struct process *next = errands_start(host.dir);
    errands_do(next, "work 1");
    process_wait_row(reader, test_format("{'function':'work','pid':%d}", next->pid));
}
