/* `xrayctl forward`, and views that read many hosts with --nats. */
#include <string.h>
#include <unistd.h>

#include "nats/bus.h"

TESTS_MOSTLY_WAIT;

#define EVERY_WORK "--filter", "function == \"work\""

TEST(calls_from_three_daemons_add_up_exactly)
{
    static const char *const names[] = {"a", "b.example.org", "c *>\xc3\xa9%"};
    static const int counts[] = {100, 200, 400};
    struct bus bus = bus_start(NULL);
    struct host hosts[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        hosts[i] = host_start(&bus, names[i], EVERY_WORK);
    struct process *merged = reader_start(&bus, "account");
    struct process *apart = reader_start(&bus, "account", "--by", "host");
    struct process *calls = reader_start(&bus, "subscribe", "--view", "calls");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        errands_do(hosts[i].errands, test_format("work %d", counts[i]));
        process_expect_exit(hosts[i].errands, 0);
    }
    reader_finish(merged, 3);
    reader_finish(apart, 3);
    reader_finish(calls, 3);

    assert_row(rows_only(process_rows(merged), "{'function':'work'}"), "{'count':700}");
    ck_assert_int_eq(reader_sum(merged, "{'function':'work'}", "total_ns"),
                     reader_sum(calls, "{'type':'call'}", "duration_ns"));
    ck_assert_uint_eq(rows_count(process_rows(merged), "{'type':'gap'}"), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *pattern = test_format("{'function':'work','host':'%s'}", names[i]);
        ck_assert_int_eq(row_int(rows_only(process_rows(apart), pattern), "count"), counts[i]);
        ck_assert_uint_eq(rows_count(process_rows(calls), pattern), counts[i]);
    }
}

/* To within a bucket, the figure is the duration of the call at that rank. */
static void assert_percentile(const json_t *calls, int64_t figure_ns, size_t percent)
{
    size_t below = 0, above = 0, count = json_array_size(calls), rank = count * percent / 100;
    for (size_t i = 0; i < count; i++) {
        int64_t ns = row_int(json_array_get(calls, i), "duration_ns");
        below += ns < figure_ns - figure_ns / 50;
        above += ns > figure_ns + figure_ns / 50;
    }
    ck_assert_uint_le(below, rank);
    ck_assert_uint_lt(above, count - rank);
}

TEST(percentiles_come_from_merged_histograms)
{
    struct bus bus = bus_start(NULL);
    struct host quick = host_start(&bus, "quick", "--filter", "function == \"nap\"");
    struct host slow = host_start(&bus, "slow", "--filter", "function == \"nap\"");
    struct process *reader = reader_start(&bus, "account");
    struct process *lister = reader_start(&bus, "subscribe", "--view", "calls");
    errands_do(quick.errands, "nap 200 0");
    errands_do(slow.errands, "nap 5 40");
    process_expect_exit(quick.errands, 0);
    process_expect_exit(slow.errands, 0);
    reader_finish(reader, 2);

    /* An average of the hosts' figures, plain or weighted, would miss both. */
    json_t *nap = rows_only(process_rows(reader), "{'function':'nap'}");
    json_t *calls = rows_matching(reader_finish(lister, 2), "{'type':'call'}");
    ck_assert_uint_eq(json_array_size(calls), 205);
    assert_percentile(calls, row_int(nap, "p50_ns"), 50);
    assert_percentile(calls, row_int(nap, "p99_ns"), 99);
}

TEST(equal_pids_and_function_ids_on_different_hosts_stay_apart)
{
    struct bus bus = bus_start(NULL);
    struct process *reader = reader_start(&bus, "account", "--by", "process");
    for (const char *host = "ab"; *host; host++) {
        file_write_text("map.yaml",
                        test_format("---\n- { id: 1, address: 0x10, function: 0x10, kind: "
                                    "function-enter, function-name: on_%c }\n",
                                    *host));
        process_expect_exit(spawn("xrayctl", "forward", "--nats", bus.url, "--host",
                                  test_format("%c", *host), "--instr-map", "map.yaml", "--file",
                                  source_path("tests/traces/basic-plain.clang19.xray")),
                            0);
    }
    ck_assert_int_eq(process_stop(reader), 0);

    json_t *a = rows_only(process_rows(reader), "{'function':'on_a'}");
    json_t *b = rows_only(process_rows(reader), "{'function':'on_b'}");
    assert_row(a, "{'host':'a'}");
    assert_row(b, "{'host':'b'}");
    ck_assert_int_eq(row_int(a, "pid"), row_int(b, "pid"));
    ck_assert_int_eq(row_int(a, "count"), row_int(b, "count"));
}

