/* xrayctl stacks: the right frames, and no trace of having looked. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/proc.h"
#include "support/scenario.h"

TESTS_MOSTLY_WAIT;

#define plain_program(...)                                                                         \
    program_build(__VA_ARGS__, .without_producer = true, .without_xray = true)

static const char *pid_of(const struct process *process)
{
    return test_format("%d", process->pid);
}

static json_t *stacks_of(const struct process *process)
{
    return process_rows(
        process_expect_exit(spawn("xrayctl", "stacks", "-p", pid_of(process), "--format=json"), 0));
}

/* "a > b > c" */
static const char *path_of(const json_t *row)
{
    const char *path = "";
    const json_t *frames = json_object_get(row, "frames");
    for (size_t i = 0; i < json_array_size(frames); i++)
        path = test_format("%s%s%s", path, i ? " > " : "",
                           row_text(json_array_get(frames, i), "function"));
    return path;
}

static struct process *start_hung(const char *program, const char *argument)
{
    struct process *hung = spawn(program, argument);
    process_wait_line(hung, "hung");
    WAIT_UNTIL(rows_count(stacks_of(hung), "{'state':'running'}") == 1);
    return hung;
}

static const char *const OPTIMISATIONS[] = {"-O0", "-O2", "-fno-omit-frame-pointer", "-static"};

TEST_EACH(a_hang_that_began_earlier_shows_its_frames, OPTIMISATIONS)
{
    const char *program = plain_program("attach/hung.cc", .flags = ARGS(OPTIMISATIONS[_i]));
    struct process *hung = start_hung(program, NULL);
    json_t *rows = stacks_of(hung);
    ck_assert_uint_eq(rows_count(rows, test_format("{'pid':%d,'whole':true}", hung->pid)), 5);

    json_t *workers = rows_matching(rows, "{'thread':'work\\u001b[2J','state':'sleeping'}");
    ck_assert_uint_eq(json_array_size(workers), 3);
    json_t *worker = json_array_get(workers, 0);
    assert_contains(path_of(worker), "worker > db::Table::insert(int) > db::Table::lock() > ");
    json_t *frames = json_object_get(worker, "frames");
    rows_only(frames, "{'function':'db::Table::insert(int)','line':22,'inlined':false}");
    rows_only(frames, "{'function':'db::Table::lock()','line':18,'inlined':true,'age_ns':null}");

    frames = json_object_get(rows_only(rows, "{'thread':'spinner','state':'running'}"), "frames");
    ck_assert_uint_eq(rows_count(frames, "{'function':'db::descend(int)'}"), 201);
}

TEST(text_groups_equal_stacks_and_folds_recursion)
{
    struct process *hung = start_hung(plain_program("attach/hung.cc"), NULL);
    const char *text = output_of("xrayctl", "stacks", "--pid", pid_of(hung));
    assert_contains(text, test_format("hung[%d]  5 threads\n", hung->pid));
    assert_contains(text, "work\\x1b[2J  sleeping");
    assert_contains(text, "hung.cc:18, inlined\n");
    assert_contains(text, "(199 more of the same)");
    assert_lacks(strstr(text, "db::Table::insert(int)") + 1, "db::Table::insert(int)");
}

TEST(a_deleted_program_whose_first_thread_has_left_keeps_its_names)
{
    output_of("cp", plain_program("attach/hung.cc"), "hung");
    struct process *hung = start_hung("./hung", "leave");
    unlink("hung");
    WAIT_UNTIL(thread_status(hung->pid, "State")[0] == 'Z');
    json_t *rows = stacks_of(hung);
    ck_assert_uint_eq(json_array_size(rows), 4);
    assert_contains(path_of(rows_only(rows, "{'thread':'spinner'}")), "spinner > db::descend(int)");
}

TEST(without_a_pid_it_covers_the_connected_processes)
{
    daemon_start(NULL);
    assert_contains(process_errors(run("xrayctl", "stacks")), "--pid N");
    const char *program = program_build("attach/waiting.c");
    struct process *both[] = {spawn(program, "read"), spawn(program, "read")};
    for (size_t i = 0; i < 2; i++)
        process_wait_call(both[i], SYS_read);
    WAIT_UNTIL(json_array_size(process_rows(run("xrayctl", "ps", "--format=json"))) == 2);
    json_t *rows = process_rows(run("xrayctl", "stacks", "--format=json"));
    for (size_t i = 0; i < 2; i++)
        assert_contains(path_of(rows_only(rows, test_format("{'tid':%d}", both[i]->pid))),
                        "main > wait_behind_r15 > wait_once > call_kernel > ");
}

static int64_t age_ms(const json_t *row, const char *function)
{
    const char *pattern = test_format("{'function':'%s'}", function);
    return row_int(rows_only(json_object_get(row, "frames"), pattern), "age_ns") / 1000000;
}

TEST(calls_that_the_daemon_saw_begin_have_ages)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe", "--view=calls", "--format=json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    uint64_t spawned_ms = now_ms();
    struct process *program = spawn(program_build("attach/aging.c"));
    process_wait_row(viewer, "{'type':'process'}");
    WAIT_UNTIL((process_write_text(program, "\n"),
                rows_count(process_rows(viewer), "{'function':'ping'}") > 0));
    process_write_text(program, "x");
    process_wait_line(program, "deep");
    uint64_t deep_ms = now_ms();
    WAIT_UNTIL(now_ms() >= deep_ms + 300);

    json_t *row = rows_only(stacks_of(program), test_format("{'tid':%d}", program->pid));
    ck_assert_int_ge(age_ms(row, "inner"), 100);
    ck_assert_int_ge(age_ms(row, "outer"), age_ms(row, "inner") + 200);
    ck_assert_int_le(age_ms(row, "outer"), now_ms() - spawned_ms);
    json_t *frames = json_object_get(row, "frames");
    ck_assert_uint_eq(rows_count(frames, "{'function':'descend'}"), 3);
    ck_assert_uint_eq(rows_count(frames, "{'function':'descend','age_ns':null}"), 0);
    rows_only(frames, "{'function':'_start','age_ns':null}");
}

