/* `xrayctl metrics` and the examples in conf/, against the real Prometheus and promtool. */
#include <arpa/inet.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/errands.h"
#include "support/scenario.h"

#define CURL "curl", "--silent", "--show-error", "--fail", "--noproxy", "*"
#define COUNT_OF_CALLS(function)                                                                   \
    "xrayd_call_duration_seconds_count{process=\"errands\",function=\"" function "\"}"

struct exporter {
    struct process *process;
    int port;
};

static int port_in(const char *line)
{
    const char *address = strstr(line, "127.0.0.1:");
    ck_assert_ptr_nonnull(address);
    return (int)strtol(address + strlen("127.0.0.1:"), NULL, 10);
}

static struct exporter exporter_await(struct process *process)
{
    return (struct exporter){process, port_in(process_wait_error(process, "serving http://"))};
}

#define exporter_start(...)                                                                        \
    exporter_await(spawn("xrayctl", "metrics", "--listen", "127.0.0.1:0", __VA_ARGS__))
#define LIVE "--interval", "50ms", "--budget", "off"

static const char *scrape(struct exporter exporter)
{
    return output_of(CURL, test_format("http://127.0.0.1:%d/metrics", exporter.port));
}

/* NAN if there is no such series. */
static double sample(const char *text, const char *series)
{
    const char *line = strstr(text, test_format("\n%s ", series));
    return line ? strtod(line + 1 + strlen(series), NULL) : NAN;
}

static const char *scrape_when(struct exporter exporter, const char *series, double value)
{
    const char *text = NULL;
    WAIT_UNTIL(sample(text = scrape(exporter), series) == value);
    return text;
}

static void assert_promtool_accepts(const char *text)
{
    struct process *promtool = spawn("promtool", "check", "metrics");
    process_write_text(promtool, text);
    process_expect_exit(promtool, 0);
}

static const char *replaced(const char *text, const char *old, const char *new)
{
    const char *at = strstr(text, old);
    return at ? test_format("%.*s%s%s", (int)(at - text), text, new,
                            replaced(at + strlen(old), old, new))
              : text;
}

/* With the configuration that we ship, but for its port and pace. Returns its own port. */
static int prometheus_start(struct exporter exporter)
{
    const char *text = file_read(source_path("conf/prometheus/prometheus.yml"), NULL);
    text = replaced(replaced(text, "9479", test_format("%d", exporter.port)), "15s", "1s");
    file_write_text("prometheus.yml", text);
    file_write_text("alerts.yml", file_read(source_path("conf/prometheus/alerts.yml"), NULL));
    struct process *prometheus =
        spawn("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
              "--web.listen-address=127.0.0.1:0");
    int port = port_in(process_wait_error(prometheus, "msg=\"Listening on\""));
    WAIT_UNTIL(strstr(process_errors(prometheus), "Server is ready"));
    return port;
}

static json_t *api(int port, const char *path, const char *query)
{
    const char *reply = output_of(CURL, "--get", "--data-urlencode", test_format("query=%s", query),
                                  test_format("http://127.0.0.1:%d/api/v1/%s", port, path));
    return json_object_get(row_keep(json_loads(reply, 0, NULL)), "data");
}

/* The first value of the result, or NAN. */
static double query(int port, const char *promql)
{
    json_t *first = json_array_get(json_object_get(api(port, "query", promql), "result"), 0);
    const char *value = json_string_value(json_array_get(json_object_get(first, "value"), 1));
    return value ? strtod(value, NULL) : NAN;
}

TEST(promtool_accepts_the_metrics_and_they_count_every_call_and_event)
{
    daemon_start(NULL);
    struct exporter exporter = exporter_start(LIVE);
    assert_promtool_accepts(scrape(exporter));
    struct process *errands = errands_start(scratch_path(""));
    errands_do(errands, "log 3");
    errands_do(errands, "work 500");

    const char *text = scrape_when(exporter, COUNT_OF_CALLS("work"), 500);
    assert_promtool_accepts(text);
    assert_contains(text, "xrayd_events_total{process=\"errands\",event=\"order\"} 3\n");
    assert_contains(text, "xrayd_events_total{process=\"errands\",event=\"custom\"} 3\n");
    assert_contains(text, "\nxrayd_up 1\n");
    assert_contains(text, "\nxrayd_processes 1\n");
    ck_assert_double_ge(sample(text, "xrayd_daemon_records_total"), 2006);
    double self =
        sample(text, "xrayd_call_self_seconds_total{process=\"errands\",function=\"work\"}");
    ck_assert_double_gt(self, 0);
    ck_assert_double_lt(
        self,
        sample(text, "xrayd_call_duration_seconds_sum{process=\"errands\",function=\"work\"}"));
}

