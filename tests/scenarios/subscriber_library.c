#include <time.h>
#include <xrayd/subscriber.h>

#include "support/scenario.h"

#define ORDERS program_build("orders.c")

static void free_subscriber(void *subscriber)
{
    xrayd_subscriber_free(subscriber);
}

static struct xrayd_subscriber *subscriber_with(const char *option, const char *value)
{
    struct xrayd_subscriber *subscriber = xrayd_subscriber_new();
    test_defer(free_subscriber, subscriber);
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, option, value), 0);
    return subscriber;
}

static const struct xrayd_item *await(struct xrayd_subscriber *subscriber,
                                      enum xrayd_item_type type)
{
    const struct xrayd_item *item = NULL;
    do
        ck_assert_int_eq(xrayd_subscriber_next(subscriber, WAIT_TIMEOUT_MS, &item), XRAYD_GOT_ITEM);
    while (item->type != type);
    return item;
}

/* Start-up would otherwise wait for the daemon only briefly, which a busy machine can outlast. */
static struct process *serve_orders(const char *count)
{
    return process_expect_exit(spawn("env", "XRAYD_WAIT=1", ORDERS, count), 0);
}

TEST(records_come_named_and_timed_then_the_end)
{
    daemon_start(NULL);
    struct xrayd_subscriber *subscriber = subscriber_with("functions", "handle");
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    const struct xrayd_item *item = await(subscriber, XRAYD_ITEM_SUBSCRIBED);
    ck_assert_int_eq(xrayd_subscriber_next(subscriber, 0, &item), XRAYD_AGAIN);
    pid_t pid = serve_orders("1")->pid;

    item = await(subscriber, XRAYD_ITEM_RECORD);
    ck_assert_str_eq(item->record->function, "handle");
    ck_assert(item->record->kind == XRAYD_ENTER_ARG && item->record->args[0] == 1);
    ck_assert(item->tid == (uint32_t)pid && item->process->has_unix_time);
    ck_assert_int_lt(labs((long)(item->record->time_ns / 1000000000) - time(NULL)), 60);

    item = await(subscriber, XRAYD_ITEM_RECORD);
    ck_assert_str_eq(item->record->event_name, "order");
    ck_assert_uint_eq(item->record->data_size, 11);
    ck_assert_mem_eq(item->record->data, "{\"order\":1}", 11);
    ck_assert_str_eq(await(subscriber, XRAYD_ITEM_PROCESS)->process->state, "exited");

    ck_assert_int_eq(xrayd_subscriber_finish(subscriber), 0);
    ck_assert_int_eq(xrayd_subscriber_next(subscriber, WAIT_TIMEOUT_MS, &item), XRAYD_FINISHED);
}

TEST(calls_come_with_their_stacks_and_events)
{
    daemon_start(NULL);
    struct xrayd_subscriber *subscriber = subscriber_with("view", "calls");
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "filter", "arg0 == 2"), 0);
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    await(subscriber, XRAYD_ITEM_SUBSCRIBED);
    serve_orders("3");

    const struct xrayd_call *call = await(subscriber, XRAYD_ITEM_CALL)->call;
    ck_assert(call->depth == 1 && call->event_count == 2 && call->duration_ns > 19000000);
    ck_assert_str_eq(call->stack[0], "main");
    ck_assert_mem_eq(call->events[1]->data, "\033[2J\xff", 5);
}

TEST(calls_come_with_their_captured_values)
{
    output_of("xrayctl", "record", "-o", "out", "--capture", "integers", "--",
              program_build("capture/values.c"));
    daemon_start(NULL);
    struct xrayd_subscriber *subscriber = subscriber_with("view", "calls");
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "capture", "integers(tiny, colour, none)"),
                     0);
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    await(subscriber, XRAYD_ITEM_SUBSCRIBED);
    output_of("sh", "-c", "xrayctl send out/*.xray");

    const struct xrayd_call *call = await(subscriber, XRAYD_ITEM_CALL)->call;
    ck_assert_uint_eq(call->captured_count, 3);
    ck_assert_str_eq(call->captured[0]->expression, "tiny");
    ck_assert(call->captured[0]->type == XRAYD_VALUE_NEGATIVE &&
              (int64_t)call->captured[0]->integer == -5);
    ck_assert_str_eq(call->captured[1]->text, "INFRARED");
    ck_assert_int_eq(call->captured[2]->type, XRAYD_VALUE_NULL);
    ck_assert_uint_eq(await(subscriber, XRAYD_ITEM_CALL)->call->captured_count, 0);
}

