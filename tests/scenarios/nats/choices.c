/* What a reader picks from all that is published, and the views that draw call paths. */
#include <stdlib.h>
#include <string.h>

#include "bus.h"

static void work_and_end(struct host host, const char *errand)
{
    errands_do(host.errands, errand);
    process_expect_exit(host.errands, 0);
}

TEST(a_reader_chooses_among_published_statistics)
{
    struct bus bus = bus_start(NULL);
    struct host a = host_start(&bus, "a", NULL);
    struct host b = host_start(&bus, "b", "--functions", "st*", "--functions", "work");
    const char *on_a = test_format("pid == %d && function != \"work\"", a.errands->pid);
    struct process *named = reader_start(&bus, "account", "--functions", "step");
    struct process *skipping = reader_start(&bus, "account", "--skip", "s*", "--skip", "main");
    struct process *filtered = reader_start(&bus, "account", "--filter", on_a, "--skip", "main");
    work_and_end(a, "work 30");
    work_and_end(b, "work 12");

    assert_row(rows_only(reader_finish(named, 2), "{'type':'function'}"),
               "{'function':'step','count':42}");
    assert_row(rows_only(reader_finish(skipping, 2), "{'type':'function'}"),
               "{'function':'work','count':42}");
    assert_row(rows_only(reader_finish(filtered, 2), "{'type':'function'}"),
               "{'function':'step','count':30}");
    ck_assert_uint_eq(rows_count(process_rows(filtered), "{'type':'gap'}"), 0);
}

TEST(a_reader_gets_and_filters_the_values_that_the_forwarder_captures)
{
    struct bus bus = bus_start(NULL);
    setenv("XRAYD_CAPTURE", "1", 1);
    struct host host = host_start(&bus, "a", "--functions", "nap", "--capture", "nap(arg0)");
    struct process *reader =
        reader_start(&bus, "subscribe", "--view", "calls", "--filter", "captured.arg0 > 20");
    /* A program is not kept waiting while its debug information is read. */
    WAIT_UNTIL((errands_do(host.errands, "nap 1 25"),
                rows_count(process_rows(reader), "{'captured':{'arg0':25}}") > 0));
    errands_do(host.errands, "nap 1 15");
    work_and_end(host, "nap 1 30");
    json_t *rows = reader_finish(reader, 1);
    ck_assert_uint_eq(rows_count(rows, "{'captured':{'arg0':30}}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'type':'call'}"),
                      rows_count(rows, "{'captured':{'arg0':25}}") + 1);
}

TEST(explain_gives_the_published_calls_and_says_that_they_have_no_trees)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", "--functions", "nap");
    struct process *reader = reader_start(&bus, "explain", "nap", "--over", "20ms");
    work_and_end(host, "nap 1 25");
    json_t *call = process_wait_row(reader, "{'type':'call','function':'nap','host':'a'}");
    ck_assert_int_ge(row_int(call, "off_cpu_ns"), 20000000);
    assert_contains(process_errors(reader), "run `xrayctl explain` on its host");
}

TEST(a_reader_may_ask_for_slower_calls_than_are_published_but_not_for_quicker_ones)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", "--functions", "nap");
    struct process *quicker = spawn("xrayctl", "subscribe", "--nats", bus.url, "--view", "calls",
                                    "--filter", "duration > 1ms");
    struct process *slower =
        reader_start(&bus, "subscribe", "--view", "calls", "--filter", "duration > 20ms");
    struct process *slowest =
        reader_start(&bus, "subscribe", "--view", "calls", "--filter", "duration > 10m");
    work_and_end(host, "nap 1 25");

    assert_row(rows_only(reader_finish(slower, 1), "{'type':'call'}"), "{'function':'nap'}");
    assert_contains(process_errors(slower), "a publishes calls with --filter 'duration > 10ms'");
    ck_assert_uint_eq(rows_count(reader_finish(slowest, 1), "{'type':'call'}"), 0);
    assert_contains(process_errors(slowest), "nothing that the forwarders published");
    assert_contains(process_errors(process_expect_exit(quicker, 2)),
                    "a publishes calls only with --filter 'duration > 10ms'");
}

static const struct {
    const char *view, *type, *filter;
    size_t rows;
} filters[] = {
    {"records", "record", "function == \"step\" && kind == \"function-exit\"", 3},
    {"records", "record", "event_type == \"order\" || data ~ \"pla*\"", 4},
    {"calls", "call", "stack ~ \"work\" && depth == 2", 3},
    {"calls", "call", "data == \"apples\" && end == \"return\"", 1},
};