TEST(a_late_reader_has_idle_processes_names_and_times)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", NULL);
    struct process *early = reader_start(&bus, "subscribe", "--view", "calls");
    errands_do(host.errands, "nap 1 11");
    json_t *first = process_wait_row(early, "{'function':'nap'}");

    struct process *late = reader_start(&bus, "subscribe", "--view", "calls");
    process_wait_row(late, "{'type':'process','host':'a','name':'errands','state':'started'}");
    errands_do(host.errands, "nap 1 11");
    json_t *second = process_wait_row(late, "{'function':'nap','stack':['main'],'host':'a'}");
    ck_assert_int_gt(row_int(second, "start_ns"), row_int(first, "start_ns"));
    ck_assert_uint_eq(rows_count(process_rows(late), "{'type':'gap'}"), 0);
    ck_assert_uint_eq(rows_count(process_rows(early), "{'state':'started'}"), 1);
    assert_contains(process_errors(late), "a publishes calls with --filter 'duration > 10ms'");
}

TEST(asking_for_what_is_not_published_is_an_error_that_says_what_is)
{
    static const struct {
        const char *command, *option, *value, *error;
    } cases[] = {
        {"subscribe", "--view", "records", "a publishes stats and calls, not records"},
        {"account", "--filter", "duration > 1s", "that filter as --stats-filter"},
        {"account", "--filter", "pid ==", "pid ==\n"},
        {"account", "--functions", "step", "a publishes stats only with --functions 'w*'"},
        {"account", "--functions", "*", "a publishes stats only with --functions 'w*'"},
        {"account", "--functions", "wait", "a publishes stats only with --skip 'wait'"},
        {"account", "--by", "thread", "--by-thread"},
        {"account", "--interval", "10ms", "only every 100 ms"},
        {"account", "--budget", "5%", "another budget"},
        {"flame", "--format", "folded", "--brief"},
    };
    struct bus bus = bus_start(NULL);
    host_start(&bus, "a", "--brief", "--functions", "w*", "--skip", "wait");
    struct process *readers[COUNT_OF(cases)];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        readers[i] =
            spawn("xrayctl", cases[i].command, "--nats", bus.url, cases[i].option, cases[i].value);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(process_errors(process_expect_exit(readers[i], 2)), cases[i].error);
}

TEST(a_reader_that_came_first_learns_that_its_view_is_not_published)
{
    struct bus bus = bus_start(NULL);
    struct process *reader = reader_start(&bus, "subscribe");
    process_wait_error(reader, "nothing is published");
    host_start(&bus, "a", NULL);
    assert_contains(process_errors(process_expect_exit(reader, 2)), "not records");
}

TEST(frames_larger_than_the_payload_limit_arrive_whole)
{
    struct bus bus = bus_start("max_payload: 512");
    struct host host = host_start(&bus, "a", "--view", "records");
    struct process *reader = reader_start(&bus, "subscribe");
    errands_do(host.errands, "work 500");
    errands_do(host.errands, "log 1");
    process_wait_row(reader, "{'kind':'typed-event','event_name':'order','host':'a'}");
    ck_assert_uint_eq(rows_count(process_rows(reader), "{'function':'work','host':'a'}"), 1000);
    assert_lacks(process_errors(bus.server), "payload");
}

TEST(msgpack_frames_carry_their_host)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", EVERY_WORK);
    struct process *reader = spawn("xrayctl", "subscribe", "--view", "calls", "--nats", bus.url,
                                   "--format", "msgpack", "--count", "1", "-o", "out.msgpack");
    process_wait_error(reader, "publishes calls");
    errands_do(host.errands, "work 1");
    process_expect_exit(reader, 0);
    const char *frames = output_of("/usr/bin/python3", "-c",
                                   "import msgpack\n"
                                   "for f in msgpack.Unpacker(open('out.msgpack', 'rb')):\n"
                                   "    print(f['type'], f.get('host'))");
    assert_contains(frames, "names a\n");
    assert_contains(frames, "calls a\n");
}

TEST(a_forwarded_command_gives_its_calls_and_its_exit_status)
{
    struct bus bus = bus_start(NULL);
    struct process *reader = reader_start(&bus, "subscribe", "--view", "calls");
    struct process *forwarder =
        spawn("xrayctl", "forward", "--nats", bus.url, "--host", "a", EVERY_WORK, "--", "sh", "-c",
              "echo work 9 | \"$0\"; exit 7", program_build("errands.c"));
    process_expect_exit(forwarder, 7);
    ck_assert_int_eq(process_stop(reader), 0);
    ck_assert_uint_eq(rows_count(process_rows(reader), "{'function':'work'}"), 9);
}

static json_t *view_at(const char *url)
{
    return row_keep(json_loads(output_of("curl", "--silent", "--noproxy", "*", url), 0, NULL));
}

