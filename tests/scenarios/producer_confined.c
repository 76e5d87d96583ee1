/* The library keeps nothing that the program gives up, and does nothing that it has forbidden. */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

TESTS_MOSTLY_WAIT;

enum { NOBODY = 65534 };

static struct process *confined_start(const char *mode, uid_t uid)
{
    output_of("install", "-m", "755", program_build("producer/confined.c"), "confined");
    return process_start((struct process_options){
        .argv = ARGS("./confined", mode), .env = ARGS(WATCH_WAIT), .uid = uid});
}

/* How many different sets of users, groups and capabilities its living threads have. */
static int credentials_count(const struct process *process)
{
    const char *script = "for status in /proc/$0/task/*/status; do grep -q '^State:.Z' $status || "
                         "grep -E '^(Uid|Gid|Groups|Cap)' $status | cksum; done | sort -u | wc -l";
    return output_of("sh", "-c", script, test_format("%d", process->pid))[0] - '0';
}

static const char *const DROPS[] = {"drops_capabilities", "keeps_capabilities", "drops_root",
                                    "drops_root_in_chroot", "drops_root_after_main_ends"};

TEST_EACH(the_sender_gives_up_what_the_program_does_and_goes_on_tracing, DROPS)
{
    test_require_root();
    daemon_start(NULL);
    struct process *program = confined_start(DROPS[_i], 0);
    process_wait_line(program, "ready");
    WAIT_UNTIL(credentials_count(program) == 1 && daemon_counter("producers") == 1);
    struct process *viewer = watch_start(NULL);
    process_write_text(program, "\n");
    process_wait_row(viewer, "{'function':'serve'}");
    process_expect_exit(program, 0);
}

TEST(it_does_so_with_no_daemon)
{
    test_require_root();
    struct process *program = confined_start("drops_root", 0);
    process_wait_line(program, "ready");
    WAIT_UNTIL(credentials_count(program) == 1);
    process_expect_exit(program, 0);
}

static const bool SUBSCRIBES_FIRST[] = {false, true};

static void filtered_program_trace(const char *mode, uid_t uid, bool subscribes_first)
{
    daemon_start(NULL);
    struct process *program = confined_start(mode, uid);
    process_wait_line(program, "unfiltered");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct process *viewer = subscribes_first ? watch_start(NULL) : NULL;
    process_write_text(program, "\n");
    process_wait_line(program, "ready");
    viewer = viewer ? viewer : watch_start(NULL);
    process_write_text(program, "\n");
    process_wait_row(viewer, "{'data':'done'}");
    process_stop(viewer);
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps", "--format", "json"), "\"patched\":0"));
    process_write_text(program, "\n");
    process_expect_exit(program, 0);
}

TEST_EACH(a_thread_makes_only_the_system_calls_that_the_manual_lists, SUBSCRIBES_FIRST)
{
    filtered_program_trace("filters_itself", 0, SUBSCRIBES_FIRST[_i]);
}

TEST(under_a_filter_on_all_threads_the_sender_keeps_to_its_list)
{
    filtered_program_trace("filters_all_threads", NOBODY, false);
}

TEST(under_such_a_filter_a_privileged_sender_ends)
{
    test_require_root();
    daemon_start(NULL);
    struct process *program = confined_start("filters_all_threads", 0);
    process_wait_line(program, "unfiltered");
    process_write_text(program, "\n");
    WAIT_UNTIL(
        strstr(file_read(test_format("/proc/%d/status", program->pid), NULL), "Threads:\t1"));
    process_write_text(program, "\n");
    process_expect_exit(program, 0);
}

static const char *const TIGHT[] = {"filters_tightly", "filters_all_threads_tightly",
                                    "enters_strict_mode"};

TEST_EACH(a_filter_that_forbids_the_librarys_calls_ends_tracing_and_not_the_program, TIGHT)
{
    if (!strstr(file_read("/proc/self/status", NULL), "Seccomp:\t0") && _i == 2)
        test_skip("strict mode is refused under a filter");
    struct process *unobserved = confined_start(TIGHT[_i], NOBODY);
    process_write_text(unobserved, "\n\n");
    process_expect_exit(unobserved, 0);

    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process *program = confined_start(TIGHT[_i], NOBODY);
    process_write_text(program, "\n\n");
    assert_contains(row_text(peer_wait_frame(peer, "{'type':'warning'}"), "message"),
                    "no longer traced: it has added a seccomp filter");
    process_expect_exit(program, 0);
}

TEST(so_does_one_that_comes_after_a_view_of_an_attached_program)
{
    const char *path = program_build("producer/confined.c", .without_producer = true,
                                     .flags = ARGS("-I", source_path("client/producer/include")));
    daemon_start(NULL);
    struct process *program = spawn(path, "filters_all_threads_tightly");
    process_wait_line(program, "unfiltered");
    const char *pid = test_format("%d", program->pid);
    for (int view = 0; view < 2; view++)
        process_stop(watch_start(ARGS("--pid", pid)));
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps", "--format", "json"), "\"patched\":0"));
    process_write_text(program, "\n");
    process_wait_line(program, "ready");
    assert_contains(file_read(test_format("/proc/%s/status", pid), NULL), "Seccomp:\t2");
    WAIT_UNTIL(daemon_counter("producers") == 0);
    process_expect_exit(program, 0);
}

static const char *const FORKS[][2] = {
    {"forks_under_filter", "under a seccomp filter"},
    {"clones_into_filter", "without the C library's fork handlers"},
    {"forks_in_chroot", "as after a chroot"}};

TEST_EACH(a_child_that_cannot_be_traced_is_unharmed_and_named, FORKS)
{
    test_require_root();
    struct process *viewer =
        spawn("xrayctl", "account", "--", program_build("producer/confined.c"), FORKS[_i][0]);
    assert_contains(process_errors(process_expect_exit(viewer, 0)), FORKS[_i][1]);
}
