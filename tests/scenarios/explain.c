/* `xrayctl explain`, held to what programs are known to do, or measure of themselves. */
#include "support/scenario.h"

#include <glob.h>

#include <xrayd/subscriber.h>

#include "support/watch.h"

TESTS_MOSTLY_WAIT;

enum { NAP_NS = 30000000 };

#define PROGRAM program_build("explained.c")
#define JSON "--format", "json"
#define rows_from(...) rows_once_ended(spawn("xrayctl", __VA_ARGS__))
#define call_from(...) rows_only(rows_from("explain", JSON, __VA_ARGS__), "{'type':'call'}")

/* On a slow machine any call may be reported as running first. */
static json_t *rows_once_ended(struct process *viewer)
{
    json_t *rows = process_rows(process_expect_exit(viewer, 0));
    for (size_t i = json_array_size(rows); i-- > 0;)
        if (row_matches(json_array_get(rows, i), "{'end':'running'}"))
            json_array_remove(rows, i);
    return row_without_samples(rows);
}

static json_t *child(const json_t *parent, const char *function)
{
    return rows_only(json_object_get(parent, "children"),
                     test_format("{'function':'%s'}", function));
}

static const char *only_trace(void)
{
    glob_t found;
    ck_assert_int_eq(glob("saved/*.xray", 0, NULL, &found), 0);
    ck_assert_uint_eq(found.gl_pathc, 1);
    const char *path = test_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static void assert_adds_up(const json_t *node, const char *total)
{
    int64_t sum_ns = row_int(node, "self_ns");
    const json_t *children = json_object_get(node, "children");
    for (size_t i = 0; i < json_array_size(children); i++) {
        sum_ns += row_int(json_array_get(children, i), "total_ns");
        assert_adds_up(json_array_get(children, i), "total_ns");
    }
    ck_assert_int_eq(sum_ns, row_int(node, total));
    ck_assert_int_eq(row_int(node, "cpu_ns") + row_int(node, "off_cpu_ns"), row_int(node, total));
}

static const int LEAVES[] = {3, 2000000};

TEST_EACH(callees_merge_and_their_times_add_up, LEAVES)
{
    json_t *call = call_from("handle", "--over", "20ms", "--", PROGRAM, "handle",
                             test_format("%d", LEAVES[_i]));
    assert_row(call, test_format("{'function':'handle','end':'return','stack':['main'],'children':["
                                 "{'function':'leaf','count':%d,'children':[]},"
                                 "{'function':'lookup','count':1,'event_indexes':[1],'children':["
                                 "{'function':'leaf','count':1},{'function':'nap','count':1}]}]}",
                                 LEAVES[_i]));
    ck_assert_int_ge(row_int(child(child(call, "lookup"), "nap"), "total_ns"), NAP_NS * 0.99);
    assert_adds_up(call, "duration_ns");
}

TEST(text_has_each_event_where_it_was_logged)
{
    const char *text = output_of("xrayctl", "explain", "handle", "--", PROGRAM, "handle", "1");
    const char *const parts[] = {"explained[",
                                 "  handle  ",
                                 "   running ",

                                 "\n  in main\n  * event \"first\"",
                                 "\n  lookup ",
                                 "\n    * event \"in lookup\"",
                                 "\n    nap ",
                                 "\n  * event \"last\""};
    const char *at = text;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ck_assert_msg((at = strstr(at, parts[i])), "no \"%s\" in its place in:\n%s", parts[i],
                      text);
}

TEST(without_a_threshold_the_slowest_calls_come_slowest_first)
{
    json_t *rows = rows_from("explain", "handle", "--count", "2", JSON, "--", PROGRAM, "handle",
                             "1", "2", "3", "4");
    json_t *calls = rows_matching(rows, "{'type':'call'}");
    ck_assert_uint_eq(json_array_size(calls), 2);
    ck_assert_int_ge(row_int(json_array_get(calls, 0), "duration_ns"),
                     row_int(json_array_get(calls, 1), "duration_ns"));
}

TEST(it_says_how_slow_the_slowest_was_if_none_was_slow_enough)
{
    struct process *viewer =
        run("xrayctl", "explain", "handle", "--over", "1h", "--", PROGRAM, "handle", "1", "1");
    ck_assert_str_eq(process_output(viewer), "");
    assert_contains(process_errors(viewer), "no call of 'handle' was that slow. Of 2, the slowest");
    viewer = run("xrayctl", "explain", "stuck", "--", PROGRAM, "handle", "1");
    assert_contains(process_errors(viewer), "no call of 'stuck' began and ended");
}

TEST(recursion_is_explained_once_and_its_time_counted_once)
{
    json_t *call = call_from("descend", "--over", "20ms", "--", PROGRAM, "descend", "10");
    assert_row(call, "{'depth':1,'children':[{'function':'descend','count':1}]}");
    assert_contains(output_of("xrayctl", "explain", "descend", "--", PROGRAM, "descend", "10"),
                    "descend  (9 levels)");

    json_t *rows = rows_from("account", JSON, "--", PROGRAM, "descend", "10");
    json_t *descend = rows_only(rows, "{'function':'descend'}");
    ck_assert_int_eq(row_int(descend, "outer_ns"), row_int(descend, "max_ns"));
    ck_assert_int_ge(row_int(descend, "total_ns"), 9 * NAP_NS);
    ck_assert_int_le(row_int(descend, "off_cpu_ns"), row_int(descend, "outer_ns"));
    ck_assert_int_ge(row_int(descend, "off_cpu_ns"), NAP_NS * 0.9);
}

/* jump_away() leaves for free(), so the call that comes next is not its own. */
TEST_EACH(a_tail_call_belongs_to_its_caller_and_the_next_call_does_not, CLANG_VERSIONS)
{
    const char *program = program_build("explained.c", .clang = CLANG_VERSIONS[_i]);
    assert_row(call_from("jumps", "--over", "0", "--", program, "jumps"),
               "{'children':[{'function':'jump_away','children':[]},{'function':'lookup'},"
               "{'function':'jump','children':[{'function':'jump_again','children':["
               "{'function':'nap'}]}]}]}");
    assert_row(call_from("jump", "--over", "20ms", "--skip", "jump_again", "--", program, "jumps"),
               "{'children':[{'function':'nap'}]}");
}

TEST(a_misspelt_name_gets_the_nearest_at_once)
{
    daemon_start(NULL);
    process_wait_line(spawn(PROGRAM, "stuck"), "stuck");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct process *viewer = run("xrayctl", "explain", "hanlde", "--over", "1ms");
    ck_assert_int_eq(viewer->status, 2);
    assert_contains(process_errors(viewer),
                    "no function matches 'hanlde'. The nearest names: handle");
}

struct times {
    int64_t cpu_ns, blocked_ns, preempted_ns;
};

/* Between two of the program's samples. One that it lacks is the start of the thread. */
static struct times truth_between(size_t from, size_t to)
{
    json_t *samples = row_parse(file_read("truth.json", NULL));
    int64_t spent[3];
    for (size_t i = 0; i < 3; i++)
        spent[i] = json_integer_value(json_array_get(json_array_get(samples, to), i)) -
                   json_integer_value(json_array_get(json_array_get(samples, from), i));
    return (struct times){spent[1], spent[0] - spent[1] - spent[2], spent[2]};
}

static void assert_between(const json_t *row, const char *key, int64_t low_ns, int64_t high_ns,
                           int64_t slack_ns)
{
    int64_t ns = row_int(row, key);
    ck_assert_msg(ns >= low_ns - slack_ns && ns <= high_ns + slack_ns,
                  "%s is not from %ld to %ld: %s", key, low_ns, high_ns, row_dump(row));
}

/*
 * The split may be absent only if the thread waited for a CPU for a good part of its time off it.
 * What a hypervisor takes is in neither of the kernel's counts, so in a call that never sleeps it
 * may be either kind of wait.
 */
static void assert_truth(const json_t *row, const char *scene)
{
    struct times inner = truth_between(1, 2), outer = truth_between(0, 3);
    int64_t stolen_ns = strcmp(scene, "core") == 0 ? outer.blocked_ns : 0;
    int64_t slack_ns = (outer.blocked_ns + outer.preempted_ns) / 20;
    assert_between(row, "cpu_ns", inner.cpu_ns, outer.cpu_ns, outer.cpu_ns / 20);
    if (!json_object_get(row, "blocked_ns")) {
        ck_assert_int_gt(truth_between(SIZE_MAX, 4).preempted_ns, slack_ns / 2);
        return;
    }
    assert_between(row, "blocked_ns", inner.blocked_ns - stolen_ns, outer.blocked_ns, slack_ns);
    assert_between(row, "preempted_ns", inner.preempted_ns, outer.preempted_ns + stolen_ns,
                   slack_ns);
}

static const char *const SCENES[] = {"sleep", "lock", "pipe", "core"};

TEST_EACH(waiting_is_what_the_program_measures_of_itself, SCENES)
{
    json_t *call = call_from("measured", "--", PROGRAM, SCENES[_i]);
    assert_truth(call, SCENES[_i]);
    assert_adds_up(call, "duration_ns");
}

TEST(a_thread_that_wakes_on_another_cpu_has_waited)
{
    json_t *call = call_from("await_byte", "--", program_build("migrates.c"));
    ck_assert_int_gt(row_int(call, "off_cpu_ns"), 0);
}

TEST(a_recording_keeps_the_waiting_and_llvm_xray_reads_it)
{
    output_of("xrayctl", "record", "-o", "saved", "--", PROGRAM, "sleep");
    assert_truth(call_from("measured", "--file", only_trace()), "sleep");
    json_t *rows = rows_from("account", JSON, "--file", only_trace());
    assert_truth(rows_only(rows, "{'function':'measured'}"), "sleep");
    assert_contains(output_of("xrayctl", "account", "--file", only_trace()), "running    blocked");
    assert_contains(output_of("llvm-xray-19", "account", only_trace()),
                    "Functions with latencies: 4");

    rows = rows_from("subscribe", "--view", "calls", JSON, "--file", only_trace(), "--filter",
                     "off_cpu > 40ms && cpu_time > 9ms");
    assert_row(rows_matching(rows, "{'type':'call'}"),
               "[{'function':'measured'},{'function':'main'}]");
}

TEST(waiting_is_absent_from_a_stock_trace)
{
    const char *trace = source_path("tests/traces/fdr-plain.clang19.xray");
    assert_lacks(output_of("xrayctl", "explain", "*", JSON, "--file", trace), "cpu_ns");
    assert_lacks(output_of("xrayctl", "account", JSON, "--file", trace), "cpu_ns");
    assert_lacks(output_of("xrayctl", "account", "--file", trace), "blocked");
    ck_assert_str_eq(
        output_of("xrayctl", "explain", "*", "--file", trace, "--filter", "blocked < 1h"), "");
}

TEST(a_stuck_call_is_reported_with_where_it_is_and_again_at_its_end)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "explain", "stuck", "--over", "10ms", JSON);
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct process *program = watch_spawn(PROGRAM, "stuck");
    json_t *running = process_wait_row(viewer, "{'type':'call'}");
    assert_row(running, "{'end':'running','stack':['main'],'inside':[{'function':'await_input'}],"
                        "'children':[{'function':'leaf'},{'function':'await_input','count':1}]}");
    ck_assert_int_ge(row_int(running, "duration_ns"), 1010000000);
    ck_assert(!json_object_get(running, "cpu_ns"));

    process_expect_exit(program, 0);
    json_t *ended = process_wait_row(viewer, "{'type':'call'}");
    assert_row(ended, "{'end':'return','children':[{'count':1},{'count':1}]}");
    ck_assert_int_ge(row_int(ended, "duration_ns"), row_int(running, "duration_ns"));
    assert_adds_up(ended, "duration_ns");
}

