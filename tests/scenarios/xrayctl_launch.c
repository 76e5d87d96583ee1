#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/scenario.h"

#define ORDERS program_build("orders.c")
#define UNLINKED(...) program_build("hello.c", .without_producer = true, __VA_ARGS__)
#define launch(...) spawn("xrayctl", "subscribe", "--format", "json", "--", __VA_ARGS__)

static size_t entries(struct process *viewer, const char *function)
{
    return rows_count(process_rows(viewer),
                      test_format("{'kind':'function-enter','function':'%s'}", function));
}

static const struct {
    const char *script;
    int status;
} ENDINGS[] = {{"exit 0", 0}, {"exit 42", 42}, {"kill -KILL $$", 137}, {"kill -PIPE $$", 141}};

TEST_EACH(the_exit_status_is_the_commands, ENDINGS)
{
    ck_assert_int_eq(process_wait(launch("sh", "-c", ENDINGS[_i].script)), ENDINGS[_i].status);
}

TEST(a_command_that_cannot_run_is_named)
{
    file_write_text("notes", "");
    assert_contains(process_errors(process_expect_exit(launch("./absent"), 127)), "./absent");
    assert_contains(process_errors(process_expect_exit(launch("./notes"), 126)), "./notes");
}

TEST_EACH(a_program_that_was_never_linked_with_the_library_is_traced, CLANG_VERSIONS)
{
    struct process *viewer = process_expect_exit(launch(UNLINKED(.clang = CLANG_VERSIONS[_i])), 0);
    ck_assert_uint_eq(entries(viewer, "greet"), 1);
    ck_assert_str_eq(process_complaints(viewer), "hello\n");
}

TEST(a_program_that_is_started_through_the_loader_has_its_names)
{
    const char *loader = "/lib64/ld-linux-x86-64.so.2";
    ck_assert_uint_eq(entries(process_expect_exit(launch(loader, ORDERS, "1"), 0), "lookup"), 1);
    struct process *preloaded = process_expect_exit(launch(loader, UNLINKED(.clang = 19)), 0);
    ck_assert_uint_eq(entries(preloaded, "greet"), 1);
}

TEST_EACH(a_program_whose_own_logging_takes_its_calls_is_explained, CLANG_VERSIONS)
{
    const char *programs[] = {program_build("hello.c", .clang = CLANG_VERSIONS[_i]),
                              UNLINKED(.clang = CLANG_VERSIONS[_i])};
    for (size_t i = 0; i < 2; i++) {
        struct process *viewer =
            launch("env", "XRAY_OPTIONS=patch_premain=true xray_mode=xray-basic", programs[i]);
        assert_contains(process_errors(process_expect_exit(viewer, 0)), "XRay's own logging");
    }
}

TEST(an_installed_xrayctl_finds_its_daemon_and_library_wherever_it_is)
{
    output_of("cmake", "--install", build_path("."), "--prefix", scratch_path("with space"));
    struct process *viewer = process_start(
        (struct process_options){.argv = ARGS(scratch_path("with space/bin/xrayctl"), "subscribe",
                                              "--format", "json", "--", UNLINKED(.clang = 19)),
                                 .env = ARGS("PATH=/usr/bin:/bin")});
    ck_assert_uint_eq(entries(process_expect_exit(viewer, 0), "greet"), 1);
}

static void expect_advice(const char *program, const char *cause, const char *remedy)
{
    const char *errors = process_errors(process_expect_exit(launch(program), 0));
    assert_contains(errors, cause);
    assert_contains(errors, remedy);
    assert_contains(errors, "hello\n");
}

TEST(what_cannot_be_traced_still_runs_and_is_explained)
{
    expect_advice(UNLINKED(.flags = ARGS("-static")), "statically linked", "xrayd-producer");
    expect_advice(UNLINKED(.without_xray = true, .flags = ARGS("-static")), "statically linked",
                  "dynamically");
    expect_advice(program_build("hello.c", .flags = ARGS("-fxray-instruction-threshold=200")),
                  "instrumented", "xrayd-clang");
}

TEST(a_stripped_program_is_traced_without_its_names)
{
    struct process *viewer = launch(UNLINKED(.gcc = true, .flags = ARGS("-s")));
    assert_lacks(process_errors(process_expect_exit(viewer, 0)), "xrayd-producer");
    ck_assert_uint_eq(rows_count(process_rows(viewer), "{'kind':'function-enter'}"), 2);
}

