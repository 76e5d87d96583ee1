/* `xrayctl top`, in a real terminal. */
#include "stage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define TMUX "tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock"
#define press(...) output_of(TMUX, "send-keys", __VA_ARGS__)

/* The shell compares the terminal's modes before and after, and then stays. */
static void top_start(const char *arguments)
{
    file_write_text(
        "session.sh",
        test_format("trap : INT; before=$(stty -g); echo earlier-text\n"
                    "xrayctl top %s; status=$?\n"
                    "[ \"$before\" = \"$(stty -g)\" ] && echo restored, status $status\n"
                    "exec cat\n",
                    arguments));
    ck_assert_int_eq(setenv("LC_ALL", "C.UTF-8", 1), 0);
    /* In the foreground, the server ends with the test. */
    spawn(TMUX, "-D");
    WAIT_UNTIL(run(TMUX, "-N", "new-session", "-d", "-x120", "-y40", "sh session.sh")->status == 0);
}

/* With each run of spaces as one. */
static const char *screen_text(void)
{
    char *text = test_format("%s", output_of(TMUX, "capture-pane", "-p")), *end = text;
    for (const char *at = text; *at; at++)
        if (*at != ' ' || at[1] != ' ')
            *end++ = *at;
    *end = '\0';
    return text;
}

/* Waits until the screen shows the texts in this order, and gives it. */
#define wait_for(...) screen_wait(ARGS(__VA_ARGS__))
static const char *screen_wait(const char *const *parts)
{
    for (uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS;;) {
        const char *screen = screen_text(), *at = screen;
        const char *const *part = parts;
        for (; *part && (at = strstr(at, *part)); part++)
            at += strlen(*part);
        if (!*part)
            return screen;
        if (!wait_briefly(deadline_ms))
            test_fail("\"%s\" did not appear on:\n%s", *part, screen);
    }
}

static void top_quit(const char *key)
{
    press(key);
    assert_lacks(wait_for("earlier-text", "restored, status 0"), "FUNCTION");
}

TEST(top_sorts_searches_and_opens_a_files_functions)
{
    top_start(test_format("--file %s", known_trace()));
    wait_for("40.0 400 ns 500 ns 2", "walk", "main", "a<b>&\"c\\N;\\x1b[2J", "leaf");
    press("t");
    wait_for("by total", "main", "walk");
    press("/", "LEA", "Enter");
    assert_lacks(wait_for("search LEA", "leaf", "quit"), "walk");
    press("Enter");
    wait_for("Callers", "100 ns 1 call walk", "50 ns 1 call a<b>", "Slowest recent calls", "100 ns",
             "from walk < walk < main");
    press("Enter");
    wait_for(" walk\n", "Callers", "500 ns 1 call main", "Callees");
    press("End", "Enter");
    wait_for("Slowest recent calls", "from main", "walk 300 ns self", "leaf 100 ns", "(self)");
    top_quit("q");
}

TEST(top_shows_a_filters_fault_and_then_applies_it)
{
    top_start(test_format("--file %s", known_trace()));
    wait_for("walk");
    press("f", "duraton > 400ns", "Enter");
    wait_for("walk", "duration", "Filter: duraton");
    press("C-u", "duration > 400ns", "Enter");
    assert_lacks(wait_for("filter duration > 400ns", "main", "200 ns 500 ns 1", "walk"), "leaf");
    top_quit("q");
}

TEST(top_and_its_command_outlive_a_filter_that_needs_too_much_work)
{
    top_start(test_format("-- %s", build_path("bin/example-server")));
    wait_for("handle_request");
    press("f", "data =~ \"(\\w+\\s*)+table\"", "Enter");
    wait_for("work", "Filter: data =~");
    press("Escape");
    assert_lacks(wait_for("handle_request"), "filter data");
    top_quit("q");
}

TEST(top_shows_how_far_it_has_read)
{
    output_of("mkfifo", "pipe");
    int pipe = open("pipe", O_RDWR | O_CLOEXEC);
    top_start("--file pipe");
    /* A header of basic mode, version 3, and then records that enter function 0. */
    static const uint8_t header[32] = {3, 0, 0, 0, 3, 0, 0, 0, 1}, records[2 << 20] = {0};
    ck_assert_int_eq(write(pipe, header, sizeof header), sizeof header);
    ck_assert_int_eq(write(pipe, records, sizeof records), sizeof records);
    wait_for("pipe reading: 2 MiB");
    close(pipe);
    WAIT_UNTIL(!strstr(screen_text(), "reading:"));
}

TEST(top_survives_any_size_of_terminal)
{
    top_start(test_format("--file %s", known_trace()));
    wait_for("P50", "walk");
    output_of(TMUX, "resize-window", "-x50", "-y6");
    assert_lacks(wait_for("SELF P99 FUNCTION", "walk\n", "main\n Enter"), "P50");
    output_of(TMUX, "resize-window", "-x2", "-y2");
    press("Enter", "End", "p", "NPage", "f", "x", "Enter", "Escape");
    output_of(TMUX, "resize-window", "-x200", "-y60");
    wait_for("P50", "walk", "leaf");
    press("C-c");
    wait_for("restored, status 0");
}