TEST(a_call_that_is_printed_as_running_and_at_its_end_counts_once)
{
    daemon_start(NULL);
    setenv("XRAYD_WAIT", "1", 1);
    setenv("XRAYD_WAIT", "1", 1);
    struct process *viewer =
        spawn("xrayctl", "explain", "stuck", "--over", "0", "--count", "2", JSON);
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct process *first = spawn(PROGRAM, "stuck");
    process_wait_row(viewer, "{'end':'running'}");
    process_expect_exit(first, 0);
    process_wait_row(viewer, "{'end':'return'}");
    struct process *second = process_finish(spawn(PROGRAM, "stuck"));
    process_wait_row(viewer, test_format("{'type':'call','pid':%d}", second->pid));
    process_expect_exit(viewer, 0);
}

enum ending { VIEW_STOPS, PROGRAM_IS_KILLED, DAEMON_STOPS };

TEST_WITH(a_recording_has_the_age_of_a_call_that_hung, 3, TEST_TIMEOUT_S)
{
    struct process *daemon = daemon_start(NULL);
    setenv("XRAYD_WAIT", "1", 1);
    struct process *viewer = spawn("xrayctl", "explain", "stuck", "--over", "10ms", JSON);
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct process *recorder = spawn("xrayctl", "record", "-o", "out");
    process_wait_error(recorder, "no process is connected yet");
    struct process *program = spawn(PROGRAM, "stuck");
    int64_t live_ns = row_int(process_wait_row(viewer, "{'end':'running'}"), "duration_ns");
    if (_i == PROGRAM_IS_KILLED)
        process_signal(program, SIGKILL);
    if (_i == DAEMON_STOPS)
        process_stop(daemon);
    if (_i != VIEW_STOPS)
        process_wait_line(recorder, "records");
    ck_assert_int_eq(process_stop(recorder), 0);

    json_t *rows =
        process_rows(run("xrayctl", "explain", "stuck", "--over", "10ms", JSON, "--file", "out"));
    ck_assert_int_ge(row_int(rows_only(rows, "{'end':'open'}"), "duration_ns"), live_ns - 1000000);
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap','cause':'disconnected'}"),
                      _i == DAEMON_STOPS);
}

