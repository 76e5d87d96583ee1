/* A duration is the call's own, also where no sled sees the call end. */
#include "support/scenario.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/proc.h"
#include "support/watch.h"

TESTS_MOSTLY_WAIT;

enum { NAP_NS = 30000000, IDLE_NS = 300000000 };

#define JSON "--format", "json"
#define rows_from(...) process_rows(process_expect_exit(spawn("xrayctl", __VA_ARGS__), 0))

/* 0 stands for gcc. */
static const int COMPILERS[] = {0, 14, 19};

static const char *program(int compiler)
{
    return program_build("endings.cc", .clang = compiler, .gcc = compiler == 0);
}

static void assert_tails(const json_t *rows)
{
    assert_row(row_without_samples(rows_only(rows, "{'type':'call','end':'return'}")),
               "{'children':["
               "{'function':'to_untraced','at_least':true,'children':[]},"
               "{'function':'nap','count':1},"
               "{'function':'to_traced','children':[{'function':'nap'}]},"
               "{'function':'to_sleep','at_least':true,'children':[]},"
               "{'function':'dispatch','children':[{'function':'to_untraced','children':[]},"
               "{'function':'nap','count':2},{'function':'to_nothing','children':[]}]},"
               "{'function':'repeat','children':["
               "{'function':'to_nothing','count':3,'children':[]}]}]}");
}

TEST_EACH(only_the_function_that_was_jumped_to_is_a_tail_callee, COMPILERS)
{
    assert_tails(rows_from("explain", "tails", JSON, "--", program(COMPILERS[_i]), "tails"));
}

TEST(the_slow_path_knows_a_tail_callee_too)
{
    assert_tails(rows_from("explain", "tails", JSON, "--", "env", "XRAYD_CLOCK=monotonic",
                           program(0), "tails"));
}

TEST(a_recording_keeps_what_is_known_of_tail_calls)
{
    output_of("xrayctl", "record", "-o", "saved", "--", program(0), "tails");
    assert_tails(rows_from("explain", "tails", JSON, "--file", "saved"));
}

TEST(a_call_is_a_lower_bound_only_if_its_end_was_not_seen)
{
    json_t *rows = rows_from("explain", "to_*", "--over", "0", JSON, "--", program(0), "tails");
    json_t *followed = rows_only(rows, "{'function':'to_traced','end':'tail-call'}");
    ck_assert_ptr_null(json_object_get(followed, "at_least"));
    ck_assert_int_ge(row_int(followed, "duration_ns"), NAP_NS * 0.99);
    ck_assert_uint_eq(rows_count(rows, "{'function':'to_untraced','at_least':true}"), 2);
    assert_contains(output_of("xrayctl", "explain", "to_untraced", "--", program(0), "tails"),
                    "to_untraced  at least ");
    assert_contains(output_of("xrayctl", "explain", "to_traced", "--", program(0), "tails"), "nap");
}

TEST(it_never_says_that_none_was_slow_if_it_cannot_know)
{
    const char *errors = process_errors(
        run("xrayctl", "explain", "to_untraced", "--over", "1h", "--", program(0), "tails"));
    assert_contains(errors, "the end of 2 of the 2 calls of 'to_untraced' was not seen");
    assert_lacks(errors, "was that slow");
}

TEST(an_unwound_call_is_not_given_the_idling_of_its_catcher)
{
    json_t *rows = watch_command(ARGS("--view", "calls"), ARGS(program(0), "fails_then_idles"));
    json_t *calls = rows_matching(rows, "{'function':'fail','end':'unwound','at_least':true}");
    json_t *next = rows_matching(rows, "{'function':'to_nothing'}");
    ck_assert_uint_eq(json_array_size(calls), 2);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        int64_t end_ns = row_int(call, "start_ns") + row_int(call, "duration_ns");
        ck_assert_int_ge(row_int(json_array_get(next, i), "start_ns") - end_ns, IDLE_NS * 0.99);
    }
}

static int64_t end_of(const json_t *call)
{
    return row_int(call, "start_ns") + row_int(call, "duration_ns");
}

TEST(a_destructor_counts_for_its_own_frame_alone)
{
    json_t *rows = watch_command(ARGS("--view", "calls"), ARGS(program(0), "cleans_up"));
    int64_t thrown_ns = end_of(rows_only(rows, "{'function':'fail'}"));
    int64_t cleaned_ns = end_of(rows_only(rows, "{'function':'fail_and_clean_up'}"));
    int64_t next_ns = row_int(rows_only(rows, "{'function':'to_nothing'}"), "start_ns");
    ck_assert_int_ge(cleaned_ns - thrown_ns, NAP_NS * 0.99);
    ck_assert_int_ge(next_ns - cleaned_ns, IDLE_NS * 0.99);
}

static const char *const BINDINGS[] = {"-Wl,-z,lazy", "-Wl,-z,now", "-D_FORTIFY_SOURCE=2"};

