/* Ids and times stay right when a program and the daemon are in different namespaces. */
#include <stdlib.h>
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

#define NEW_PIDS "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"
#define CALLS ARGS("--view", "calls")

enum { STAND_IN = 10 * 1000 * 1000 };

static void namespaces_require(const char *kind)
{
    test_require_root();
    if (run("unshare", kind, "--fork", "true")->status != 0)
        test_skip("unshare %s is not possible here", kind);
}

/* It goes with the test, whose end unshare(1) passes on by --kill-child. */
static void daemon_start_under(const char *command)
{
    file_write_text("empty.conf", "");
    process_wait_error(spawn("sh", "-c", test_format("exec %s xrayd --config empty.conf", command)),
                       "listening");
}

struct round {
    json_t *in_main, *in_thread;
    int64_t between_ns;
};

static struct round round_run(struct process *program, struct process *viewer)
{
    process_write_text(program, "\n");
    struct round round = {.between_ns =
                              strtoll(process_wait_line(program, "at ") + strlen("at "), NULL, 10)};
    for (int i = 0; i < 2; i++) {
        json_t *call = process_wait_row(viewer, "{'type':'call'}");
        *(row_matches(call, "{'function':'in_main'}") ? &round.in_main : &round.in_thread) = call;
    }
    return round;
}

TEST(a_program_in_a_container_has_the_ids_that_the_host_knows)
{
    namespaces_require("--pid");
    daemon_start(NULL);
    struct process *viewer = watch_start(CALLS);
    for (int i = 0; i < 2; i++) {
        struct process *program = watch_spawn(NEW_PIDS, program_build("ids.c"));
        struct round round = round_run(program, viewer);
        int64_t pid = row_int(round.in_main, "pid");
        assert_contains(file_read(test_format("/proc/%ld/status", pid), NULL),
                        test_format("NSpid:\t%ld\t1\n", pid));
        ck_assert_int_eq(row_int(round.in_main, "tid"), pid);
        assert_row(round.in_thread, test_format("{'pid':%ld}", pid));
        const char *name =
            test_format("/proc/%ld/task/%ld/comm", pid, row_int(round.in_thread, "tid"));
        ck_assert_str_eq(file_read(name, NULL), "ids\n");
        ck_assert_int_ne(row_int(round.in_thread, "tid"), pid);
    }
}

TEST(a_thread_that_is_gone_before_the_daemon_looks_has_a_stand_in)
{
    namespaces_require("--pid");
    struct process *daemon = daemon_start(NULL);
    struct process *viewer = watch_start(CALLS);
    struct process *program = watch_spawn(NEW_PIDS, program_build("ids.c"));
    process_wait_line(program, "ready");
    process_signal(daemon, SIGSTOP);
    process_write_text(program, "\n");
    process_expect_exit(program, 0);
    process_signal(daemon, SIGCONT);
    /* The library's own thread is number 2. */
    ck_assert_int_eq(row_int(process_wait_row(viewer, "{'function':'in_thread'}"), "tid"),
                     STAND_IN + 3);
}

TEST(a_daemon_in_a_container_tells_outside_programs_apart)
{
    namespaces_require("--pid");
    daemon_start_under("unshare --pid --fork --mount-proc --kill-child");
    struct process *viewer = watch_start(CALLS);
    const char *path = program_build("ids.c");
    int64_t pids[3];
    for (size_t i = 0; i < COUNT_OF(pids); i++) {
        struct process *program = i == 0 ? watch_spawn(path) : watch_spawn(NEW_PIDS, path);
        struct round round = round_run(program, viewer);
        pids[i] = row_int(round.in_main, "pid");
        ck_assert_int_gt(pids[i], STAND_IN);
        ck_assert_int_eq(pids[i] % STAND_IN, i == 0 ? program->pid : 1);
        ck_assert_int_eq(row_int(round.in_main, "tid"), pids[i]);
        ck_assert_int_eq(row_int(round.in_thread, "tid") / STAND_IN, pids[i] / STAND_IN);
        ck_assert_int_ne(row_int(round.in_thread, "tid"), pids[i]);
        process_expect_exit(program, 0);
    }
    ck_assert_int_ne(pids[1], pids[2]);
}

static const struct offsets {
    const char *daemon_s, *program_s;
} OFFSETS[] = {{"0", "36000"}, {"36000", "0"}, {"7200", "7201"}};

TEST_EACH(a_time_namespace_does_not_move_the_times_of_calls, OFFSETS)
{
    enum { SLACK_NS = 2 * 1000 * 1000 };
    namespaces_require("--time");
    daemon_start_under(
        test_format("unshare --time --fork --kill-child --monotonic %s", OFFSETS[_i].daemon_s));
    struct process *viewer = watch_start(CALLS);
    struct process *program =
        watch_spawn("env", "XRAYD_CLOCK=monotonic", "unshare", "--time", "--fork", "--kill-child",
                    "--monotonic", OFFSETS[_i].program_s, program_build("ids.c"));
    struct round round = round_run(program, viewer);
    ck_assert_int_le(row_int(round.in_main, "start_ns"), round.between_ns + SLACK_NS);
    ck_assert_int_ge(row_int(round.in_thread, "start_ns"), round.between_ns - SLACK_NS);
}