TEST(a_process_that_was_stuck_already_is_not_blamed_on_its_build)
{
    daemon_start(NULL);
    process_wait_line(spawn(PROGRAM, "stuck"), "stuck");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct process *viewer = spawn("xrayctl", "explain", "stuck", "--over", "10ms");
    assert_contains(process_errors(run("xrayctl", "account", "--duration", "100ms")),
                    "idle or stuck: `xrayctl stacks`");
    process_wait_error(viewer, "was stuck before this began: `xrayctl stacks --pid");
}

static const char *const STUCK_FILTERS[] = {"duration > 1s",
                                            "function == \"stuck\" && duration > 10ms"};

TEST_EACH(a_snapshot_fires_on_a_stuck_call_and_has_its_true_age, STUCK_FILTERS)
{
    struct process *viewer = spawn("xrayctl", "snapshot", "--when", STUCK_FILTERS[_i], "--after",
                                   "0", "-o", "saved", "--", PROGRAM, "stuck");
    process_wait_error(viewer, _i == 0 ? "await_input is still running" : "stuck is still running");
    WAIT_UNTIL(!process_is_running(viewer));
    json_t *call = call_from("stuck", "--file", only_trace());
    assert_row(call, "{'end':'open','inside':[{'function':'await_input'}]}");
    ck_assert_int_ge(row_int(call, "duration_ns"), 1000000000);

    json_t *timeline = row_keep(json_loads(
        output_of("xrayctl", "subscribe", "--format", "trace-event", "--file", only_trace()), 0,
        NULL));
    json_t *slices =
        rows_matching(json_object_get(timeline, "traceEvents"), "{'name':'await_input'}");
    ck_assert_double_ge(json_number_value(json_object_get(json_array_get(slices, 1), "ts")) -
                            json_number_value(json_object_get(json_array_get(slices, 0), "ts")),
                        900000);
}

