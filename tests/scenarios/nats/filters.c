/* Filters that are typed into `web` and `top`, on a bus. */
#include "bus.h"

#define TMUX "tmux", "-f", "/dev/null", "-S", "tmux.sock"

TEST(a_filter_is_typed_into_the_dashboard)
{
    struct bus bus = bus_start(NULL);
    struct host hosts[] = {host_start(&bus, "alpha", NULL), host_start(&bus, "beta", NULL)};
    const char *url = process_wait_line(spawn("xrayctl", "web", "--nats", bus.url), "token=");
    struct process *browser = process_start((struct process_options){
        .argv = ARGS("/usr/bin/python3", "-B", source_path("tests/scenarios/web/browser.py"),
                     "fleet", url),
        .env = ARGS(test_format("HOME=%s", scratch_path(".")), "http_proxy", "HTTP_PROXY")});
    while (row_matches(process_wait_row(browser, "{}"), "{'starting':true}"))
        continue;
    const char *cues[] = {"['step', 'work']", "['step']"};
    for (size_t i = 0; i < COUNT_OF(cues); i++) {
        process_wait_line(browser, cues[i]);
        errands_do(hosts[i].errands, "log 3");
        errands_do(hosts[i].errands, "work 30");
    }
    process_wait_line(browser, "has been away");
    bus_kill(&bus);
    process_expect_exit(browser, 0);
}

static bool screen_has(const char *text)
{
    return strstr(output_of(TMUX, "capture-pane", "-p"), text);
}

TEST(a_filter_is_typed_into_top)
{
    struct bus bus = bus_start(NULL);
    struct host host = host_start(&bus, "alpha", NULL);
    spawn(TMUX, "-D");
    WAIT_UNTIL(
        run(TMUX, "-N", "new-session", "-d", "-x200", "-y20", "xrayctl", "top", "--nats", bus.url)
            ->status == 0);
    WAIT_UNTIL(screen_has("1 process"));
    output_of(TMUX, "send-keys", "f", "duration > 5ms", "Enter");
    WAIT_UNTIL(screen_has("--stats-filter"));
    output_of(TMUX, "send-keys", "C-u", "function == \"step\"", "Enter");
    WAIT_UNTIL(screen_has("filter function"));
    errands_do(host.errands, "work 777");
    WAIT_UNTIL(screen_has(" 777 "));
    ck_assert(!screen_has("work"));
}
