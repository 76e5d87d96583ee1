/* --pid: narrowing a view, and attaching to a process that is not connected. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/attaching.h"
#include "support/proc.h"
#include "support/scenario.h"

enum { NOBODY = 65534 };

#define unlinked(...) program_build(__VA_ARGS__, .without_producer = true)
#define start(...) started(spawn(__VA_ARGS__))

static struct process *started(struct process *program)
{
    process_wait_line(program, "ready");
    return program;
}

static const char *id_text(long id)
{
    return test_format("%ld", id);
}

static struct process *viewer_start(pid_t pid, uid_t uid)
{
    struct process *viewer = process_start(
        (struct process_options){.argv = ARGS("xrayctl", "subscribe", "-p", id_text(pid),
                                              "--view=calls", "--functions=work", "--format=json"),
                                 .uid = uid});
    process_wait_row(viewer, "{'type':'subscribed'}");
    return viewer;
}

static void have_work_done(struct process *program, int calls)
{
    process_write_text(program, test_format("%d\n", calls));
    process_wait_line(program, "done");
}

static size_t calls_seen(struct process *viewer, pid_t pid)
{
    return rows_count(process_rows(viewer),
                      test_format("{'type':'call','function':'work','pid':%d}", pid));
}

/* Gives what xrayctl said. */
static const char *expect_exact_count(struct process *program, pid_t pid, uid_t uid)
{
    have_work_done(program, 7);
    struct process *viewer = viewer_start(pid, uid);
    have_work_done(program, 1000);
    ck_assert_int_eq(process_stop(viewer), 0);
    ck_assert_uint_eq(calls_seen(viewer, pid), 1000);
    return process_errors(viewer);
}

/* What attaching could leave behind. */
static const char *footprint(const struct process *program)
{
    return output_of("sh", "-c", test_format("cd /proc/%d; cat maps; ls fd task", program->pid));
}

static void expect_refusal(struct process *program, uid_t uid, const char *advice)
{
    process_wait_call(program, SYS_read);
    const char *before = footprint(program);
    struct process *viewer = process_start((struct process_options){
        .argv = ARGS("xrayctl", "account", "--pid", id_text(program->pid)), .uid = uid});
    assert_contains(process_errors(process_expect_exit(viewer, 1)), advice);
    ck_assert_str_eq(footprint(program), before);
    have_work_done(program, 1);
}

static const struct program_options *const BUILDS[] = {
    &(struct program_options){"attach/counted.c", .without_producer = true},
    &(struct program_options){"attach/counted.c", .without_producer = true, .clang = 14,
                              .flags = ARGS("-no-pie", "-s", "-rdynamic")},
    &(struct program_options){"attach/counted.c", .without_producer = true, .gcc = true},
    &(struct program_options){"attach/counted.rs", .without_producer = true},
};

TEST_EACH(counts_are_exact_and_a_second_attach_reuses_the_first, BUILDS)
{
    struct process *program = start(program_build_with(*BUILDS[_i]));
    size_t descriptors = process_descriptor_count(program);
    assert_contains(expect_exact_count(program, program->pid, 0), "loaded the producer library");
    assert_lacks(expect_exact_count(program, program->pid, 0), "loaded");
    daemon_start(NULL);
    assert_lacks(expect_exact_count(program, program->pid, 0), "loaded");

    WAIT_UNTIL(rows_count(process_rows(run("xrayctl", "ps", "--format=json")),
                          "{'name':'counted','patched':0}") == 1);
    ck_assert_str_eq(thread_status(program->pid, "Threads"), "2");
    ck_assert_uint_eq(process_descriptor_count(program), descriptors);
    process_expect_exit(program, 0);
}

static const char *const LINKINGS[] = {"-pie", "-static", "-Wl,--gc-sections"};

TEST_EACH(a_linked_program_with_no_daemon_is_given_one, LINKINGS)
{
    struct process *program =
        start(program_build("attach/counted.c", .gcc = true, .flags = ARGS(LINKINGS[_i])));
    assert_lacks(expect_exact_count(program, program->pid, 0), "loaded");
    ck_assert_str_eq(thread_status(program->pid, "Threads"), "2");
}

static const char *const UNTIDY[] = {"anonymous-code", "anonymous-header", "dlmopen", "no-set-id"};

TEST_EACH(an_untidy_process_is_attached_to, UNTIDY)
{
    test_require_root();
    struct process *program = spawn(unlinked("attach/untidy.c", .gcc = true), UNTIDY[_i]);
    assert_lacks(process_wait_line(program, "ready"), "failed");
    expect_exact_count(program, program->pid, 0);
    assert_contains(output_of("xrayctl", "stacks", "-p", id_text(program->pid)), "untidy.c:");
}

