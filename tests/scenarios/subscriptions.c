/* What subscriptions see of a running program, alone and beside each other. */
#include <string.h>

#include "support/scenario.h"

static void shop_do(struct process *shop, const char *command)
{
    process_write_text(shop, test_format("%s\n", command));
    process_wait_line(shop, "done");
}

static struct process *shop_start(void)
{
    struct process *shop = spawn(program_build("shop.c"));
    process_wait_line(shop, "done");
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps"), test_format("%d", shop->pid)));
    return shop;
}

static struct process *viewer_wait(struct process *viewer)
{
    process_wait_row(viewer, "{'type':'subscribed'}");
    return viewer;
}

#define viewer_start(...)                                                                          \
    viewer_wait(spawn("xrayctl", "subscribe", "--format", "json", __VA_ARGS__))
#define calls_start(...) viewer_start("--view", "calls", __VA_ARGS__)
#define EVERYTHING "--filter", ""

static json_t *viewer_rows(struct process *viewer, const char *pattern)
{
    ck_assert_int_eq(process_stop(viewer), 0);
    return rows_matching(process_rows(viewer), pattern);
}

static bool has_patched(const struct process *shop, int count)
{
    json_t *rows = process_rows(run("xrayctl", "ps", "--format", "json"));
    return rows_count(rows, test_format("{'pid':%d,'patched':%d}", shop->pid, count)) == 1;
}

TEST(a_slow_call_comes_with_its_stack_argument_and_event)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct process *viewer = calls_start("--filter", "function ~ \"handle*\" && duration > 15ms");
    shop_do(shop, "hold");
    shop_do(shop, "order 101");

    json_t *call = process_wait_row(viewer, "{'type':'call'}");
    assert_row(call, "{'function':'handle_order','args':[101],'stack':['hold'],'depth':1,"
                     "'end':'return','events':[{'event_type':1,'value':{'id':101}}]}");
    ck_assert_int_ge(row_int(call, "duration_ns") - row_int(call, "self_ns"), 19980000);
}

TEST(a_late_subscriber_gets_the_names_clock_and_event_types_of_a_shared_stream)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct process *first = viewer_start(EVERYTHING);
    shop_do(shop, "order 1");
    process_wait_row(first, "{'kind':'function-exit','function':'handle_order'}");

    struct process *late = viewer_start(EVERYTHING);
    shop_do(shop, "order 2");
    json_t *entry = process_wait_row(late, "{'type':'record'}");
    assert_row(entry, "{'function':'handle_order','args':[2]}");
    ck_assert_int_eq(row_int(entry, "time_ns"),
                     row_int(process_wait_row(first, "{'args':[2]}"), "time_ns"));
    assert_row(process_next_row(late), "{'event_name':'order','value':{'id':2}}");
}

TEST(the_same_request_is_encoded_once_for_all)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct peer *peers[20];
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        peers[i] = peer_subscribe("{'op':'subscribe'}");
    shop_do(shop, "order 1");
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        peer_send(peers[i], "{'op':'finish'}");
        peer_wait_frame(peers[i], "{'type':'end','delivered':9,'filtered':0,'lost':0}");
    }
    ck_assert_int_eq(daemon_counter("rows_encoded_total"), 9);
}

TEST(calls_that_began_before_a_subscription_stay_out_of_it_whoever_else_saw_them)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct process *early = calls_start(EVERYTHING);
    shop_do(shop, "hold");
    shop_do(shop, "order 1");
    process_wait_row(early, "{'function':'handle_order','stack':['hold']}");

    struct process *late = calls_start("--filter", "depth == 0");
    shop_do(shop, "order 2");
    shop_do(shop, "release");
    process_wait_row(early, "{'function':'hold'}");
    assert_row(viewer_rows(late, "{'type':'call'}"), "[{'args':[2],'stack':[],'depth':0}]");
}

TEST(a_process_patches_the_union_and_narrows_when_a_subscriber_is_killed)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct process *outer = calls_start("--functions", "handle_*", "--functions", "tiny");
    ck_assert(has_patched(shop, 2));
    struct process *inner = calls_start("--functions", "*y", "--skip", "chunky");
    ck_assert(has_patched(shop, 3));

    shop_do(shop, "order 102");
    process_wait_row(inner, "{'function':'tiny','stack':['db_query']}");
    process_wait_row(outer, "{'function':'tiny','stack':['handle_order']}");
    json_t *call = process_wait_row(outer, "{'function':'handle_order'}");
    ck_assert_int_ge(row_int(call, "self_ns"), 19980000);
    assert_row(call, "{'events':[{'value':{'id':102}},{'kind':'custom-event'}]}");

    process_signal(inner, SIGKILL);
    WAIT_UNTIL(has_patched(shop, 2));
    process_stop(outer);
    WAIT_UNTIL(has_patched(shop, 0));
}

