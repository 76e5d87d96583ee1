#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/trace/fdr_writer.h"
#include "support/scenario.h"

#define MARKUP "<img src=x onerror=alert(1)>"

enum { FUNCTIONS = 10000 };

struct site {
    struct process *web;
    const char *url;
    const char *token;
    uint16_t port;
};

static struct site site_of(struct process *web)
{
    static const char origin[] = "http://127.0.0.1:";
    const char *url = process_wait_line(web, origin);
    const char *token = strstr(url, "/?token=");
    ck_assert_ptr_nonnull(token);
    return (struct site){web, url, token + strlen("/?token="),
                         (uint16_t)strtoul(url + strlen(origin), NULL, 10)};
}

static struct process *browse(const char *scene, struct site site)
{
    return process_start((struct process_options){
        .argv = ARGS("/usr/bin/python3", source_path("tests/scenarios/web/browser.py"), scene,
                     site.url),
        .env = ARGS(test_format("HOME=%s", scratch_path(".")), "http_proxy", "HTTP_PROXY")});
}

/* Each step of a scene has a deadline of its own. */
static void await_success(struct process *browser)
{
    while (process_next_row(browser))
        continue;
    process_expect_exit(browser, 0);
}

/* The whole reply, headers included. */
static const char *ask(struct site site, const char *request)
{
    struct sockaddr_in address = {AF_INET, htons(site.port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct peer peer = {.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    ck_assert_int_eq(connect(peer.fd, (struct sockaddr *)&address, sizeof address), 0);
    peer_write(&peer, request, strlen(request));
    const char *reply = peer_read_all(&peer, NULL);
    close(peer.fd);
    return reply;
}

static const char *get(struct site site, const char *host, const char *path, const char *token)
{
    return ask(site,
               test_format("GET %s?token=%s HTTP/1.0\r\nHost: %s\r\n\r\n", path, token, host));
}

static json_t *view_of(struct site site)
{
    const char *body = strstr(get(site, "localhost", "/api/view", site.token), "\r\n\r\n");
    json_t *view = json_loads(body, 0, NULL);
    ck_assert_ptr_nonnull(view);
    return row_keep(view);
}

static void write_call(struct buffer *out, struct fdr_writer *writer, uint32_t id, uint64_t *tsc)
{
    struct record_extra payload = {MARKUP "\xff", sizeof MARKUP};
    fdr_write_record(out, writer, &(struct record){*tsc, id, RECORD_ENTER, .unwound = false}, NULL);
    if (id == 1)
        fdr_write_record(out, writer,
                         &(struct record){*tsc, 0, RECORD_CUSTOM_EVENT, .unwound = false},
                         &payload);
    *tsc += id * NS_PER_US;
    fdr_write_record(out, writer, &(struct record){*tsc, id, RECORD_EXIT, .unwound = false}, NULL);
}

/* Function N takes N microseconds. The first is called again at the end, and then the file is cut.
 */
static void write_wide_trace(void)
{
    struct buffer out = {0};
    struct fdr_writer writer = {.pid = 7, .tid = 7};
    uint64_t tsc = 1000;
    FILE *map = fopen("wide.map.yaml", "w");
    fputs("---\n", map);
    fdr_write_header(&out, NS_PER_SECOND, 1 << 20);
    fdr_write_preamble(&out, &writer);
    for (uint32_t id = 1; id <= FUNCTIONS; id++) {
        write_call(&out, &writer, id, &tsc);
        fprintf(map, "- { id: %u, address: %u, function: %u, kind: function-enter, ", id, id, id);
        fprintf(map, id == 1 ? "function-name: \"" MARKUP "\\e\" }\n" : "function-name: f%u }\n",
                id);
    }
    write_call(&out, &writer, 1, &tsc);
    fdr_write_extents(out.data + FDR_HEADER_BYTES, out.size - FDR_HEADER_BYTES + 64);
    file_write("wide.xray", out.data, out.size);
    buffer_release(&out);
    fclose(map);
}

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

TEST(the_figures_of_a_command_are_exact_and_outlast_it)
{
    struct site site = site_of(
        spawn("xrayctl", "web", "--interval", "10ms", "--", program_build("slow_path.c"), "40"));
    WAIT_UNTIL(row_matches(view_of(site), "{'source':{'state':'finished'}}"));
    json_t *view = view_of(site);
    assert_row(view, "{'source':{'filter_fixed':'the command has ended'},'losses':[],"
                     "'span':{'calls':125,'events':40},'processes':{'rows':[{'state':'exited'}]}}");
    json_t *rows = json_object_get(json_object_get(view, "table"), "rows");
    ck_assert_uint_eq(rows_count(rows, "{'name':'read_disk','count':4}"), 1);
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