TEST(the_dashboard_shows_hosts_side_by_side)
{
    struct bus bus = bus_start(NULL);
    struct host a = host_start(&bus, "alpha", NULL);
    struct host b = host_start(&bus, "beta", NULL);
    struct process *web = spawn("xrayctl", "web", "--nats", bus.url);
    const char *page = process_wait_line(web, "token=");
    const char *token = strchr(page, '?');
    const char *url = test_format("%.*sapi/view%s", (int)(token - page), page, token);
    errands_do(a.errands, "work 30");
    errands_do(b.errands, "work 12");

    json_t *view = NULL;
    WAIT_UNTIL(
        (view = view_at(url), rows_count(json_object_get(json_object_get(view, "table"), "rows"),
                                         "{'name':'work','count':42}") == 1));
    json_t *processes = json_object_get(json_object_get(view, "processes"), "rows");
    ck_assert_uint_eq(rows_count(processes, "{'host':'alpha','calls':60}"), 1);
    ck_assert_uint_eq(rows_count(processes, "{'host':'beta','calls':24}"), 1);
}

static int64_t view_ms(const char *url, const char *key)
{
    return row_int(json_object_get(view_at(url), "span"), key);
}

/* The forwarder's reports are held up by a stopped server, and are not made by a stopped daemon. */
TEST_WITH(the_dashboards_rates_and_bands_follow_a_hosts_own_reports, 2, 2 * TEST_TIMEOUT_S)
{
    enum { OUTAGE_MS = 5000 };
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "alpha", NULL);
    const char *page = process_wait_line(spawn("xrayctl", "web", "--nats", bus.url), "token=");
    const char *token = strchr(page, '?');
    const char *url = test_format("%.*sapi/view%s", (int)(token - page), page, token);
    WAIT_UNTIL((errands_do(host.errands, "work 1"), view_ms(url, "calls") > 0));

    if (_i == 0)
        process_signal(bus.server, SIGSTOP);
    else
        process_stop(host.daemon);
    int64_t stopped_ms = view_ms(url, "end_ms");
    WAIT_UNTIL(view_ms(url, "end_ms") > stopped_ms + OUTAGE_MS);
    if (_i == 0)
        process_signal(bus.server, SIGCONT);
    else
        host_start_daemon(host.dir);
    /* All earlier reports have come by the time that this function has. */
    WAIT_UNTIL((errands_do(host.errands, "nap 1 0"), view_ms(url, "functions") == 3));

    json_t *view = view_at(url), *span = json_object_get(view, "span"), *gap;
    int64_t longest_ms = 0;
    size_t index;
    json_array_foreach (json_object_get(view, "gaps"), index, gap)
        if (row_int(gap, "end_ms") - row_int(gap, "start_ms") > longest_ms)
            longest_ms = row_int(gap, "end_ms") - row_int(gap, "start_ms");
    ck_assert_int_ge(longest_ms, OUTAGE_MS - 1500);
    int64_t unobserved_ms = row_int(span, "end_ms") - row_int(span, "start_ms") -
                            row_int(json_object_get(view, "chosen"), "observed_ns") / 1000000;
    if (_i == 0)
        ck_assert_int_lt(unobserved_ms, OUTAGE_MS - 1500);
    else
        ck_assert_int_ge(unobserved_ms, OUTAGE_MS - 1500);
}

TEST(top_merges_hosts)
{
    struct bus bus = bus_start(NULL);
    struct host a = host_start(&bus, "alpha", "--functions", "work");
    struct host b = host_start(&bus, "beta", "--functions", "work");
    file_write_text("tmux.conf", "");
    spawn("tmux", "-D", "-S", "tmux.sock", "-f", "tmux.conf");
    WAIT_UNTIL(access("tmux.sock", F_OK) == 0);
    output_of("tmux", "-S", "tmux.sock", "new-session", "-d", "-x", "140", "-y", "20", "xrayctl",
              "top", "--nats", bus.url);
    WAIT_UNTIL(strstr(output_of("tmux", "-S", "tmux.sock", "capture-pane", "-p"), "2 processes"));
    errands_do(a.errands, "work 700");
    errands_do(b.errands, "work 77");
    WAIT_UNTIL(strstr(output_of("tmux", "-S", "tmux.sock", "capture-pane", "-p"), " 777 "));
}

TEST(a_late_reader_learns_which_functions_are_muted)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", "--budget", "2%", "--functions", "ste*");
    process_write_text(host.errands, "work 1000000000000\n");
    process_wait_error(host.forwarder, "muted by the budget");
    struct process *early = reader_start(&bus, "account");
    process_wait_row(early, "{'type':'muted'}");
    struct process *late = reader_start(&bus, "account");
    process_wait_row(late, "{'type':'muted','host':'a','functions':['step']}");
    ck_assert_int_eq(process_stop(early), 0);
    rows_only(process_rows(early), "{'type':'muted'}");
}