TEST(only_processes_that_the_filter_can_match_are_patched)
{
    daemon_start(NULL);
    struct process *wanted = shop_start();
    struct process *other = shop_start();
    struct process *viewer =
        calls_start("--filter", test_format("duration > 1ms && !(pid != %d)", wanted->pid));
    ck_assert(has_patched(wanted, 8));
    ck_assert(has_patched(other, 0));
    process_finish(other);
    process_wait_row(viewer,
                     test_format("{'type':'process','pid':%d,'state':'exited'}", other->pid));
}

TEST(a_subscriber_that_chose_functions_first_sees_their_first_call_and_all_events)
{
    daemon_start(NULL);
    struct process *viewer = viewer_start("--functions", "db_query");
    setenv("XRAYD_WAIT", "1", 1);
    struct process *shop = spawn(program_build("shop.c"));
    process_write_text(shop, "order 1\n");
    process_finish(shop);
    assert_row(viewer_rows(viewer, "{'type':'record'}"),
               "[{'kind':'typed-event'},{'function':'db_query'},{'function':'db_query'}]");
}

struct narrowing {
    const char *view;
    const char *filter;
    const char *same_rows;
    size_t count;
};

static const struct narrowing NARROWINGS[] = {
    {"records", "function == \"tiny\"", "{'function':'tiny'}", 1200},
    {"records", "arg0 == 7", "{'args':[7]}", 60},
    {"records", "kind == \"custom-event\" && data ~ \"*timeout*\"", "{'kind':'custom-event'}", 240},
    {"records", "data.id == 4", "{'value':{'id':4}}", 60},
    {"records", "kind == \"function-exit\" && function =~ \"^db_\"",
     "{'kind':'function-exit','function':'db_query'}", 600},
    {"calls", "stack ~ \"db_*\"", "{'function':'tiny'}", 600},
    {"calls", "depth == 1 and data.id == 9", "{'args':[9]}", 60},
    {"calls", "not (depth > 0) && tid != 1", "{'function':'worker'}", 3},
    {"calls", "function == \"validate\" && data ~ \"*timeout\"",
     "{'function':'validate','events':[{}]}", 240},
};

TEST(each_of_many_filters_gets_exactly_its_part_of_the_whole_stream)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct process *records = viewer_start(EVERYTHING), *calls = calls_start(EVERYTHING);
    struct process *narrow[COUNT_OF(NARROWINGS)];
    for (size_t i = 0; i < COUNT_OF(NARROWINGS); i++)
        narrow[i] = viewer_start("--view", NARROWINGS[i].view, "--filter", NARROWINGS[i].filter);
    shop_do(shop, "threads");

    json_t *all_records = viewer_rows(records, "{'type':'record'}");
    json_t *all_calls = viewer_rows(calls, "{'type':'call'}");
    for (size_t i = 0; i < COUNT_OF(NARROWINGS); i++) {
        bool of_calls = strcmp(NARROWINGS[i].view, "calls") == 0;
        json_t *rows = viewer_rows(narrow[i], of_calls ? "{'type':'call'}" : "{'type':'record'}");
        ck_assert_uint_eq(json_array_size(rows), NARROWINGS[i].count);
        ck_assert_msg(json_equal(rows, rows_matching(of_calls ? all_calls : all_records,
                                                     NARROWINGS[i].same_rows)),
                      "%s", NARROWINGS[i].filter);
    }
}

static int64_t cell(const json_t *row, size_t column)
{
    return json_integer_value(json_array_get(row, column));
}

/* Over the rows of all frames of a type. */
static int64_t column_sum(const json_t *frames, const char *type, size_t column)
{
    int64_t sum = 0;
    size_t i, j;
    const json_t *frame, *row;
    json_t *matching = rows_matching(frames, test_format("{'type':'%s'}", type));
    json_array_foreach (matching, i, frame)
        json_array_foreach (json_object_get(frame, "rows"), j, row)
            sum += cell(row, column);
    return sum;
}

static json_t *peer_finish(struct peer *peer)
{
    peer_send(peer, "{'op':'finish'}");
    return peer_frames(peer);
}

