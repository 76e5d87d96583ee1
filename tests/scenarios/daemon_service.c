/* xrayd as a service: what it says to its manager, reloading, and stopping. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/scenario.h"

/* Above the numbers that the harness uses, so that a child can move them into place. */
enum { PASSED_FD = 100 };

static void sockets_prepare(void)
{
    const char *const paths[] = {"subscribe.sock", "ingest.sock"};
    for (int i = 0; i < 2; i++) {
        int fd = socket_serve(paths[i], SOCK_STREAM);
        ck_assert_int_eq(dup3(fd, PASSED_FD + i, O_CLOEXEC), PASSED_FD + i);
        close(fd);
    }
}

static void sockets_pass(void)
{
    dup2(PASSED_FD, 3);
    dup2(PASSED_FD + 1, 4);
    setenv("LISTEN_PID", test_format("%d", getpid()), 1);
}

static struct process *activate(int count, const char *names)
{
    return process_start((struct process_options){
        .argv = ARGS("xrayd", "--config", "/dev/null"),
        .env = ARGS(test_format("LISTEN_FDS=%d", count), test_format("LISTEN_FDNAMES=%s", names)),
        .before_exec = sockets_pass});
}

TEST(passed_sockets_are_taken_by_name_and_outlive_the_daemon)
{
    sockets_prepare();
    for (int round = 0; round < 2; round++) {
        struct peer *early = peer_request("{'op':'status'}");
        struct process *daemon = activate(2, "subscribe:ingest");
        ck_assert_int_eq(row_int(peer_next_frame(early), "pid"), daemon->pid);
        ck_assert_int_eq(process_stop(daemon), 0);
    }
}

TEST(a_missing_or_misnamed_socket_is_named)
{
    sockets_prepare();
    assert_contains(process_errors(process_expect_exit(activate(1, "subscribe"), 1)),
                    "no socket named \"ingest\"");
    assert_contains(process_errors(process_expect_exit(activate(2, "subscribe:other"), 1)),
                    "a socket named \"other\"");
}

static bool has_notified(int manager, const char *part)
{
    char message[256] = "";
    return recv(manager, message, sizeof message - 1, MSG_DONTWAIT) > 0 && strstr(message, part);
}

TEST(the_manager_hears_of_each_change_and_gets_its_pings)
{
    int manager = socket_serve("notify", SOCK_DGRAM);
    setenv("NOTIFY_SOCKET", scratch_path("notify"), 1);
    setenv("WATCHDOG_USEC", "100000", 1);
    struct process *daemon = daemon_start(NULL);
    WAIT_UNTIL(has_notified(manager, "READY=1"));
    WAIT_UNTIL(has_notified(manager, "WATCHDOG=1"));
    WAIT_UNTIL(has_notified(manager, "WATCHDOG=1"));
    process_signal(daemon, SIGHUP);
    WAIT_UNTIL(has_notified(manager, "RELOADING=1"));
    WAIT_UNTIL(has_notified(manager, "READY=1"));
    process_signal(daemon, SIGTERM);
    WAIT_UNTIL(has_notified(manager, "STOPPING=1"));
    close(manager);
    process_expect_exit(daemon, 0);
}

TEST(check_config_names_the_line_at_fault)
{
    assert_contains(output_of("xrayd", "--check-config", source_path("conf/xrayd.conf")), "valid");
    file_write_text("bad.conf", "[limits]\n\nqueue_size = lots\n");
    struct process *check = spawn("xrayd", "--check-config", "--config", "bad.conf");
    assert_contains(process_errors(process_expect_exit(check, 1)), "bad.conf:3: queue_size");
    struct process *start = spawn("xrayd", "--config", "bad.conf");
    assert_contains(process_errors(process_expect_exit(start, 1)), "bad.conf:3: queue_size");
    struct process *absent = spawn("xrayd", "--config", "absent.conf");
    assert_contains(process_errors(process_expect_exit(absent, 1)), "absent.conf: cannot read");
}

static void reload(struct process *daemon, const char *configuration, const char *outcome)
{
    file_write_text("xrayd.conf", configuration);
    process_signal(daemon, SIGHUP);
    process_wait_error(daemon, outcome);
}