TEST_EACH(a_filter_means_to_a_reader_what_it_means_to_the_daemon, filters)
{
    const char *view = filters[_i].view, *filter = filters[_i].filter;
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", "--view", view, "--filter", "pid > 0");
    struct process *local = reader_await(spawn("xrayctl", "subscribe", "--dir", host.dir, "--view",
                                               view, "--filter", filter, "--format", "json"));
    struct process *remote = reader_start(&bus, "subscribe", "--view", view, "--filter", filter);
    struct process *errands = errands_start(host.dir);
    errands_do(errands, "work 3");
    errands_do(errands, "log 2");
    process_expect_exit(errands, 0);

    const char *pattern = test_format("{'type':'%s'}", filters[_i].type);
    json_t *expected = rows_matching(reader_finish(local, 1), pattern);
    json_t *rows = rows_matching(reader_finish(remote, 1), pattern);
    ck_assert_uint_eq(json_array_size(rows), filters[_i].rows);
    ck_assert_uint_eq(json_array_size(expected), filters[_i].rows);
    for (size_t i = 0; i < filters[_i].rows; i++)
        for (const char *const *key = ARGS("function", "kind", "data", "tsc", "stack"); *key; key++)
            ck_assert(
                json_equal(json_object_get(json_array_get(rows, i), *key) ?: json_null(),
                           json_object_get(json_array_get(expected, i), *key) ?: json_null()));
}

TEST(msgpack_frames_hold_only_the_chosen_rows)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "a", "--view", "records", "--skip", "main");
    struct process *reader = spawn("xrayctl", "subscribe", "--nats", bus.url, "--functions", "step",
                                   "--format", "msgpack", "--count", "9", "-o", "out.msgpack");
    process_wait_error(reader, "publishes records");
    errands_do(host.errands, "work 5");
    process_expect_exit(reader, 0);
    ck_assert_str_eq(
        output_of("/usr/bin/python3", "-c",
                  "import msgpack\n"
                  "frames = list(msgpack.Unpacker(open('out.msgpack', 'rb')))\n"
                  "def rows(t): return [r for f in frames if f['type'] == t\n"
                  "                     for r in f['rows']]\n"
                  "names = {row[0]: row[1] for row in rows('names')}\n"
                  "print(len(rows('records')), {names[r[1]] for r in rows('records')})"),
        "9 {'step'}\n");
}

/* It tells when the reader has heard the host, since these views print nothing until the end. */
static struct process *profile_await(struct process *reader)
{
    process_wait_error(reader, "publishes stats with --skip");
    return reader;
}

#define profile_start(bus, ...) profile_await(spawn("xrayctl", __VA_ARGS__, "--nats", (bus)->url))

TEST(flame_and_graph_merge_the_call_paths_of_hosts)
{
    struct bus bus = bus_start(NULL);
    struct host a = host_start(&bus, "a", "--skip", "main");
    struct host b = host_start(&bus, "b", "--skip", "main");
    struct process *account = reader_start(&bus, "account");
    struct process *flame = profile_start(&bus, "flame", "--format", "folded");
    struct process *steps =
        profile_start(&bus, "flame", "--format", "folded", "--functions", "step");
    struct process *graph = profile_start(&bus, "graph");
    errands_do(a.errands, "nap 1 0");
    work_and_end(a, "work 700");
    work_and_end(b, "work 77");
    json_t *rows = reader_finish(account, 2);
    ck_assert(process_stop(flame) == 0 && process_stop(steps) == 0 && process_stop(graph) == 0);

    long long nap_ns = row_int(rows_only(rows, "{'function':'nap'}"), "self_ns");
    long long work_ns = row_int(rows_only(rows, "{'function':'work'}"), "self_ns");
    long long step_ns = row_int(rows_only(rows, "{'function':'step'}"), "self_ns");
    ck_assert_str_eq(process_output(flame), test_format("nap %lld\nwork %lld\nwork;step %lld\n",
                                                        nap_ns, work_ns, step_ns));
    ck_assert_str_eq(process_output(steps), test_format("work;step %lld\n", step_ns));
    const char *edge = strstr(process_output(graph), " -> ");
    ck_assert_ptr_nonnull(edge);
    assert_contains(edge, "777");
    assert_lacks(edge + 1, " -> ");
}