TEST(statistics_come_for_each_thread_with_their_histogram)
{
    daemon_start(NULL);
    struct xrayd_subscriber *subscriber = subscriber_with("view", "stats");
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "functions", "lookup"), 0);
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "interval", "0"), 0);
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "by", "thread"), 0);
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    await(subscriber, XRAYD_ITEM_SUBSCRIBED);
    pid_t pid = serve_orders("3")->pid;

    const struct xrayd_item *item = await(subscriber, XRAYD_ITEM_STATS);
    const struct xrayd_stats *stats = item->stats;
    ck_assert_str_eq(stats->function, "lookup");
    ck_assert(item->tid == (uint32_t)pid && stats->count == 3 && !stats->muted);
    ck_assert(stats->max_ns > 19000000 && stats->total_ns >= stats->max_ns + 2 * stats->min_ns - 3);
    uint64_t counted = 0;
    for (size_t i = 0; i < stats->bucket_count; i++)
        counted += stats->buckets[i].count;
    ck_assert_uint_eq(counted, 3);
    ck_assert(stats->buckets[0].low_ns <= stats->min_ns &&
              stats->min_ns <= stats->buckets[0].high_ns);
    ck_assert_double_eq_tol(xrayd_stats_percentile_ns(stats, 99), stats->max_ns,
                            0.02 * stats->max_ns);
}

TEST(intervals_follow_each_other_even_with_no_calls)
{
    daemon_start(NULL);
    struct xrayd_subscriber *subscriber = subscriber_with("view", "stats");
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "interval", "soon"), -1);
    assert_contains(xrayd_subscriber_error(subscriber), "\"soon\"");
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "by", "host"), -1);
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "interval", "100 ms"), 0);
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    struct xrayd_interval first = *await(subscriber, XRAYD_ITEM_INTERVAL)->interval;
    ck_assert_uint_gt(first.end_ns, first.start_ns);
    ck_assert_uint_gt(await(subscriber, XRAYD_ITEM_INTERVAL)->interval->end_ns, first.end_ns);
}

TEST(a_percentile_can_be_read_from_the_buckets_of_several_items)
{
    struct xrayd_bucket buckets[] = {{40, 40, 5}, {10, 10, 50}, {20, 20, 5}, {10, 10, 40}};
    struct xrayd_stats sum = {.min_ns = 10, .max_ns = 40, .buckets = buckets, .bucket_count = 4};
    ck_assert_uint_eq(xrayd_stats_percentile_ns(&sum, 89), 10);
    ck_assert_uint_eq(xrayd_stats_percentile_ns(&sum, 90), 20);
    ck_assert_uint_eq(xrayd_stats_percentile_ns(&sum, 100), 40);
}

TEST(each_failure_says_why_and_the_subscriber_can_be_used_again)
{
    struct xrayd_subscriber *subscriber = subscriber_with("filter", "pid == ");
    const struct xrayd_item *item = NULL;
    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "colour", "red"), -1);
    assert_contains(xrayd_subscriber_error(subscriber), "colour");
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), -1);
    assert_contains(xrayd_subscriber_error(subscriber), "no daemon");

    struct process *daemon = daemon_start(NULL);
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    ck_assert_int_eq(xrayd_subscriber_next(subscriber, WAIT_TIMEOUT_MS, &item), XRAYD_ERROR);
    assert_contains(xrayd_subscriber_error(subscriber), "column 8");

    ck_assert_int_eq(xrayd_subscriber_set(subscriber, "filter", "pid == 1"), 0);
    ck_assert_int_eq(xrayd_subscriber_connect(subscriber), 0);
    await(subscriber, XRAYD_ITEM_SUBSCRIBED);
    process_signal(daemon, SIGKILL);
    process_wait(daemon);
    ck_assert_int_eq(xrayd_subscriber_next(subscriber, WAIT_TIMEOUT_MS, &item), XRAYD_ERROR);
    assert_contains(xrayd_subscriber_error(subscriber), "closed");
}

TEST(the_c_example_builds_against_an_installation_and_finds_the_slow_call)
{
#ifdef __SANITIZE_ADDRESS__
    const char *flags = "-fsanitize=address,undefined";
#else
    const char *flags = "-std=c99";
#endif
    output_of("cmake", "--install", build_path("."), "--prefix", scratch_path("p"));
    const char *script =
        "export PKG_CONFIG_PATH=$(find \"$PWD/p\" -name pkgconfig); "
        "cc -Wall -Werror $1 \"$0\" $(pkg-config --cflags --libs xrayd-subscriber) -o slow";
    output_of("sh", "-c", script, source_path("client/examples/slow_calls.c"), flags);
    daemon_start(NULL);
    struct process *example = spawn("./slow", "duration > 15ms");
    process_wait_line(example, "subscribed");
    serve_orders("3");
    assert_contains(process_output(process_expect_exit(example, 0)), "main > handle > lookup\n");
}

TEST(the_python_example_prints_named_records)
{
    daemon_start(NULL);
    struct process *example =
        spawn("/usr/bin/python3", source_path("client/examples/subscribe.py"));
    process_wait_line(example, "subscribed");
    serve_orders("1");
    process_wait_line(example, "enter-arg ['handle', [1]]");
    process_wait_line(example, "custom-event [0, b'\\x1b[2J\\xff']");
    process_wait_line(example, "'exited'");
}