TEST(statistics_and_paths_add_up_to_exactly_the_calls)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct peer *stats = peer_subscribe(
        "{'op':'subscribe','view':'stats','paths':true,'by_thread':true,'interval_ms':10}");
    struct peer *calls = peer_subscribe("{'op':'subscribe','view':'calls'}");
    shop_do(shop, "threads");
    shop_do(shop, "order 100");

    json_t *reports = peer_finish(stats), *rows = peer_finish(calls);
    ck_assert_int_eq(column_sum(reports, "stats", 2), 3 + 601 * 4);
    ck_assert_int_eq(column_sum(reports, "paths", 2), 3 + 601 * 4);
    ck_assert_int_eq(column_sum(reports, "stats", 3), column_sum(rows, "calls", 2));
    ck_assert_int_eq(column_sum(reports, "stats", 4), column_sum(rows, "calls", 3));
    ck_assert_int_eq(column_sum(reports, "paths", 4), column_sum(rows, "calls", 3));
    ck_assert_uint_ge(rows_count(reports, "{'type':'interval'}"), 2);
}

TEST(a_report_brings_the_slowest_call_event_counts_and_a_few_events)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct peer *peer = peer_subscribe("{'op':'subscribe','view':'stats','interval_ms':0,"
                                       "'functions':'handle_order','slowest':true,'events':2}");
    shop_do(shop, "order 1");
    shop_do(shop, "order 100");
    shop_do(shop, "order 2");

    json_t *frames = peer_finish(peer);
    json_t *stats = rows_matching(frames, "{'type':'stats'}");
    assert_row(stats, "[{'events':[[1,3]]}]");
    ck_assert_uint_eq(rows_count(frames, "{'type':'records'}"), 2);
    ck_assert_uint_eq(rows_count(frames, "{'type':'calls'}"), 1);
    ck_assert_int_eq(column_sum(frames, "calls", 2), column_sum(frames, "stats", 6));
}

TEST(a_budget_mutes_the_hot_short_function_and_takes_nothing_from_others)
{
    daemon_start(NULL);
    struct process *shop = shop_start();
    struct process *thrifty = calls_start("--budget", "2%", "--filter", "function != \"tiny\"");
    struct peer *greedy = peer_subscribe("{'op':'subscribe','view':'stats','interval_ms':20}");
    process_write_text(shop, "spin\n");
    assert_row(process_wait_row(thrifty, "{'type':'muted'}"), "{'functions':['tiny']}");
    process_wait_row(thrifty, "{'function':'chunky'}");
    ck_assert(has_patched(shop, 8));

    struct process *newcomer = calls_start("--filter", "function == \"tiny\"", "--count", "1");
    process_wait_row(newcomer, "{'function':'tiny'}");
    ck_assert_uint_eq(rows_count(peer_finish(greedy), "{'type':'muted'}"), 0);
    WAIT_UNTIL(has_patched(shop, 7));
}

static const char *const BAD_REQUESTS[][2] = {
    {"{}", "has no \"op\""},
    {"{'op':'subscribbe'}", "unknown op \"subscribbe\"; it must be one of subscribe, "},
    {"{'op':'subscribe','view':'call'}", "records, calls, stats"},
    {"{'op':'subscribe','filter':7}", "\"filter\" must be a string"},
    {"{'op':'subscribe','functions':['a',1]}", "an array of globs"},
    {"{'op':'subscribe','budget':-1}", "from 0 to 100"},
    {"{'op':'subscribe','protocol':2}", "newer protocol"},
    {"{'op':'subscribe','filter':'duration > 1ms'}", "calls"},
    {"{'op':'finish'}", "no subscription"},
    {"['subscribe']", "a request is a msgpack map"},
};

TEST(a_bad_request_gets_its_cause_and_closes_only_its_own_connection)
{
    daemon_start(NULL);
    struct peer *bystander = peer_subscribe("{'op':'subscribe','unknown key':[1]}");
    for (size_t i = 0; i < COUNT_OF(BAD_REQUESTS); i++) {
        json_t *frames = peer_frames(peer_request(BAD_REQUESTS[i][0]));
        assert_row(frames, "[{'type':'error'}]");
        assert_contains(row_text(json_array_get(frames, 0), "message"), BAD_REQUESTS[i][1]);
    }
    assert_row(peer_finish(bystander), "[{'type':'warning','code':'request'},{'type':'end'}]");
}
