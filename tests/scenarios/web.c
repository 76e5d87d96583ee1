#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/errands.h"
#include "support/watch.h"
#include "web/site.h"
#include "web/traces.h"

TEST(a_slow_path_is_found_in_the_browser)
{
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "200ms", "--budget", "off",
                                     "--", program_build("slow_path.c")));
    await_success(browse("slow_path", site));
    ck_assert_int_eq(process_stop(site.web), 0);
}

TEST(a_file_of_many_functions_is_browsed_and_its_names_stay_text)
{
    write_wide_trace();
    struct site site = site_of(spawn("xrayctl", "web", "--file", "wide.xray"));
    await_success(browse("many_functions", site));
}

TEST(the_page_says_what_a_pipe_cannot_give)
{
    write_wide_trace();
    struct site site = site_of(process_start((struct process_options){
        .argv = ARGS("xrayctl", "web", "--file", "-"), .stdin_fd = open("wide.xray", O_RDONLY)}));
    await_success(browse("from_a_pipe", site));
    ck_assert_int_eq(process_stop(site.web), 3);
}

TEST(muting_and_a_restart_show_where_they_happened)
{
    struct process *daemon = daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "200ms"));
    spawn(program_build("batches.c"));
    struct process *browser = browse("muted_and_lost", site);
    process_wait_line(browser, "Reconnecting");
    process_stop(daemon);
    process_wait_line(browser, "the connection was down");
    daemon_start(NULL);
    await_success(browser);
}

TEST_WITH(a_link_shows_the_same_and_a_tabs_filter_leaves_the_others_alone, 1, 3 * TEST_TIMEOUT_S)
{
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "200ms", "--budget", "off",
                                     "--", build_path("bin/example-server")));
    await_success(browse("tabs_and_links", site));
    ck_assert_int_eq(process_stop(site.web), 0);
}

TEST_WITH(a_call_that_hangs_is_announced_and_stays_put_when_it_ends, 1, 3 * TEST_TIMEOUT_S)
{
    daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "200ms", "--budget", "off"));
    struct process *stuck = spawn(program_build("stuck.c"));
    process_write_text(stuck, "request\nreply\n");
    struct process *browser = browse("running_call", site);
    process_wait_line(browser, "#hang");
    process_write_text(stuck, "request\n");
    process_wait_line(browser, "'ended'");
    process_write_text(stuck, "reply\n");
    await_success(browser);
}

TEST_WITH(a_second_user_sees_their_own_service_through_a_forwarded_port, 1, 3 * TEST_TIMEOUT_S)
{
    enum { ALICE = 61001 };
    daemon_start(NULL);
    errands_start(scratch_path("."));
    struct process_options web = {.argv = ARGS("xrayctl", "web", "--interval", "200ms"),
                                  .uid = ALICE};
    struct site site = site_of(process_start(web));
    struct process *server = process_start(
        (struct process_options){.argv = ARGS(program_build("family.c")), .uid = ALICE});
    process_write_text(server, "fork\n");

    const char *address = test_format("127.0.0.1:%u", site.port);
    struct process *tunnel = spawn("socat", "-d", "-d", "TCP-LISTEN:0,bind=127.0.0.1,fork",
                                   test_format("TCP:%s", address));
    const char *port = strrchr(process_wait_error(tunnel, "listening on"), ':') + 1;
    site.url = test_format("http://127.0.0.1:%s/?token=%s", port, site.token);
    struct process *browser = browse("own_service", site);
    process_wait_line(browser, "Link expired");
    process_stop(site.web);
    web.argv = ARGS("xrayctl", "web", "--listen", address);
    process_start(web);
    await_success(browser);
}

TEST(a_store_opens_with_its_whole_span_and_dates)
{
    write_week_store();
    await_success(browse("store", site_of(spawn("xrayctl", "web", "--file", "slow.db"))));
}

TEST(a_suspended_daemon_or_server_is_announced_in_sight)
{
    struct process *daemon = daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "200ms"));
    spawn(program_build("slow_path.c"));
    struct process *browser = browse("suspended", site);
    struct process *victims[] = {daemon, site.web};
    for (size_t i = 0; i < COUNT_OF(victims); i++) {
        process_wait_line(browser, "since' in #alarm");
        process_signal(victims[i], SIGSTOP);
        process_wait_line(browser, "'Live'");
        process_signal(victims[i], SIGCONT);
    }
    await_success(browser);
}