TEST(a_function_under_a_breakpoint_is_named_and_the_others_are_traced)
{
    struct process *program = start(unlinked("attach/untidy.c", .gcc = true), "breakpoint");
    struct process *viewer =
        spawn("xrayctl", "subscribe", "-p", id_text(program->pid), "--view=calls", "--format=json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    have_work_done(program, 3);
    process_stop(viewer);
    ck_assert_uint_eq(calls_seen(viewer, program->pid), 3);
    assert_contains(process_errors(viewer),
                    "changed the code of inspected, whose calls are not seen");
}

TEST(neither_the_name_of_a_program_nor_how_it_was_started_brings_a_second_producer)
{
    output_of("cp", program_build("attach/counted.c"), "net.socketd");
    struct process *programs[] = {start("./net.socketd"),
                                  start("/lib64/ld-linux-x86-64.so.2", "./net.socketd")};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        assert_lacks(expect_exact_count(programs[i], programs[i]->pid, 0), "loaded");
        ck_assert_str_eq(thread_status(programs[i]->pid, "Threads"), "2");
    }
}

TEST(a_library_that_takes_no_invitation_gets_no_second_one)
{
    output_of("objcopy", "--remove-section=.note.xrayd", program_build("attach/counted.c"), "old");
    struct process *program = start("./old");
    assert_contains(process_errors(run("xrayctl", "account", "-p", id_text(program->pid))),
                    "its producer library is too old");
    ck_assert_str_eq(thread_status(program->pid, "Threads"), "2");
}

TEST(a_file_that_patchelf_has_changed_is_attached_to)
{
    output_of("patchelf", "--set-interpreter", "/lib64/../lib64/ld-linux-x86-64.so.2",
              "--set-rpath", test_format("/%04000d", 0), "--output", "changed",
              unlinked("attach/counted.c"));
    output_of("chmod", "+x", "changed");
    struct process *program = start("./changed");
    expect_exact_count(program, program->pid, 0);
}

/* The loader waits to open a dependency, which is a FIFO. The only thread is then borrowed there.
 */
TEST(a_thread_that_is_in_the_loader_can_bring_an_invitation)
{
    file_write_text("empty.c", "");
    output_of("sh", "-c",
              "gcc -shared empty.c -o needed && gcc -shared empty.c -Wl,--no-as-needed ./needed "
              "-o plugin && rm needed && mkfifo needed");
    struct process *program = start(unlinked("attach/untidy.c"), "dlopen", "./plugin");
    process_stop(viewer_start(program->pid, 0));
    WAIT_UNTIL(strcmp(thread_status(program->pid, "Threads"), "1") == 0);
    process_write_text(program, "1\n");
    process_wait_call(program, SYS_openat);
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "functions", "-p", id_text(program->pid));
    WAIT_UNTIL(daemon_counter("producers") > 0 &&
               !strcmp(thread_status(program->pid, "Threads"), "2"));
    file_write_text("needed", "");
    assert_contains(process_output(process_expect_exit(viewer, 0)), "work");
}

TEST(a_connected_process_is_only_singled_out)
{
    daemon_start(NULL);
    struct process *chosen = start(program_build("attach/counted.c"));
    struct process *other = start(program_build("attach/counted.c"));
    struct process *viewer = viewer_start(chosen->pid, 0);
    rows_only(process_rows(run("xrayctl", "ps", "--format=json")),
              test_format("{'pid':%d,'patched':0}", other->pid));
    have_work_done(other, 5);
    have_work_done(chosen, 3);
    process_expect_exit(chosen, 0);
    process_expect_exit(viewer, 0);
    ck_assert_uint_eq(calls_seen(viewer, chosen->pid), 3);
    ck_assert_uint_eq(rows_count(process_rows(viewer), test_format("{'pid':%d}", other->pid)), 0);
}

TEST(a_question_attaches_too)
{
    struct process *program = start(unlinked("attach/counted.c"));
    json_t *rows =
        process_rows(run("xrayctl", "functions", "-p", id_text(program->pid), "--format=json"));
    rows_only(rows, "{'function':'work','patched':false}");
}