static void assert_is_full(void)
{
    assert_row(peer_next_frame(peer_request("{'op':'subscribe'}")),
               "{'type':'error','code':'limit'}");
}

TEST(a_good_reload_applies_and_a_bad_one_changes_nothing)
{
    struct process *daemon = daemon_start("subscribers = 1");
    struct peer *first = peer_subscribe("{'op':'subscribe'}");
    assert_is_full();

    reload(daemon, "subscribers = 5\nproducers = many", "keeping the old settings");
    assert_contains(process_errors(daemon), "xrayd.conf:2: producers");
    assert_is_full();

    reload(daemon, "subscribers = 5", "reloaded");
    peer_subscribe("{'op':'subscribe'}");
    peer_send(first, "{'op':'finish'}");
    peer_wait_frame(first, "{'type':'end'}");
}

/* Far more than a socket holds, and far less than a queue. */
enum { BACKLOG_RECORDS = 200000 };

/* A basic-mode trace: a header, then entries and exits of one function, 32 bytes each. */
static void backlog_send(void)
{
    uint64_t(*trace)[4] = test_alloc((BACKLOG_RECORDS + 1) * sizeof *trace);
    trace[0][0] = 3;
    trace[0][1] = 1000000000;
    for (uint64_t i = 1; i <= BACKLOG_RECORDS; i++) {
        trace[i][0] = (uint64_t)1 << 32 | (i % 2 == 0) << 24;
        trace[i][1] = i;
        trace[i][2] = (uint64_t)7 << 32 | 7;
    }
    struct peer *producer = peer_connect("ingest.sock");
    ck_assert(peer_write(producer, trace, (BACKLOG_RECORDS + 1) * sizeof *trace));
    shutdown(producer->fd, SHUT_WR);
    peer_read_all(producer, NULL);
}

TEST(sigterm_delivers_what_is_queued)
{
    struct process *daemon = daemon_start("drain_timeout = 1 min");
    struct peer *subscriber = peer_subscribe("{'op':'subscribe'}");
    backlog_send();
    process_signal(daemon, SIGTERM);
    process_wait_error(daemon, "stopping");
    process_signal(daemon, SIGTERM);

    json_t *frames = peer_frames(subscriber),
           *batches = rows_matching(frames, "{'type':'records'}");
    size_t records = 0;
    for (size_t i = 0; i < json_array_size(batches); i++)
        records += json_array_size(json_object_get(json_array_get(batches, i), "rows"));
    ck_assert_uint_eq(records, BACKLOG_RECORDS);
    assert_row(json_array_get(frames, json_array_size(frames) - 1), "{'code':'shutdown'}");
    process_expect_exit(daemon, 0);
}

TEST(a_stalled_subscriber_delays_the_stop_only_until_the_deadline)
{
    struct process *daemon = daemon_start("drain_timeout = 200 ms");
    peer_subscribe("{'op':'subscribe'}");
    backlog_send();
    uint64_t start_ms = now_ms();
    ck_assert_int_eq(process_stop(daemon), 0);
    ck_assert_uint_ge(now_ms() - start_ms, 150);
    assert_contains(process_errors(daemon), "did not drain within drain_timeout, which is 200 ms");
}

/* A slow machine only makes the stop later, and the default would make it sooner. */
TEST(a_stalled_subscriber_gets_all_of_a_drain_timeout_above_the_default)
{
    struct process *daemon = daemon_start("drain_timeout = 5.6 s");
    peer_subscribe("{'op':'subscribe'}");
    backlog_send();
    uint64_t start_ms = now_ms();
    ck_assert_int_eq(process_stop(daemon), 0);
    ck_assert_uint_ge(now_ms() - start_ms, 5500);
}

TEST(peers_cannot_flood_the_log)
{
    struct process *daemon = daemon_start(NULL);
    for (int i = 0; i < 300; i++) {
        struct peer *peer = peer_connect("ingest.sock");
        const char *nonsense = test_format("%064d", i);
        peer_write(peer, nonsense, strlen(nonsense));
        peer_read_all(peer, NULL);
        peer_close(peer);
    }
    process_wait_error(daemon, "too many warnings");
    size_t lines = 0;
    for (const char *at = process_errors(daemon); *at; at++)
        lines += *at == '\n';
    ck_assert_uint_lt(lines, 150);
}