TEST(a_recording_is_shown_whole_on_one_clock_and_outlasts_its_file)
{
    write_minute_trace();
    await_success(browse("recording", site_of(spawn("xrayctl", "web", "--file", "minute.xray"))));
}

TEST(the_page_fits_small_screens_and_is_read_by_keyboard)
{
    write_minute_trace();
    await_success(browse("small_screens_and_keys",
                         site_of(spawn("xrayctl", "web", "--file", "minute.xray"))));
}

TEST(a_filtered_flame_graph_is_as_wide_as_the_matching_calls)
{
    write_minute_trace();
    ck_assert_str_eq(
        output_of("xrayctl", "flame", "--file", "minute.xray", "--filter", "data.user == 42"),
        "handle 309000000\n");
}

TEST(a_file_that_is_being_read_is_not_called_finished)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    struct process *web = process_start((struct process_options){
        .argv = ARGS("xrayctl", "web", "--file", "-"), .stdin_fd = ends[0]});
    write_minute_trace();
    size_t size;
    const char *trace = file_read("minute.xray", &size);
    ck_assert_int_eq(write(ends[1], trace, size), size);
    struct site site = site_of(web);
    WAIT_UNTIL(json_array_size(rows_of(view_of(site), "table")) > 0);
    json_t *source = json_object_get(view_of(site), "source");
    assert_row(source, "{'state':'live'}");
    assert_contains(row_text(source, "progress"), "reading");
    close(ends[1]);
    WAIT_UNTIL(row_matches(view_of(site), "{'source':{'state':'finished'},'span':{'calls':2201}}"));
}

TEST(a_file_that_cannot_be_read_gets_its_error_and_no_url)
{
    file_write_text("empty.xray", "");
    const char *paths[] = {"absent.xray", "empty.xray", "."};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct process *web = process_expect_exit(spawn("xrayctl", "web", "--file", paths[i]), 1);
        ck_assert_str_eq(process_output(web), "");
        assert_contains(process_errors(web), paths[i]);
    }
}

TEST(ended_processes_keep_their_events_and_crowd_out_no_running_one)
{
    daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "10ms", "--budget", "off"));
    const char *program = program_build("slow_path.c");
    struct process *idle = errands_start(scratch_path("."));
    for (int i = 0; i < 205; i++)
        process_expect_exit(watch_spawn(program, i == 0 ? "20" : "6"), 0);
    WAIT_UNTIL(row_matches(view_of(site), "{'span':{'events':1244}}"));
    json_t *processes = rows_of(view_of(site), "processes");
    ck_assert_uint_eq(json_array_size(processes), 200);
    ck_assert_int_eq(row_int(json_array_get(processes, 0), "pid"), idle->pid);
    const char *earliest = row_text(json_array_get(processes, 1), "id");
    json_t *view = view_with(site, test_format("&process=%s", earliest));
    ck_assert_uint_eq(json_array_size(json_object_get(view, "events")), 20);
}

/* For how long the calls of the process's busiest function were counted. */
static int64_t observed_ns(struct site site, const char *pause, json_t *process)
{
    json_t *view = view_with(site, test_format("%s&process=%s", pause, row_text(process, "id")));
    return row_int(json_array_get(rows_of(view, "table"), 0), "observed_ns");
}

TEST(a_rate_leaves_out_the_time_before_its_process_started)
{
    daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web", "--interval", "50ms", "--budget", "off"));
    errands_do(errands_start(scratch_path(".")), "work 20");
    WAIT_UNTIL(row_matches(view_of(site), "{'span':{'calls':40}}"));
    int64_t lead_ns = 500000000 + row_int(json_object_get(view_of(site), "span"), "observed_ns");
    WAIT_UNTIL(row_int(json_object_get(view_of(site), "span"), "observed_ns") > lead_ns);
    errands_do(errands_start(scratch_path(".")), "work 10");
    WAIT_UNTIL(row_matches(view_of(site), "{'span':{'calls':60}}"));

    const char *pause = test_format(
        "&until=%lld", (long long)row_int(json_object_get(view_of(site), "span"), "end_ms"));
    json_t *view = view_with(site, pause), *processes = rows_of(view, "processes");
    int64_t later_ns = observed_ns(site, pause, json_array_get(processes, 1));
    ck_assert_int_gt(observed_ns(site, pause, json_array_get(processes, 0)), later_ns);
    ck_assert_int_le(later_ns, row_int(json_object_get(view, "span"), "observed_ns") - lead_ns);
}