static const struct {
    const char *kind;
    long call;
    const char *timed_out;
} WAITS[] = {
    {"epoll_wait", SYS_epoll_wait, "{'result':0}"},
    {"epoll_pwait", SYS_epoll_pwait, "{'result':0}"},
    {"sigtimedwait", SYS_rt_sigtimedwait, "{'result':-1,'errno':11}"},
    {"poll", SYS_poll, "{'result':0}"},
    {"nanosleep", SYS_clock_nanosleep, "{'result':0}"},
};

/* Were the timeout to start over, the call would outlast any number of looks. */
static void assert_ends_on_time(struct process *waiter, const char *timed_out)
{
    process_wait_line(waiter, "waiting");
    WAIT_UNTIL((run("xrayctl", "stacks", "-p", pid_of(waiter)), !process_is_running(waiter)));
    json_t *end = row_parse(process_wait_line(waiter, "result"));
    assert_row(end, timed_out);
    ck_assert_int_ge(row_int(end, "ms"), 3000);
    ck_assert_int_eq(row_int(end, "mask"), 1 << (SIGUSR1 - 1));
}

TEST_EACH(a_wait_ends_on_time_however_often_it_is_stopped, WAITS)
{
    assert_ends_on_time(spawn(plain_program("attach/waiting.c"), WAITS[_i].kind, "3000"),
                        WAITS[_i].timed_out);
}

static const char *const RESTARTED_WAITS[] = {"poll", "nanosleep", "sleep"};

TEST_EACH(so_does_one_under_a_filter_that_forbids_restart_syscall, RESTARTED_WAITS)
{
    assert_ends_on_time(spawn(plain_program("attach/confined.c"),
                              test_format("%d", SYS_restart_syscall),
                              plain_program("attach/waiting.c"), RESTARTED_WAITS[_i], "3000"),
                        "{'result':0}");
}

static const char *const BAD_ADDRESSES[] = {"0", "0x1234"};

TEST_EACH(a_call_through_a_bad_pointer_keeps_its_callers, BAD_ADDRESSES)
{
    struct process *crashed = spawn(plain_program("attach/crashed.c"), BAD_ADDRESSES[_i]);
    process_wait_call(crashed, SYS_pause);
    const char *path = path_of(rows_only(stacks_of(crashed), "{'whole':true}"));
    assert_contains(path, _i == 0 ? "main > dispatch > @(0) > " : "main > dispatch > @(1234) > ");
    assert_contains(path, " > on_fault > ");
}

TEST(a_write_that_is_under_way_is_not_cut_short)
{
    int ends[2];
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    const char *program = plain_program("attach/waiting.c", .flags = ARGS("-O0"));
    struct process *writer = process_start(
        (struct process_options){.argv = ARGS(program, "write"), .stdout_fd = ends[1]});
    close(ends[1]);
    process_wait_call(writer, SYS_write);
    assert_contains(path_of(rows_only(stacks_of(writer), "{'whole':true}")), "main > flood > ");

    struct process *reader =
        process_start((struct process_options){.argv = ARGS("tail", "-n1"), .stdin_fd = ends[0]});
    assert_contains(process_output(process_finish(reader)), "'result':1048576,");
}

TEST(a_stopped_process_stays_stopped)
{
    struct process *waiter = spawn(plain_program("attach/waiting.c"), "read");
    process_wait_call(waiter, SYS_read);
    process_signal(waiter, SIGSTOP);
    rows_only(stacks_of(waiter), "{'state':'stopped','whole':true}");
    WAIT_UNTIL(thread_status(waiter->pid, "State")[0] == 'T');
    process_signal(waiter, SIGCONT);
    process_write_text(waiter, "x");
    process_wait_line(waiter, "'result':1,");
}

TEST(a_refusal_says_what_would_permit_it)
{
    struct process *waiter = spawn(plain_program("attach/waiting.c"), "read");
    process_wait_call(waiter, SYS_read);
    ck_assert_int_eq(ptrace(PTRACE_SEIZE, waiter->pid, 0, 0), 0);
    struct process *look = process_expect_exit(spawn("xrayctl", "stacks", "-p", pid_of(waiter)), 1);
    assert_contains(process_errors(look), test_format("[%d] is tracing it", getpid()));
    assert_contains(process_output(look), "wait_once");

    look = process_expect_exit(spawn("xrayctl", "stacks", "-p", "2147483647"), 1);
    assert_contains(process_errors(look), "there is no such process");
    process_expect_exit(spawn("xrayctl", "stacks", "-p", "1 2"), 2);

    waiter = spawn(plain_program("attach/waiting.c"), "read");
    look = process_start((struct process_options){
        .argv = ARGS("xrayctl", "stacks", "-p", pid_of(waiter)), .uid = 65534});
    assert_contains(process_errors(process_expect_exit(look, 1)), "user 0. Run xrayctl with sudo");
}
