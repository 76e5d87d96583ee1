/* What the dashboard shows, asked for as its page does, with no browser. */
#include "site.h"
#include "support/errands.h"
#include "support/tenants.h"
#include "traces.h"

#define FINISHED "{'source':{'state':'finished'}}"
#define LIVE "xrayctl", "web", "--interval", "50ms", "--budget", "off"

static const char *id_of(json_t *rows, const char *name)
{
    return row_text(rows_only(rows, test_format("{'name':'%s'}", name)), "id");
}

static int64_t end_ms(struct site site)
{
    return row_int(part_of(view_of(site), "span"), "end_ms");
}

static void await_ms(struct site site, int64_t duration_ms)
{
    WAIT_UNTIL(end_ms(site) > 0);
    int64_t start_ms = end_ms(site);
    WAIT_UNTIL(end_ms(site) > start_ms + duration_ms);
}

TEST(the_charts_and_the_muted_rows_follow_the_filter_and_the_process)
{
    write_minute_trace();
    write_healthy_trace();
    struct site site = site_of(spawn("xrayctl", "web", "--file", "."));
    json_t *all = view_await(site, "", FINISHED);
    const char *look_up = id_of(rows_of(all, "table"), "look_up (minute)");
    const char *keys[] = {"function", "fallback"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *chosen = test_format("&%s=%s", keys[i], look_up);
        assert_row(view_with(site, chosen), "{'chosen':{'name':'look_up (minute)'}}");
        assert_row(view_with(site, test_format("%s&process=%s", chosen,
                                               id_of(rows_of(all, "processes"), "healthy"))),
                   "{'chosen':{'name':'look_up (healthy)'}}");
        const char *filter = "&filter=function==%22handle%22%26%26process==%22minute%22";
        assert_row(view_await(site, test_format("%s%s", chosen, filter), FINISHED),
                   "{'chosen':{'count':1100},'table':{'count':1},'muted':{'count':0}}");
    }
}

TEST(a_loss_is_its_own_processs_and_an_unread_trace_is_named)
{
    write_minute_trace();
    write_healthy_trace();
    file_write_text("broken.xray", "no trace");
    struct site site = site_of(spawn("xrayctl", "web", "--file", "."));
    json_t *all = view_await(site, "", FINISHED), *processes = rows_of(all, "processes");
    assert_row(all, "{'source':{'unread':'broken.xray'}}");
    assert_row(view_with(site, test_format("&process=%s", id_of(processes, "healthy"))),
               "{'losses':[],'gaps':[]}");
    assert_row(view_with(site, test_format("&process=%s", id_of(processes, "minute"))),
               "{'losses':[{'lost_records':400}],"
               "'gaps':[{'start_ms':1700049619901.0,'end_ms':1700049630000.0}]}");
}