TEST(top_leads_to_a_running_programs_slow_path)
{
    daemon_start(NULL);
    top_start("--interval 100ms --sort max");
    wait_for("Waiting for a traced program");
    spawn(program_build("slow_path.c"));
    wait_for("1 process", "calls/s", "CALLS/S", "read_disk");
    press("/", "handle", "Enter", "Enter");
    wait_for("Callers", "main", "Callees", "look_up", "Slowest recent calls", "arg0", "from main",
             "logged event \"request-", "7\"");
    top_quit("q");
}

TEST(top_holds_back_a_commands_output_until_it_ends)
{
    top_start(test_format("-- %s 10", program_build("slow_path.c")));
    assert_lacks(wait_for("the command has ended", "read_disk"), "serving");
    top_quit("q");
    wait_for("serving");
}

/* Calls of 50 ns each. */
static void calls_send(struct peer *peer, int proc, int function, int count)
{
    peer_send(peer, test_format("{'type':'stats','proc':%d,'pid':%d,'events':[],'rows':"
                                "[[%d,null,%d,%d,%d,50,50,50,50,50,[50,%d]]]}",
                                proc, 11 * proc, function, count, 50 * count, 50 * count, count));
}

static void interval_send(struct peer *peer)
{
    peer_send(peer, "{'type':'interval','start_ns':0,'end_ns':2000000000}");
}

TEST(top_pauses_while_counting_goes_on)
{
    int listener = stage_listen();
    top_start("");
    struct peer *peer = stage_accept(listener);
    calls_send(peer, 1, 2, 10);
    interval_send(peer);
    wait_for("500 ns 500 ns 10 5.0 50 ns 50 ns 50 ns parse");
    press("Space");
    wait_for("PAUSED");
    calls_send(peer, 1, 2, 4);
    interval_send(peer);
    peer_send(peer, "{'type':'warning','code':'trace','message':'all has arrived'}");
    wait_for("PAUSED", "500 ns 500 ns 10 5.0", "all has arrived");
    press("Space");
    wait_for("over 0:00:04", "700 ns 700 ns 14 2.0");
    press("w");
    wait_for("latest 2.00 s", "200 ns 200 ns 4 2.0");
    press("r");
    wait_for("Waiting for a call");
    top_quit("q");
}

TEST(top_shows_losses_and_mutings_with_the_process_that_had_them)
{
    int listener = stage_listen();
    top_start("");
    struct peer *peer = stage_accept(listener);
    calls_send(peer, 1, 3, 10);
    calls_send(peer, 2, 3, 4);
    peer_send(peer, "{'type':'muted','proc':1,'pid':11,'time_ns':5,'functions':[3]}");
    peer_send(peer, "{'type':'gap','proc':1,'pid':11,'lost':1204,'cause':'producer-overflow'}");
    interval_send(peer);
    wait_for("1 muted", "1,204 records lost in 1 gap (producer-overflow)", "500 ns 500 ns 10 ",
             "[muted] hash (alpha)", "200 ns 200 ns 4 ", "50 ns hash (beta)");
    press("p");
    wait_for("All processes", "11 running 10 500 ns 1 1 alpha", "22 running 4 200 ns 0 0 beta");
    press("End", "Enter");
    const char *screen = wait_for("beta [22]", "200 ns 200 ns 4 ", "hash");
    assert_lacks(screen, "lost");
    assert_lacks(screen, "muted");
    top_quit("q");
}

TEST(top_keeps_a_first_processs_figures_apart_once_a_second_comes)
{
    daemon_start(NULL);
    top_start("--interval 100ms");
    wait_for("Waiting for a traced program");
    const char *trace = known_trace();
    output_of("xrayctl", "send", trace);
    wait_for("400 ns 500 ns 2", "walk");
    output_of("xrayctl", "send", trace);
    wait_for("800 ns 1.00 us 4", "walk");
    press("p", "Down", "Enter");
    wait_for("400 ns 500 ns 2", "walk");
    press("Enter");
    const char *screen =
        wait_for("p99 500 ns", "Callers", "500 ns 1 call main", "300 ns 1 call walk", "Callees",
                 "100 ns 1 call leaf", "Slowest recent calls", "from main");
    assert_lacks(strstr(screen, "from main") + 1, "from main");
    top_quit("q");
}

TEST(top_keeps_its_figures_but_not_its_rates_while_the_daemon_is_away)
{
    int listener = stage_listen();
    top_start("");
    struct peer *peer = stage_accept(listener);
    calls_send(peer, 1, 2, 10);
    interval_send(peer);
    wait_for(" 5.0 calls/s");
    peer_close(peer);
    wait_for(" 0 calls/s", "(disconnected)", "500 ns 500 ns 10 0 ");
    peer = stage_accept(listener);
    calls_send(peer, 1, 2, 4);
    interval_send(peer);
    wait_for("(disconnected)", "700 ns 700 ns 14 2.0");
    top_quit("q");
}

TEST(top_says_why_it_cannot_start)
{
    assert_contains(process_errors(process_expect_exit(spawn("xrayctl", "top"), 1)),
                    "needs a terminal");
    top_start("");
    wait_for("earlier-text", "xrayctl: ", "xrayd", "restored, status 1");
}