TEST(a_filter_that_matches_nothing_says_so)
{
    struct process *viewer =
        run("xrayctl", "subscribe", "--filter", "arg0 == 9", "--", ORDERS, "1");
    assert_contains(process_errors(viewer), "nothing matched the filter");
}

TEST(the_commands_output_stays_out_of_the_results)
{
    assert_contains(process_errors(process_expect_exit(launch(ORDERS, "1"), 0)), "served");
    ck_assert_str_eq(output_of("xrayctl", "subscribe", "-o", "results", "--", ORDERS, "1"),
                     "served, with no newline");
    assert_contains(file_read("results", NULL), "-> handle");
}

TEST(lines_stay_whole_in_a_pipe_that_the_command_shares)
{
    const char *script = "xrayctl subscribe --format json -- \"$0\" 50000 2>&1 | "
                         "grep -c -x -e chatter -e '{\"type\":\"record\"[^{]*}'";
    ck_assert_str_eq(output_of("sh", "-c", script, program_build("chatter.c")), "150002\n");
}

TEST(a_traced_child_that_outlives_the_command_is_followed)
{
    struct process *viewer = launch(
        "sh", "-c", "exec 3<&0; \"$0\" <&3 & until [ -e go ]; do sleep .01; done; exit 7", ORDERS);
    process_wait_row(viewer, "{'function':'main'}");
    file_write_text("go", "");
    process_wait_error(viewer, "not its traced children");
    process_write_text(viewer, "\n");
    ck_assert_uint_eq(entries(process_expect_exit(viewer, 7), "lookup"), 1);
}

TEST(processes_that_the_private_daemon_has_no_room_for_are_reported)
{
    const char *crowd = "exec 3<&0; for i in $(seq 30); do \"$0\" <&3 & done; wait";
    struct process *viewer =
        spawn("prlimit", "--nofile=40", "xrayctl", "account", "--", "sh", "-c", crowd, ORDERS);
    process_wait_error(viewer, "some processes go untraced");
    process_expect_exit(viewer, 0);
}

TEST(an_untraced_child_is_not_waited_for)
{
    process_expect_exit(launch("sh", "-c", "sleep 600 & exit 7"), 7);
}

static const int SIGNALS[] = {SIGINT, SIGTERM};

TEST_EACH(a_signal_ends_the_view_and_the_command_and_leaves_nothing, SIGNALS)
{
    ck_assert_int_eq(mkdir("t", 0700), 0);
    struct process *viewer = process_start((struct process_options){
        .argv = ARGS("xrayctl", "subscribe", "--format", "json", "--", ORDERS),
        .env = ARGS(test_format("TMPDIR=%s", scratch_path("t")))});
    pid_t command = (pid_t)row_int(process_wait_row(viewer, "{'function':'main'}"), "pid");
    ck_assert_int_ne(rmdir("t"), 0);

    process_signal(viewer, SIGNALS[_i]);
    WAIT_UNTIL(!process_is_running(viewer));
    ck_assert_int_eq(viewer->status, 0);
    ck_assert(kill(command, 0) != 0 && errno == ESRCH);
    ck_assert_int_eq(rmdir("t"), 0);
}

TEST(a_duration_ends_a_command_that_would_run_on)
{
    struct process *viewer = spawn("xrayctl", "subscribe", "--duration", "100ms", "--", ORDERS);
    WAIT_UNTIL(!process_is_running(viewer));
    ck_assert_int_eq(viewer->status, 0);
}

TEST(a_reader_that_leaves_ends_the_view_quietly)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    struct process *viewer = process_start((struct process_options){
        .argv = ARGS("xrayctl", "subscribe", "--", ORDERS), .stdout_fd = ends[1]});
    char first = 0;
    ck_assert_int_eq(read(ends[0], &first, 1), 1);
    close(ends[0]);
    WAIT_UNTIL(!process_is_running(viewer));
    ck_assert_int_eq(viewer->status, 0);
    ck_assert_str_eq(process_complaints(viewer), "");
}

TEST(messages_do_not_land_in_the_results_when_standard_error_is_closed)
{
    output_of("sh", "-c", "xrayctl account -o results -- true 2>&-");
    ck_assert_str_eq(file_read("results", NULL), "");
}

static const char *const VIEWS[] = {"subscribe", "account"};

TEST_EACH(a_full_disk_is_a_failure, VIEWS)
{
    struct process *viewer = spawn("xrayctl", VIEWS[_i], "-o", "/dev/full", "--", ORDERS, "1");
    assert_contains(process_errors(process_expect_exit(viewer, 1)), "No space left on device");
}