TEST(capture_is_allowed_in_a_process_that_was_attached_to)
{
    struct process *program = start(unlinked("attach/counted.c"));
    struct process *viewer = spawn("xrayctl", "subscribe", "-p", id_text(program->pid),
                                   "--view=calls", "--capture=work(amount)", "--format=json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    have_work_done(program, 42);
    process_wait_row(viewer, "{'function':'work','captured':{'amount':42}}");
}

TEST(two_views_share_a_private_daemon_and_outlive_each_other)
{
    struct process *program = start(unlinked("attach/counted.c"));
    struct process *first = viewer_start(program->pid, 0);
    struct process *second = viewer_start(program->pid, 0);
    have_work_done(program, 10);
    WAIT_UNTIL(calls_seen(second, program->pid) == 10);
    process_stop(first);
    ck_assert_uint_eq(calls_seen(first, program->pid), 10);

    process_wait_row(second, "{'type':'gap','cause':'disconnected'}");
    process_wait_row(second, "{'type':'subscribed'}");
    have_work_done(program, 5);
    process_expect_exit(program, 0);
    ck_assert_uint_eq(calls_seen(process_expect_exit(second, 0), program->pid), 15);
}

TEST(a_view_follows_its_process_through_exec)
{
    struct process *program = start(unlinked("attach/counted.c"));
    struct process *viewer = viewer_start(program->pid, 0);
    process_write_text(program, "exec\n");
    started(program);
    WAIT_UNTIL((have_work_done(program, 1), calls_seen(viewer, program->pid) > 0));
}

TEST(a_child_of_an_attached_process_can_be_attached_to)
{
    struct process *program = start(unlinked("attach/counted.c"));
    struct process *viewer = viewer_start(program->pid, 0);
    have_work_done(program, 2);
    process_write_text(program, "fork\n");
    pid_t child = (pid_t)strtol(process_wait_line(program, "ready") + strlen("ready"), NULL, 10);
    process_stop(viewer);
    ck_assert_uint_eq(calls_seen(viewer, program->pid), 2);
    assert_lacks(expect_exact_count(program, child, 0), "loaded");
    process_expect_exit(program, 0);
}

TEST(a_stalled_view_does_not_hold_the_process_up)
{
    struct process *program = start(unlinked("attach/counted.c"));
    struct process *viewer = viewer_start(program->pid, 0);
    process_signal(viewer, SIGSTOP);
    have_work_done(program, 20000000);
    process_signal(viewer, SIGKILL);
}

TEST(a_process_in_a_container_is_traced_from_the_host)
{
    test_require_root();
    output_of("cp", unlinked("attach/counted.c"), "counted");
    /* It has its own processes, network and /tmp, and its executable has no path. */
    const char *script = "mount -t tmpfs none /tmp && exec setpriv --reuid=65534 --regid=65534 "
                         "--clear-groups ./counted";
    struct process *container = start("unshare", "--mount", "--net", "--pid", "--fork",
                                      "--kill-child", "--mount-proc", "sh", "-c", script);
    unlink("counted");
    const char *children = test_format("/proc/%d/task/%d/children", container->pid, container->pid);
    expect_exact_count(container, (pid_t)strtol(output_of("cat", children), NULL, 10), 0);
}

TEST(a_user_needs_no_privilege_for_their_own_process)
{
    output_of("cp", unlinked("attach/counted.c"), "counted");
    output_of("install", "-D", "-t", "lib/xrayd", build_path("lib/xrayd/libxrayd-preload.so"));
    struct process *program =
        started(process_start((struct process_options){.argv = ARGS("./counted"), .uid = NOBODY}));
    if (access("/proc/sys/kernel/yama", F_OK) == 0 &&
        output_of("cat", "/proc/sys/kernel/yama/ptrace_scope")[0] != '0')
        expect_refusal(program, NOBODY, "kernel.yama.ptrace_scope");
    else
        expect_exact_count(program, program->pid, NOBODY);
    expect_refusal(start("./counted"), NOBODY, "sudo");
}

TEST(a_seccomp_filter_is_read_before_anything_is_tried)
{
    test_require_root();
    const char *confined = unlinked("attach/confined.c", .without_xray = true);
    const char *counted = unlinked("attach/counted.c");
    expect_refusal(start(confined, id_text(SYS_memfd_create), counted), 0, "forbids memfd_create");
    expect_refusal(start(confined, id_text(SYS_membarrier), counted), 0, "forbids membarrier");
    struct process *program = start(confined, id_text(SYS_reboot), counted);
    expect_exact_count(program, program->pid, 0);
}

TEST(a_filter_that_xrayctl_is_under_too_is_tried_out)
{
    const char *confined = unlinked("attach/confined.c", .without_xray = true);
    static const long forbidden[] = {SYS_membarrier, SYS_reboot, -SYS_pidfd_getfd};
    for (size_t i = 0; i < COUNT_OF(forbidden); i++) {
        const char *call = id_text(forbidden[i]);
        struct process *program = start(confined, call, unlinked("attach/counted.c"));
        struct process *viewer = run(confined, call, build_path("bin/xrayctl"), "functions", "-p",
                                     id_text(program->pid));
        assert_contains(process_errors(viewer), i == 0 ? "forbids membarrier" : "loaded");
        ck_assert_int_eq(viewer->status, i == 0);
        have_work_done(program, 1);
    }
}

TEST(a_process_that_has_only_just_been_started_is_waited_for)
{
    const char *script = "\"$0\" nanosleep 600000 & xrayctl functions -p $!; kill $!";
    assert_contains(output_of("sh", "-c", script, unlinked("attach/waiting.c")), "wait_once");
}

TEST(the_calls_that_a_filter_is_tried_on_are_those_in_the_source)
{
    const char *listed = file_read(source_path("client/xrayctl/source/attach/seccomp.c"), NULL);
    char *used = test_format(
        "%s",
        output_of("grep", "-rhoP", "(KERNEL\\(|BORROW_CALL\\(thread, )\\K(?!name)[a-z_0-9]+",
                  source_path("client/producer"), source_path("client/xrayctl/source/attach")));
    assert_contains(used, "memfd_create");
    for (const char *name; (name = strsep(&used, "\n")) && *name;)
        ck_assert_msg(strstr(listed, test_format("(%s)", name)) ||
                          strstr(listed, test_format("(%s,", name)),
                      "client/xrayctl/source/attach/seccomp.c does not list %s", name);
}

TEST(where_it_cannot_work_nothing_changes)
{
    expect_refusal(start(unlinked("attach/counted.c", .without_xray = true,
                                  .flags = ARGS("-fsplit-stack", "-Wl,-u,__morestack"))),
                   0, "it has split stacks");
    expect_refusal(start(unlinked("attach/counted.c", .gcc = true, .flags = ARGS("-static"))), 0,
                   "statically linked");

    struct process *program = start(unlinked("attach/counted.c"));
    process_signal(program, SIGSTOP);
    assert_contains(process_errors(run("xrayctl", "account", "-p", id_text(program->pid))),
                    "kill -CONT");
    assert_contains(process_errors(run("xrayctl", "account", "-p", "2147483647")),
                    "no such process");
    process_expect_exit(spawn("xrayctl", "account", "-p", "1", "--", "true"), 2);
}

TEST(a_process_that_may_not_change_its_code_is_left_as_it_was)
{
    struct process *program = spawn(unlinked("attach/untidy.c"), "mdwe");
    if (strstr(process_wait_line(program, "ready"), "failed"))
        test_skip("PR_SET_MDWE needs Linux 6.3");
    expect_refusal(program, 0, "MemoryDenyWriteExecute=no");
}

TEST(so_is_one_that_cannot_have_a_thread_or_may_not_connect)
{
    output_of("cp", unlinked("attach/untidy.c"), "untidy");
    expect_refusal(started(process_start((struct process_options){
                       .argv = ARGS("./untidy", "no-threads"), .uid = NOBODY})),
                   0, "limit of threads");
    daemon_start(NULL);
    output_of("chmod", "600", "ingest.sock");
    expect_refusal(start("./untidy", "other-user"), 0, "could not connect");
}

static const struct {
    const char *kind;
    const char *timed_out;
} WAITS[] = {
    {"epoll_pwait", "{'result':0}"},
    {"sigtimedwait", "{'result':-1,'errno':11}"},
    {"nanosleep", "{'result':0}"},
};

/* Were the timeout to start over, the call would outlast any number of attaches. */
TEST_EACH(a_wait_ends_on_time_however_often_its_thread_is_borrowed, WAITS)
{
    struct process *waiter = spawn(unlinked("attach/waiting.c"), WAITS[_i].kind, "1500");
    process_wait_line(waiter, "waiting");
    WAIT_UNTIL((run("xrayctl", "account", "-p", id_text(waiter->pid), "--duration=100ms"),
                !process_is_running(waiter)));
    json_t *end = row_parse(process_wait_line(waiter, "result"));
    assert_row(end, WAITS[_i].timed_out);
    ck_assert_int_ge(row_int(end, "ms"), 1500);
    ck_assert_int_eq(row_int(end, "mask"), 1 << (SIGUSR1 - 1));
}

TEST(a_real_signal_still_interrupts_the_call)
{
    struct process *waiter = spawn(unlinked("attach/waiting.c"), "epoll_pwait");
    process_wait_call(waiter, SYS_epoll_pwait);
    output_of("xrayctl", "functions", "-p", id_text(waiter->pid));
    process_signal(waiter, SIGUSR1);
    assert_row(row_parse(process_wait_line(waiter, "result")), "{'result':-1,'errno':4}");
}

TEST_EACH(a_busy_program_never_notices, BUSY_KINDS)
{
    attach_repeatedly((size_t)_i, 18);
}
