/* How xrayd starts: its command line, its sockets, and its private mode. */
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/scenario.h"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static const char *refusal(struct process *daemon)
{
    return process_errors(process_expect_exit(daemon, 1));
}

TEST(help_version_and_wrong_usage)
{
    assert_contains(output_of("xrayd", "--help"), "Example:");
    ck_assert_str_eq(output_of("xrayd", "--version"), "xrayd " XRAYD_VERSION "\n");
    process_expect_exit(spawn("xrayd", "--frobnicate"), 2);
    process_expect_exit(spawn("xrayd", "--dir", ""), 2);
    assert_contains(process_errors(process_expect_exit(spawn("xrayd", "a\033b"), 2)), "a\\x1bb");
}

TEST(sockets_are_open_to_all_whatever_the_umask_and_go_at_exit)
{
    umask(077);
    struct process *daemon = spawn("xrayd", "--dir", "new/folder", "--config", "/dev/null");
    process_wait_error(daemon, "listening");
    ck_assert_str_eq(output_of("stat", "-c", "%A", "new", "new/folder", "new/folder/ingest.sock",
                               "new/folder/subscribe.sock"),
                     "drwxr-xr-x\ndrwxr-xr-x\nsrw-rw-rw-\nsrw-rw-rw-\n");
    ck_assert_int_eq(process_stop(daemon), 0);
    ck_assert_str_eq(output_of("ls", "-A", "new/folder"), "");
}

TEST(a_user_gets_the_runtime_directory_and_their_own_configuration)
{
    output_of("mkdir", "-p", ".config/xrayd");
    file_write_text(".config/xrayd/xrayd.conf", "subscribers = 1\n");
    struct process *daemon = process_start((struct process_options){
        .argv = ARGS("xrayd"),
        .env = ARGS("XRAYD_DIR", "XDG_CONFIG_HOME", test_format("HOME=%s", scratch_path(""))),
        .uid = geteuid() == 0 ? 4242 : 0});
    process_wait_error(daemon, "listening");
    ck_assert(exists("xrayd/ingest.sock"));
    process_signal(daemon, SIGHUP);
    assert_contains(process_wait_error(daemon, "reloaded"), ".config/xrayd/xrayd.conf");
}

TEST(a_stale_socket_is_replaced)
{
    struct process *first = daemon_start(NULL);
    process_signal(first, SIGKILL);
    process_wait(first);
    ck_assert(exists("subscribe.sock"));
    struct process *second = daemon_start(NULL);
    ck_assert_int_eq(row_int(peer_next_frame(peer_request("{'op':'status'}")), "pid"), second->pid);
}

TEST(a_live_socket_is_left_alone_even_if_its_daemon_is_stopped)
{
    struct process *first = daemon_start(NULL);
    process_signal(first, SIGSTOP);
    assert_contains(refusal(spawn("xrayd", "--config", "/dev/null")), "already running");
    process_signal(first, SIGCONT);
    peer_subscribe("{'op':'subscribe'}");
}

TEST(of_daemons_that_start_together_one_serves)
{
    struct process *daemons[8], *winner = NULL;
    for (size_t i = 0; i < COUNT_OF(daemons); i++)
        daemons[i] = spawn("xrayd", "--config", "/dev/null");
    for (size_t i = 0; i < COUNT_OF(daemons); i++) {
        if (!strstr(process_wait_error(daemons[i], "xrayd: "), "listening")) {
            assert_contains(refusal(daemons[i]), "already running");
            continue;
        }
        ck_assert_ptr_null(winner);
        winner = daemons[i];
    }
    ck_assert_ptr_nonnull(winner);
    ck_assert_int_eq(row_int(peer_next_frame(peer_request("{'op':'status'}")), "pid"), winner->pid);
}

TEST(a_daemon_does_not_remove_its_successors_sockets)
{
    struct process *first = daemon_start(NULL);
    output_of("rm", "ingest.sock", "subscribe.sock");
    daemon_start(NULL);
    ck_assert_int_eq(process_stop(first), 0);
    peer_subscribe("{'op':'subscribe'}");
}

TEST(a_file_in_a_sockets_place_is_kept)
{
    file_write_text("subscribe.sock", "precious");
    assert_contains(refusal(spawn("xrayd", "--config", "/dev/null")), "is not a socket");
    ck_assert_str_eq(file_read("subscribe.sock", NULL), "precious");
    ck_assert(!exists("ingest.sock"));
}

TEST(the_longest_path_works_and_one_more_byte_is_refused)
{
    const char *longest = test_format("%092d", 0), *longer = test_format("%093d", 0);
    process_wait_error(spawn("xrayd", "--dir", longest, "--config", "/dev/null"), "listening");
    ck_assert(exists(test_format("%s/subscribe.sock", longest)));
    assert_contains(refusal(spawn("xrayd", "--dir", longer, "--config", "/dev/null")), "too long");
    ck_assert(!exists(longer));
}

TEST(the_descriptor_limit_is_raised)
{
    struct rlimit ours, its;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &ours), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, ours.rlim_max}), 0);
    ck_assert_int_eq(prlimit(daemon_start(NULL)->pid, RLIMIT_NOFILE, NULL, &its), 0);
    ck_assert_uint_eq(its.rlim_cur, ours.rlim_max);
}

TEST(a_private_daemon_is_silent_and_lives_as_long_as_its_input)
{
    struct process *daemon = spawn("xrayd", "--private");
    process_wait_line(daemon, "listening");
    process_signal(daemon, SIGINT);
    process_signal(daemon, SIGHUP);
    process_write_text(daemon, "ignored\n");
    peer_subscribe("{'op':'subscribe'}");

    process_expect_exit(daemon, 0);
    ck_assert_str_eq(process_complaints(daemon), "");
    ck_assert_str_eq(output_of("ls", "-A"), "");
}