/* No record follows either call, so only a hook can tell. */
TEST_EACH(a_call_ends_when_it_is_caught_or_jumped_out_of, BINDINGS)
{
    daemon_start(NULL);
    struct process *viewer = watch_start(ARGS("--view", "calls"));
    struct process *failing =
        watch_spawn(program_build("endings.cc", .flags = ARGS(BINDINGS[_i])), "fails_last");
    for (int i = 0; i < 2; i++) {
        process_write_text(failing, "\n");
        json_t *call = process_wait_row(viewer, "{'function':'fail','end':'unwound'}");
        ck_assert_int_ge(row_int(call, "duration_ns"), NAP_NS * 0.99);
        ck_assert_int_ge(row_int(call, "off_cpu_ns"), NAP_NS * 0.9);
    }
    process_expect_exit(failing, 0);
}

TEST(explain_is_sure_of_a_call_whose_catch_was_seen)
{
    json_t *rows =
        rows_from("explain", "fail", "--over", "0", JSON, "--", program(0), "fails_then_idles");
    ck_assert_uint_eq(rows_count(rows, "{'end':'unwound'}"), 2);
    ck_assert_uint_eq(rows_count(rows, "{'at_least':true}"), 0);
}

TEST(the_hooks_go_with_the_view)
{
    daemon_start(NULL);
    const char *path = program_build("endings.cc", .flags = ARGS("-Wl,-z,now", "-no-pie"));
    const char *entry = output_of(
        "sh", "-c", "readelf -rW $0 | awk '/JUMP_SLOT.*__cxa_begin_catch/ { print $1 }'", path);
    struct process *failing = watch_spawn(path, "fails_last");
    process_wait_line(failing, "ready");
    int memory = open(test_format("/proc/%d/mem", failing->pid), O_RDONLY);
    off_t address = strtol(entry, NULL, 16);
    uint64_t original, now;
    ck_assert_int_eq(pread(memory, &original, sizeof original, address), sizeof original);
    struct process *viewer = watch_start(NULL);
    WAIT_UNTIL(pread(memory, &now, sizeof now, address) > 0 && now != original);
    process_stop(viewer);
    WAIT_UNTIL(pread(memory, &now, sizeof now, address) > 0 && now == original);
    close(memory);
}

/* The process that xrayctl has started under that name. */
static pid_t child_named(const struct process *parent, const char *name)
{
    char *next =
        file_read(test_format("/proc/%d/task/%d/children", parent->pid, parent->pid), NULL);
    for (pid_t pid; (pid = (pid_t)strtol(next, &next, 10)) > 0;)
        if (strcmp(thread_status(pid, "Name"), name) == 0)
            return pid;
    test_fail("xrayctl has no child named %s", name);
}

/* Stops the private daemon, so that the program must wait for room. Returns the call's wall time.
 */
static int64_t stall(const char *const *view)
{
    const char *argv[16] = {"xrayctl"};
    size_t count = 1;
    while (*view)
        argv[count++] = *view++;
    const char *command[] = {"--", "env", "XRAYD_MEMORY_MIB=1", program(0), "floods"};
    memcpy(argv + count, command, sizeof command);
    struct process *viewer = process_start((struct process_options){.argv = argv});
    process_wait_line(viewer, "ready");
    pid_t daemon = child_named(viewer, "xrayd"), flooder = child_named(viewer, "endings");
    kill(daemon, SIGSTOP);
    process_write_text(viewer, "\n");
    process_wait_line(viewer, "counting");
    WAIT_UNTIL(thread_status(flooder, "State")[0] == 'S');
    usleep(IDLE_NS / 1000);
    kill(daemon, SIGCONT);
    int64_t took_ns = strtol(process_wait_line(viewer, " ns"), NULL, 10);
    process_expect_exit(viewer, 0);
    return took_ns;
}

static void assert_stall_left_out(const json_t *rows, int64_t took_ns)
{
    json_t *call = rows_only(rows, "{'type':'call','end':'return'}");
    assert_row(row_without_samples(call), "{'children':[{'function':'count','count':300000}]}");
    ck_assert_int_le(row_int(call, "duration_ns"), took_ns - IDLE_NS * 0.9);
    ck_assert_int_gt(row_int(call, "cpu_ns"), 0);
}

TEST(waiting_for_room_is_not_the_time_of_the_call_or_its_callers)
{
    int64_t took_ns = stall(ARGS("explain", "count_all", JSON, "-o", "rows"));
    assert_stall_left_out(process_rows(run("cat", "rows")), took_ns);
}

TEST(a_recording_leaves_that_wait_out_too)
{
    int64_t took_ns = stall(ARGS("record", "-o", "saved"));
    assert_stall_left_out(rows_from("explain", "count_all", JSON, "--file", "saved"), took_ns);
}

/* One MiB has recorders for 32 threads. */
TEST(a_launched_command_loses_no_call_of_many_short_threads)
{
    json_t *rows =
        rows_from("account", JSON, "--", "env", "XRAYD_MEMORY_MIB=1", program(0), "short_threads");
    rows_only(rows, "{'function':'task','count':500}");
}