static void assert_every_panel_has_data(int port)
{
    json_t *dashboard = row_keep(json_load_file(source_path("conf/grafana/xrayd.json"), 0, NULL));
    json_t *panels = json_object_get(dashboard, "panels");
    ck_assert_uint_gt(json_array_size(panels), 0);
    for (size_t i = 0; i < json_array_size(panels); i++) {
        json_t *targets = json_object_get(json_array_get(panels, i), "targets");
        for (size_t j = 0; j < json_array_size(targets); j++) {
            const char *promql = row_text(json_array_get(targets, j), "expr");
            promql = replaced(replaced(promql, "$instance", ".*"), "$process", ".*");
            promql = replaced(promql, "$__rate_interval", "5m");
            ck_assert_msg(!isnan(query(port, promql)), "no data for %s", promql);
        }
    }
}

static void assert_alerts_name_real_metrics(int port)
{
    const char *rules = file_read("alerts.yml", NULL);
    for (const char *at = rules; (at = strstr(at + 1, "xrayd_"));) {
        const char *name = test_format("%.*s", (int)strspn(at, "abcdefghijklmnopqrstuvwxyz_"), at);
        ck_assert_msg(!isnan(query(port, name)), "there is no %s", name);
    }
}

TEST(a_promql_p99_falls_in_the_bucket_of_a_known_sleep_and_the_dashboard_has_data)
{
    daemon_start(NULL);
    struct exporter exporter = exporter_start(LIVE);
    int port = prometheus_start(exporter);
    struct process *errands = errands_start(scratch_path(""));
    errands_do(errands, "log 1");
    errands_do(errands, "nap 1 0");
    WAIT_UNTIL(query(port, COUNT_OF_CALLS("nap")) == 1);
    errands_do(errands, "nap 300 0");
    errands_do(errands, "nap 10 70");
    WAIT_UNTIL(query(port, COUNT_OF_CALLS("nap")) == 311);

    const char *buckets = "rate(xrayd_call_duration_seconds_bucket{function=\"nap\"}[5m])";
    double p99 = query(port, test_format("histogram_quantile(0.99, %s)", buckets));
    ck_assert_double_gt(p99, 0.067108863);
    /* A sleep may take any time longer, but the four slowest fit in the sum. A bucket is a
     * doubling. */
    double all_s = query(port, "xrayd_call_duration_seconds_sum{function=\"nap\"}");
    ck_assert_double_le(p99, 2 * all_s / 4);
    ck_assert_double_lt(query(port, test_format("histogram_quantile(0.5, %s)", buckets)), 0.001);
    assert_every_panel_has_data(port);
    assert_alerts_name_real_metrics(port);
}

TEST(promtool_accepts_the_configuration_and_each_alert_fires_on_its_fault)
{
    process_expect_exit(
        spawn("promtool", "check", "config", source_path("conf/prometheus/prometheus.yml")), 0);
    process_expect_exit(
        spawn("promtool", "test", "rules", source_path("tests/scenarios/metrics/alerts.yml")), 0);
}

static void assert_no_counter_went_back(const char *before, const char *after)
{
    for (const char *line = before; *line; line = strchr(line, '\n') + 1) {
        const char *space = memrchr(line, ' ', strcspn(line, "\n"));
        const char *series = test_format("%.*s", (int)(space - line), line);
        if (*line != '#' && (strstr(series, "_total") || strstr(series, "_duration_")))
            ck_assert_msg(sample(after, series) >= strtod(space, NULL), "%s went back", series);
    }
}

TEST(counters_never_go_back_when_a_process_ends_or_the_daemon_restarts)
{
    struct process *daemon = daemon_start(NULL);
    struct exporter exporter = exporter_start(LIVE);
    struct process *errands = errands_start(scratch_path(""));
    errands_do(errands, "work 1000");
    process_expect_exit(errands, 0);
    scrape_when(exporter, COUNT_OF_CALLS("work"), 1000);
    const char *first = scrape_when(exporter, "xrayd_processes", 0);

    process_signal(daemon, SIGKILL);
    process_wait(daemon);
    const char *down = scrape_when(exporter, "xrayd_gaps_total{cause=\"disconnected\"}", 1);
    assert_contains(down, "\nxrayd_up 0\n");
    assert_no_counter_went_back(first, down);

    daemon_start(NULL);
    process_wait_error(exporter.process, "connected to the daemon again");
    errands_do(errands_start(scratch_path("")), "work 5");
    const char *last = scrape_when(exporter, COUNT_OF_CALLS("work"), 1005);
    assert_no_counter_went_back(down, last);
    assert_contains(last, "\nxrayd_daemon_restarts_total 1\n");
    assert_contains(last, "\nxrayd_daemon_producers_total 2\n");
}

TEST(a_stopped_daemon_shows_as_down_and_does_not_hang_a_scrape)
{
    struct process *daemon = daemon_start(NULL);
    struct exporter exporter = exporter_start(LIVE);
    process_signal(daemon, SIGSTOP);
    assert_contains(scrape(exporter), "\nxrayd_up 0\n");
    process_signal(daemon, SIGCONT);
    assert_contains(scrape_when(exporter, "xrayd_up", 1), "\nxrayd_daemon_restarts_total 0\n");
}