TEST(a_posted_filter_is_that_of_requests_that_name_none)
{
    write_minute_trace();
    struct site site = site_of(spawn("xrayctl", "web", "--file", "minute.xray"));
    const char *post = test_format("POST /api/filter?token=%s HTTP/1.0\r\nHost: localhost\r\n"
                                   "Content-Length: 9\r\n\r\n",
                                   site.token);
    assert_contains(ask(site, test_format("%sdepht < 1", post)), "{\"column\":1,");
    assert_contains(ask(site, test_format("%sdepth < 1", post)), " 200 ");
    WAIT_UNTIL(row_matches(view_of(site), "{'span':{'calls':1101}}"));
    WAIT_UNTIL(row_matches(view_with(site, "&filter="), "{'span':{'calls':2201}}"));
}

TEST(the_figures_of_a_command_are_exact_and_outlast_it)
{
    struct site site = site_of(
        spawn("xrayctl", "web", "--interval", "10ms", "--", program_build("slow_path.c"), "40"));
    WAIT_UNTIL(row_matches(view_of(site), "{'source':{'state':'finished'}}"));
    json_t *view = view_of(site);
    assert_row(view, "{'source':{'filter_fixed':'the command has ended'},'losses':[],"
                     "'span':{'calls':125,'events':40},'processes':{'rows':[{'state':'exited'}]}}");
    ck_assert_uint_eq(rows_count(rows_of(view, "table"), "{'name':'read_disk','count':4}"), 1);
    ck_assert_int_eq(row_int(json_object_get(view, "flame"), "value"),
                     row_int(json_object_get(view, "table"), "self"));
}

TEST(only_the_token_and_a_local_host_open_the_dashboard)
{
    daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web"));
    const char *hosts[] = {"localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]", "[::1]:80"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_contains(get(site, hosts[i], "/", site.token), "<title>xrayd");
    const char *others[] = {"", "a.invalid", "localhost.a.invalid", "127.0.0.1.invalid",
                            "192.0.2.1"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_contains(get(site, others[i], "/", site.token), " 403 ");
    assert_contains(ask(site, test_format("GET /?token=%s HTTP/1.0\r\n\r\n", site.token)), " 403 ");

    const char *paths[] = {"/", "/index.html", "/api/view", "/api/filter"};
    const char *tokens[] = {"", test_format("%.31s", site.token), test_format("%s0", site.token),
                            site_of(spawn("xrayctl", "web")).token};
    for (size_t i = 0; i < COUNT_OF(paths) * COUNT_OF(tokens); i++)
        assert_contains(
            get(site, "localhost", paths[i % COUNT_OF(paths)], tokens[i / COUNT_OF(paths)]),
            "token is missing or wrong");
    assert_contains(get(site, "localhost", "/", site.token), "default-src 'none'");
    assert_contains(get(site, "localhost", "/api/filter", site.token), " 404 ");
}

TEST(a_bad_address_or_filter_is_refused_at_the_start)
{
    daemon_start(NULL);
    struct site site = site_of(spawn("xrayctl", "web"));
    struct process *second =
        spawn("xrayctl", "web", "--listen", test_format("127.0.0.1:%u", site.port));
    assert_contains(process_errors(process_expect_exit(second, 1)), "already in use");
    const char *addresses[] = {"8080", "localhost:", "localhost:65536", "::1:80"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct process *web = spawn("xrayctl", "web", "--listen", addresses[i]);
        assert_contains(process_errors(process_expect_exit(web, 2)), "HOST:PORT");
    }
    struct process *web = process_expect_exit(spawn("xrayctl", "web", "--filter", "pdi == 1"), 2);
    ck_assert_str_eq(process_output(web), "");
}