static size_t column_of(const char *text, const char *part)
{
    assert_contains(text, part);
    const char *at = strstr(text, part);
    return (size_t)(at - (const char *)memrchr(text, '\n', (size_t)(at - text)));
}

static void assert_fibers_apart(const json_t *rows)
{
    static const char *const names[] = {"even_fiber", "odd_fiber"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        json_t *call =
            rows_only(rows, test_format("{'function':'yield','stack':['%s']}", names[i]));
        ck_assert_int_ge(row_int(call, "duration_ns"), NAP_NS * 0.99);
        ck_assert_int_le(row_int(call, "self_ns"), row_int(call, "duration_ns") - NAP_NS * 0.99);
        rows_only(rows, test_format("{'function':'%s','stack':[],'end':'return'}", names[i]));
    }
    rows_only(rows, "{'function':'nap','stack':['main']}");
}

TEST(each_fiber_has_its_own_callers_and_no_self_time_while_suspended)
{
    assert_fibers_apart(
        rows_from("subscribe", "--view", "calls", JSON, "--", PROGRAM, "fibers", "2"));
    output_of("xrayctl", "record", "-o", "saved", "--", PROGRAM, "fibers", "2");
    assert_fibers_apart(rows_from("subscribe", "--view", "calls", JSON, "--file", only_trace()));

    const char *text = output_of("xrayctl", "subscribe", "--file", only_trace());
    ck_assert_uint_eq(column_of(text, "-> odd_fiber"), column_of(text, "-> even_fiber"));
    const char *timeline =
        output_of("xrayctl", "subscribe", "--format", "trace-event", "--file", only_trace());
    assert_contains(timeline, "fiber 2");
    assert_lacks(timeline, "continued");
}