TEST(a_pause_under_a_filter_outlasts_that_filter)
{
    daemon_start(NULL);
    struct site site = site_of(spawn(LIVE));
    struct process *errands = errands_start(scratch_path("."));
    const char *filter = "&filter=function==%22work%22";
    view_await(site, filter, "{'processes':{'count':1}}");
    errands_do(errands, "work 7");
    json_t *view = view_await(site, filter, "{'span':{'calls':7}}");
    const char *link =
        test_format("%s&until=%lld", filter, (long long)row_int(part_of(view, "span"), "end_ms"));
    json_t *paused = view_with(site, link);

    for (int i = 0; i < 8; i++)
        view_await(site, test_format("&filter=depth==%d", i), "{'source':{'state':'live'}}");
    /* The filter starts anew, with none of those calls. */
    assert_row(view_await(site, filter, "{'source':{'state':'live'}}"), "{'span':{'calls':0}}");
    json_t *later = view_with(site, link);
    const char *parts[] = {"span", "table", "calls", "processes", "flame"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ck_assert(json_equal(part_of(later, parts[i]), part_of(paused, parts[i])));
}

TEST(an_open_call_outlasts_the_range_links_to_its_caller_and_is_saved)
{
    daemon_start(NULL);
    struct site site = site_of(spawn(LIVE));
    struct process *server = spawn(TENANTS);
    const char *all_time = "&filter=function==%22wait_for_lock%22";
    const char *filter = test_format("%s&window=1", all_time);
    view_await(site, filter, "{'processes':{'count':1}}");
    job_do(server, "nap 20");
    json_t *open = part_of(view_await(site, all_time, "{'span':{'calls':1}}"), "open");
    const char *link = test_format("%s&call=%s", filter, row_text(part_of(open, "call"), "id"));
    open = part_of(view_await(site, link, "{'calls':[]}"), "open");
    assert_row(open, "{'call':{'name':'wait_for_lock'}}");

    json_t *callers = part_of(open, "callers");
    const char *caller = json_string_value(json_array_get(callers, json_array_size(callers) - 1));
    ck_assert_ptr_nonnull(caller);
    link = test_format("%s&call=%s", filter, caller);
    assert_row(view_with(site, link), "{'open':{'call':{'name':'handle'}}}");
    const char *page = get(site, "localhost", "/api/call", test_format("%s%s", site.token, link));
    assert_contains(page, "class=\"saved-call\"");
    assert_contains(page, "\"napping\"");
    assert_contains(get(site, "localhost", "/api/call", site.token), " 404 ");
}

TEST(a_stuck_request_and_a_stopped_process_are_hangs_and_main_is_not)
{
    daemon_start(NULL);
    struct site site = site_of(spawn(LIVE));
    struct process *server = spawn(TENANTS);
    job_do(server, "serve 3");
    await_ms(site, 1500);
    assert_row(view_of(site), "{'running':[],'hangs':[]}");

    process_write_text(server, "hang\n");
    const char *hanging = "{'hangs':[{'program':'tenants','name':'wait_for_lock'}],'running':[{}]}";
    view_await(site, "", hanging);
    json_t *hang = json_array_get(part_of(view_await(site, "&filter=tid==1", hanging), "hangs"), 0);
    const char *link = test_format("&filter=tid==1&call=%s", row_text(hang, "call"));
    assert_row(view_with(site, link), "{'open':{'call':{'name':'handle','end':'running'}}}");
    job_do(server, "go on");
    view_await(site, link,
               "{'hangs':[],'open':{'was_running':true,'call':{'name':'handle','end':'return'}}}");

    process_signal(server, SIGSTOP);
    view_await(site, "", test_format("{'hangs':[{'pid':%d}]}", server->pid));
    process_signal(server, SIGCONT);
    view_await(site, "", "{'hangs':[]}");
}

TEST(threads_that_wait_for_work_are_no_hangs)
{
    struct site site = site_of(spawn(LIVE, "--", program_build("idle.c")));
    view_await(site, "", "{'hangs':[],'running':[{'causes':[{}]},{'causes':[{}]}]}");
}

TEST(a_callee_has_its_captured_values)
{
    struct process *web = spawn(LIVE, "--capture", "wait_for_lock(ms)", "--", TENANTS);
    struct site site = site_of(web);
    process_write_text(web, "nap 20\n");
    json_t *view = view_await(site, "", "{'open':{'call':{'name':'handle'}}}");
    rows_only(part_of(part_of(part_of(view, "open"), "call"), "callees"),
              "{'name':'wait_for_lock','values':'  ms = 20'}");
}

TEST(a_wait_has_its_cause_and_a_link_to_its_holders_call)
{
    struct site site = site_of(spawn(LIVE, "--", program_build("waits/held_up.c"), "mutex"));
    const char *latest = "&window=1&filter=function==%22look_up%22";
    json_t *open;
    WAIT_UNTIL(json_is_string(
        json_array_get(part_of(open = part_of(view_with(site, latest), "open"), "holders"), 0)));
    assert_contains(row_text(json_array_get(part_of(part_of(open, "call"), "causes"), 0), "text"),
                    "on mutex cache_lock, held by thread ");
    const char *holder = json_string_value(json_array_get(part_of(open, "holders"), 0));
    assert_row(view_with(site, test_format("%s&call=%s", latest, holder)),
               "{'open':{'call':{'name':'rebuild_cache'}}}");
}

static double rate_of(json_t *row)
{
    return (double)row_int(row, "count") / (double)row_int(row, "observed_ns");
}

TEST(calls_a_second_are_sorted_as_shown)
{
    daemon_start(NULL);
    struct site site = site_of(spawn(LIVE));
    errands_do(errands_start(scratch_path(".")), "work 101");
    struct process *server = spawn(TENANTS);
    job_do(server, "serve 99");
    process_expect_exit(server, 0);
    json_t *rows;
    WAIT_UNTIL((rows = rows_of(view_with(site, "&sort=count"), "table"),
                rows_count(rows, "{'count':99}") == 2 && rows_count(rows, "{'count':101}") == 2 &&
                    rate_of(rows_only(rows, "{'name':'handle'}")) >
                        rate_of(rows_only(rows, "{'name':'work'}"))));
    for (size_t i = 1; i < json_array_size(rows); i++)
        ck_assert_double_ge(rate_of(json_array_get(rows, i - 1)), rate_of(json_array_get(rows, i)));
}

TEST(a_page_on_one_process_has_its_name_and_its_filters_have_its_values_and_libraries)
{
    struct process *program = spawn(program_build("attach/counted.c", .without_producer = true));
    process_wait_line(program, "ready");
    struct site site = site_of(spawn(LIVE, "--pid", test_format("%d", program->pid), "--capture",
                                     "work(amount)", "--functions", "work", "--functions", "puts"));
    view_await(site, "", test_format("{'source':{'label':'counted[%d]'}}", program->pid));
    const char *filter = "&filter=captured.amount==2||function==%22puts%22";
    WAIT_UNTIL(
        (job_do(program, "3"), row_matches(view_with(site, filter), "{'table':{'count':2}}")));
}

TEST(the_slow_calls_of_a_live_function_are_compared)
{
    daemon_start(NULL);
    struct site site = site_of(spawn(LIVE));
    struct process *server = spawn(TENANTS);
    job_do(server, "serve 1");
    json_t *rows = rows_of(view_await(site, "", "{'span':{'calls':2}}"), "table");
    const char *query = test_format("&compare=%s&over=25000000", id_of(rows, "handle"));
    assert_row(view_with(site, query), "{'comparison':{'name':'handle','refusal':null}}");
    json_t *comparison;
    WAIT_UNTIL((job_do(server, "serve 100"),
                comparison = part_of(view_with(site, query), "comparison"),
                rows_count(part_of(comparison, "values"), "{'text':'data.plan = \"trial\"'}") > 0));
    assert_row(json_array_get(part_of(comparison, "differences"), 0), "{'name':'wait_for_lock'}");
}