TEST(series_beyond_the_limit_add_up_under_other)
{
    daemon_start(NULL);
    struct exporter exporter = exporter_start(LIVE, "--max-series", "33");
    struct process *errands = errands_start(scratch_path(""));
    errands_do(errands, "nap 2 0");
    scrape_when(exporter, COUNT_OF_CALLS("nap"), 2);
    errands_do(errands, "log 1");
    errands_do(errands, "work 10");

    const char *text = scrape_when(exporter, "xrayd_series_overflow_calls_total", 20);
    assert_contains(text, "_count{process=\"(other)\",function=\"(other)\"} 20\n");
    assert_contains(text, "xrayd_events_total{process=\"(other)\",event=\"(other)\"} 2\n");
    size_t named = 0;
    for (const char *at = text; (at = strstr(at + 1, "process=\"errands\""));)
        named++;
    ck_assert_uint_eq(named, 33);
    assert_promtool_accepts(text);
}

TEST(awkward_and_long_names_stay_labels_of_their_own)
{
    char *long_name = memset(test_alloc(2001), 'x', 2000);
    const char *names[] = {"a\\\"b\\\\c\\nd}", test_format("%s1", long_name),
                           test_format("%s2", long_name)};
    const char *map = "---\n";
    for (size_t i = 0; i < COUNT_OF(names); i++)
        map = test_format("%s- { id: %zu, address: 0x10, function: 0x10, kind: function-enter, "
                          "always-instrument: true, function-name: \"%s\" }\n",
                          map, i + 1, names[i]);
    file_write_text("map.yaml", map);
    struct exporter exporter = exporter_start(
        "--file", source_path("tests/traces/basic-plain.clang19.xray"), "--instr-map", "map.yaml");

    const char *text = NULL;
    WAIT_UNTIL(strstr(text = scrape(exporter), "function=\"a\\\"b\\\\c\\nd}\",le=\"+Inf\"}"));
    assert_promtool_accepts(text);
    assert_lacks(text, long_name);
    const char *first = strstr(strstr(text, "TYPE xrayd_function_muted"), "xx...");
    ck_assert_ptr_nonnull(first);
    const char *second = strstr(first + 3, "xx...");
    ck_assert_ptr_nonnull(second);
    ck_assert_mem_ne(first, second, 21);
}

TEST(a_function_that_the_budget_mutes_is_shown_until_its_process_ends)
{
    static const char muted[] = "xrayd_function_muted{process=\"errands\",function=\"step\"}";
    daemon_start(NULL);
    struct exporter exporter = exporter_start("--interval", "50ms");
    struct process *errands = errands_start(scratch_path(""));
    WAIT_UNTIL((errands_do(errands, "work 1000000"), sample(scrape(exporter), muted) == 1));
    process_expect_exit(errands, 0);
    scrape_when(exporter, muted, 0);
}

TEST(a_port_with_no_host_is_served_over_both_ipv4_and_ipv6)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        test_skip("this machine has no IPv6");
    close(fd);
    daemon_start(NULL);
    struct exporter exporter = exporter_await(spawn("xrayctl", "metrics", "--listen", ":0"));
    assert_contains(scrape(exporter), "xrayd_processes");
    assert_contains(output_of(CURL, test_format("http://[::1]:%d/metrics", exporter.port)),
                    "xrayd_processes");
}

TEST(serving_goes_on_after_every_connection_was_taken_and_closed_at_once)
{
    enum { CONNECTIONS = 256 };
    struct exporter exporter =
        exporter_start("--file", source_path("tests/traces/release-0.1/orders.28439.xray"));
    WAIT_UNTIL(strstr(scrape(exporter), "function=\"main\""));
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)exporter.port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct peer peers[CONNECTIONS];
    static const char request[] = "GET /none HTTP/1.1\r\nHost: x\r\n\r\n";
    for (size_t i = 0; i <= CONNECTIONS; i++) {
        /* The first asks again at the end, so that the server has a turn while it is full. */
        struct peer *peer = &peers[i % CONNECTIONS];
        if (i < CONNECTIONS) {
            *peer = (struct peer){.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
            ck_assert_int_eq(connect(peer->fd, (struct sockaddr *)&address, sizeof address), 0);
        }
        ck_assert(peer_write(peer, request, strlen(request)));
        ck_assert_int_gt(read(peer->fd, (char[4096]){0}, 4096), 0);
    }
    process_signal(exporter.process, SIGSTOP);
    for (size_t i = 0; i < CONNECTIONS; i++)
        close(peers[i].fd);
    process_signal(exporter.process, SIGCONT);
    output_of(CURL, "--max-time", "20", test_format("http://127.0.0.1:%d/metrics", exporter.port));
}