TEST(the_library_gives_the_same_tree)
{
    setenv("XRAYD_WAIT", "1", 1);
    daemon_start(NULL);
    struct xrayd_subscriber *subscriber = xrayd_subscriber_new();
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "view", "explain") |
                         xrayd_subscriber_set(subscriber, "explain", "lookup") |
                         xrayd_subscriber_set(subscriber, "over", "20ms") |
                         xrayd_subscriber_connect(subscriber),
                     0);
    const struct xrayd_item *item;
    do {
        ck_assert_int_eq(xrayd_subscriber_next(subscriber, WAIT_TIMEOUT_MS, &item), XRAYD_GOT_ITEM);
        if (item->type == XRAYD_ITEM_SUBSCRIBED)
            spawn(PROGRAM, "handle", "1");
    } while (item->type != XRAYD_ITEM_CALL || item->call->end == XRAYD_END_RUNNING);
    ck_assert_uint_eq(item->call->node_count, 2);
    const struct xrayd_node *nap = item->call->nodes[1];
    ck_assert_str_eq(nap->function, "nap");
    ck_assert(!nap->parent && nap->count == 1 && nap->waits.known);
    ck_assert_uint_ge(nap->waits.blocked_ns + nap->waits.preempted_ns, NAP_NS * 0.9);
    xrayd_subscriber_free(subscriber);
}

TEST(the_budget_mutes_a_hot_callee_and_says_so)
{
    json_t *rows = rows_from("explain", "handle", "--over", "0", "--budget", "2%", JSON, "--",
                             PROGRAM, "handle", "200000000", "200000000");
    json_t *calls = rows_matching(rows, "{'type':'call'}");
    ck_assert_uint_eq(json_array_size(calls), 2);
    rows_only(json_object_get(json_array_get(calls, 0), "children"),
              "{'function':'leaf','muted':true}");
}

TEST(the_budget_spares_what_the_function_goes_on_in)
{
    json_t *call = call_from("jump_rarely", "--over", "20ms", "--budget", "2%", "--", PROGRAM,
                             "hot", "3000000");
    assert_row(call, "{'children':[{'function':'rarely_slow','count':1}]}");
}
