/*
 * What a slow call waited for, who held it up, and where its own time went, held to staged truth.
 * The witness can miss one wait on a busy machine, so the programs repeat theirs until it is seen.
 */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <linux/magic.h>

#include "support/rights.h"
#include "support/scenario.h"

TESTS_MOSTLY_WAIT;

#define HELD_UP program_build("waits/held_up.c")
#define JSON "--format", "json"
#define explain_as(rights, ...)                                                                    \
    spawn_as(rights, "xrayctl", "explain", "handle", "--over", "5ms", __VA_ARGS__)

/* What the program says that it waits on. */
static const char *truth_of(struct process *process)
{
    return process_wait_error(process, "ready ") + strlen("ready ");
}

/* Waits for a call in which that function has that wait as its longest, and returns the wait. */
static json_t *wait_of(struct process *viewer, const char *function, const char *pattern)
{
    for (uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS; now_ms() < deadline_ms;) {
        json_t *call,
            *node = process_wait_part(viewer, test_format("{'function':'%s'}", function), &call);
        json_t *wait = json_array_get(json_object_get(node, "waits"), 0);
        if (!wait || !row_matches(wait, pattern) || !json_object_get(node, "off_cpu_ns"))
            continue;
        ck_assert_int_le(row_int(wait, "off_cpu_ns"), row_int(node, "off_cpu_ns"));
        if (row_int(wait, "off_cpu_ns") >= row_int(node, "off_cpu_ns") / 2)
            return wait;
    }
    test_fail("%s never waited for %s", function, pattern);
}

static const struct scene {
    const char *name, *function, *syscall;
} SCENES[] = {
    {"fifo", "ask", "read"},        {"tcp", "ask", "read"},
    {"unix_socket", "ask", "read"}, {"event_loop", "await_events", "epoll_wait"},
    {"timer", "nap", "poll"},       {"semaphore", "await_job", "futex"},
};

TEST_EACH(a_wait_is_named_with_no_privilege, SCENES)
{
    struct process *viewer = explain_as(AS_USER_WITHOUT_PERF, JSON, "--", HELD_UP, SCENES[_i].name);
    json_t *wait = wait_of(
        viewer, SCENES[_i].function,
        test_format("{'syscall':'%s','on':'%s','count':1}", SCENES[_i].syscall, truth_of(viewer)));
    ck_assert(!json_object_get(wait, "holder") && !json_object_get(wait, "woken_by"));
    ck_assert_uint_eq(json_array_size(json_object_get(wait, "also_on")),
                      strcmp(SCENES[_i].name, "event_loop") == 0 ? 2 : 0);
    process_stop(viewer);
    const char *advice = strstr(process_errors(viewer), "with sudo");
    ck_assert(advice && !strstr(advice + 1, "with sudo"));
}

TEST_EACH(a_slow_fsync_names_its_file, BEST_AND_LEAST_RIGHTS)
{
    struct statfs disk;
    if (statfs(".", &disk) != 0 || disk.f_type == TMPFS_MAGIC)
        test_skip("the scratch folder is not on a disk");
    struct process *viewer = explain_as(BEST_AND_LEAST_RIGHTS[_i], JSON, "--", HELD_UP, "disk");
    wait_of(viewer, "save", test_format("{'syscall':'fsync','on':'%s'}", truth_of(viewer)));
}

TEST_EACH(a_mutex_has_its_name_and_its_holder, BEST_AND_LEAST_RIGHTS)
{
    struct process *viewer = explain_as(BEST_AND_LEAST_RIGHTS[_i], JSON, "--", HELD_UP, "mutex");
    json_t *wait = wait_of(viewer, "look_up",
                           "{'syscall':'futex','on':'cache_lock',"
                           "'holder':{'thread':'other','stack':['hold','rebuild_cache']}}");
    json_t *holder = json_object_get(wait, "holder");
    ck_assert_str_eq(file_read(test_format("/proc/%ld/task/%ld/comm", row_int(holder, "pid"),
                                           row_int(holder, "tid")),
                               NULL),
                     "other\n");
}

TEST(a_mutex_that_changes_hands_names_who_held_it_longest)
{
    struct process *viewer = explain_as(AS_USER, JSON, "--", HELD_UP, "relay");
    wait_of(viewer, "look_up", "{'on':'cache_lock','count':1,'holder':{'stack':['take_over']}}");
}

/* The kernel cannot be asked for both at once, so a pass that is held up may rarely err. */
TEST(a_holder_is_not_shown_in_what_it_does_after_letting_go)
{
    struct process *viewer = explain_as(AS_USER, JSON, "--", HELD_UP, "crowd");
    size_t wrong_count = 0;
    for (int i = 0; i < 200; i++) {
        json_t *call, *wait = process_wait_part(viewer, "{'holder':{}}", &call);
        wrong_count += strstr(row_dump(json_object_get(wait, "holder")), "\"rest\"") != NULL;
    }
    ck_assert_uint_le(wrong_count, 3);
}

TEST(a_mutex_in_shared_memory_has_a_holder_in_another_process)
{
    struct process *viewer = explain_as(AS_USER, JSON, "--", HELD_UP, "shared_mutex");
    while (!strstr(row_dump(wait_of(viewer, "take_shared", "{'holder':{'thread':'held_up'}}")),
                   "hold_shared"))
        continue;
}

TEST(text_tells_the_cause_on_the_line_of_the_function)
{
    struct process *viewer = explain_as(AS_USER, "--", HELD_UP, "mutex");
    const char *line = process_wait_line(viewer, " in rebuild_cache");
    assert_contains(line, "  look_up ");
    assert_contains(line, "on mutex cache_lock, held by thread ");
}

TEST(root_learns_who_ended_a_wait_and_what_that_had_captured)
{
    test_require_tracepoints();
    struct process *viewer =
        explain_as(AS_ROOT, JSON, "--capture", "finish_job(job)", "--", HELD_UP, "semaphore");
    wait_of(viewer, "await_job",
            "{'on':'job_done','woken_by':{'thread':'other','stack':['work_on_jobs','finish_job'],"
            "'captured':{'job':'compact'}}}");
    assert_lacks(process_errors(viewer), "sudo");
}

TEST(all_of_a_pile_of_waiters_learn_who_woke_them_at_once)
{
    test_require_tracepoints();
    struct process *viewer =
        spawn("xrayctl", "explain", "await_gate", "--over", "5ms", JSON, "--", HELD_UP, "pile_up");
    for (int in_a_row = 0; in_a_row < 48;) {
        json_t *call = process_wait_row(viewer, "{'type':'call'}");
        in_a_row = strstr(row_dump(call), "open_gate") ? in_a_row + 1 : 0;
    }
}

TEST(root_in_a_container_is_told_why_there_are_no_wakers)
{
    test_require_root();
    if (run("unshare", "--pid", "--fork", "--mount-proc", "true")->status != 0)
        test_skip("there are no pid namespaces");
    struct process *viewer =
        spawn("unshare", "--pid", "--kill-child", "--mount-proc", "xrayctl", "explain", "handle",
              "--over", "5ms", "--", HELD_UP, "semaphore");
    process_wait_line(viewer, "in futex job_done");
    process_wait_error(viewer, "who ended a wait is not known");
    process_expect_exit(viewer, 0);
}

/* A timer's interrupt comes upon whichever thread is running, which did nothing to end the wait. */
TEST(a_thread_that_an_interrupt_came_upon_is_no_waker)
{
    test_require_tracepoints();
    struct process *viewer = explain_as(AS_ROOT, JSON, "--", HELD_UP, "timer_beside_work");
    for (int i = 0; i < 5; i++)
        ck_assert_ptr_null(json_object_get(wait_of(viewer, "nap", "{'on':'a timer'}"), "woken_by"));
}

/* The control groups are made up, in a mount namespace, so that the machine's stay as they are. */
TEST(a_cpu_quota_is_told_from_other_waiting_for_a_cpu)
{
    test_require_root();
    if (run("unshare", "--mount", "true")->status != 0)
        test_skip("there are no mount namespaces");
    file_write_text("cpu.stat", "nr_periods 1\nthrottled_usec 1000000\n");
    output_of("ln", "-s", ".", "cpu");
    struct process *viewer =
        spawn("unshare", "--mount", "sh", "-c",
              "mount --bind . /sys/fs/cgroup && exec xrayctl explain handle --over 5ms -- $0 quota",
              HELD_UP);
    assert_contains(process_wait_line(viewer, "by the CPU quota of /"), "  compute ");
    process_stop(viewer);
}

static const enum rights ALL_RIGHTS[] = {AS_ROOT, AS_USER, AS_USER_WITHOUT_PERF};

/* The sum of the self times of the sampled nodes from `node` down. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is. */
static int64_t sampled_ns(const json_t *node, bool is_in_strcoll, int64_t *strcoll_ns)
{
    bool is_sampled = json_object_get(node, "sampled");
    ck_assert(!is_sampled || !json_object_get(node, "count"));
    is_in_strcoll |= strstr(row_text(node, "function"), "strcoll") != NULL;
    int64_t sum_ns = is_sampled ? row_int(node, "self_ns") : 0;
    *strcoll_ns += is_in_strcoll ? sum_ns : 0;
    const json_t *children = json_object_get(node, "children");
    for (size_t i = 0; i < json_array_size(children); i++)
        sum_ns += sampled_ns(json_array_get(children, i), is_in_strcoll, strcoll_ns);
    return sum_ns;
}

TEST_EACH(a_sort_is_found_to_spend_its_time_in_strcoll, ALL_RIGHTS)
{
    /* Any rules will do, and these compile at once. It warns of the categories that they lack. */
    file_write_text("rules", "LC_COLLATE\norder_start forward\n<U0061>\nUNDEFINED\norder_end\n"
                             "END LC_COLLATE\n");
    run("localedef", "--force", "--quiet", "-i", "./rules", scratch_path("simple"));
    struct process *viewer = process_start_as(
        ALL_RIGHTS[_i],
        (struct process_options){.argv = ARGS("xrayctl", "explain", "handle", "--over", "5ms", JSON,
                                              "--", HELD_UP, "sort"),
                                 .env = ARGS(test_format("LOCPATH=%s", scratch_path("")), "LC_ALL",
                                             "LC_COLLATE=simple")});
    for (int64_t strcoll_ns = 0, cpu_ns = 1; strcoll_ns < cpu_ns * 2 / 3 + 1;) {
        json_t *call;
        json_t *sort = process_wait_part(viewer, "{'function':'sort_words'}", &call);
        if (!row_matches(call, "{'end':'return'}"))
            continue;
        strcoll_ns = 0;
        cpu_ns = row_int(sort, "cpu_ns");
        ck_assert_int_le(sampled_ns(sort, false, &strcoll_ns), row_int(sort, "self_ns"));
        if (strcoll_ns > 0)
            ck_assert_ptr_nonnull(row_find_part(sort, "{'sampled':true,'library':'libc.so.6'}"));
    }
}

TEST(a_thread_that_is_sampled_by_stopping_has_the_same_results)
{
    struct process *viewer = explain_as(AS_USER_WITHOUT_PERF, JSON, "--", HELD_UP, "transfers");
    json_t *call;
    for (int i = 0; i < 8; i++)
        process_wait_part(viewer, "{'sampled':true,'library':'libc.so.6'}", &call);
    process_expect_exit(viewer, 0);
}

TEST(the_tree_names_a_muted_function_in_which_the_call_blocked)
{
    struct process *viewer =
        explain_as(AS_USER_WITHOUT_PERF, JSON, "--budget", "2%", "--", HELD_UP, "hot_path");
    process_wait_row(viewer, "{'type':'muted'}");
    json_t *call;
    while (row_int(process_wait_part(viewer, "{'function':'evict','sampled':true}", &call),
                   "total_ns") < 30000000)
        continue;
    ck_assert_ptr_nonnull(row_find_part(call, "{'syscall':'clock_nanosleep','on':'a timer'}"));
}

TEST(a_call_that_is_still_running_says_what_it_waits_for)
{
    struct process *viewer = explain_as(AS_USER_WITHOUT_PERF, JSON, "--", HELD_UP, "stuck");
    json_t *call;
    json_t *wait = process_wait_part(viewer, test_format("{'on':'%s'}", truth_of(viewer)), &call);
    assert_row(call, "{'end':'running'}");
    ck_assert_int_gt(row_int(wait, "off_cpu_ns"), row_int(call, "duration_ns") / 2);
}

TEST(stacks_names_the_wait_of_each_thread)
{
    struct process *program = spawn(HELD_UP, "deadlock");
    const char *pid = test_format("%d", program->pid);
    WAIT_UNTIL(strstr(output_of("xrayctl", "stacks", "--pid", pid),
                      "on mutex cache_lock, held by thread ") &&
               rows_count(process_rows(run("xrayctl", "stacks", "--pid", pid, JSON)),
                          "{'waits':[{'syscall':'futex','on':'cache_lock',"
                          "'holder':{'thread':'other','stack':['hold_for_good']}}]}") == 1);
}

TEST(a_filter_tests_the_waits_of_the_whole_tree)
{
    struct process *viewer =
        spawn("xrayctl", "subscribe", "--view", "calls", JSON, "--filter",
              "syscall == \"futex\" && on ~ \"cache_*\"", "--", HELD_UP, "mutex");
    process_wait_row(viewer, "{'function':'handle'}");
    process_stop(viewer);
    json_t *calls = rows_matching(process_rows(viewer), "{'type':'call'}");
    ck_assert_uint_gt(rows_count(calls, "{'function':'look_up'}"), 0);
    ck_assert_uint_eq(rows_count(calls, "{'function':'rebuild_cache'}"), 0);

    ck_assert_str_eq(output_of("xrayctl", "explain", "handle", "--filter", "syscall == \"fsync\"",
                               "--", HELD_UP, "mutex"),
                     "");
    struct process *account =
        run("xrayctl", "account", "--filter", "on == \"x\"", "--", HELD_UP, "mutex");
    ck_assert_int_eq(account->status, 2);
    assert_contains(process_errors(account), "known only to `xrayctl explain`");
}

TEST(a_recording_keeps_the_causes_for_its_owner_alone)
{
    struct process *recorder = spawn("xrayctl", "record", "-o", "saved", "--", HELD_UP, "mutex");
    glob_t found;
    WAIT_UNTIL(glob("saved/*.waits.jsonl", 0, NULL, &found) == 0);
    WAIT_UNTIL(
        run("grep", "-q", "\"holder\":{[^}]*\"stack\".*\"holder\"", found.gl_pathv[0])->status ==
        0);
    process_expect_exit(recorder, 0);
    struct stat file;
    ck_assert(stat(found.gl_pathv[0], &file) == 0 && (file.st_mode & 0777) == 0600);
    wait_of(spawn("xrayctl", "explain", "handle", "--over", "5ms", JSON, "--file", "saved"),
            "look_up", "{'on':'cache_lock','holder':{'stack':['hold','rebuild_cache']}}");

    /* With many threads, a pass may see a long wait only once. */
    output_of("sed", "-i", "-E", "s/\"seen_ns\":[0-9]+/\"seen_ns\":0/g", found.gl_pathv[0]);
    assert_contains(output_of("xrayctl", "explain", "handle", "--over", "5ms", "--file", "saved"),
                    " (estimate: only glimpsed)");

    /* A file that is damaged costs only its causes. */
    file_write_text(found.gl_pathv[0],
                    test_format("%.90s\n{\"pid\":[]}\n", file_read(found.gl_pathv[0], NULL)));
    assert_contains(output_of("xrayctl", "explain", "handle", "--file", "saved"), "look_up");
    globfree(&found);
}

TEST(one_who_may_not_read_a_process_sees_its_times_but_not_its_paths)
{
    test_require_root();
    daemon_start(NULL);
    struct process *program = spawn_as(AS_USER, HELD_UP, "undumpable");
    const char *path = truth_of(program);
    struct process *root = explain_as(AS_ROOT, JSON), *user = explain_as(AS_USER, JSON);
    wait_of(root, "ask", test_format("{'on':'%s'}", path));
    assert_contains(process_wait_error(user, "cannot see what held_up["), "sudo");
    process_wait_row(user, "{'type':'call'}");
    process_stop(user);
    assert_lacks(process_output(user), "journal");
}

TEST(the_daemon_recalls_nothing_without_the_token)
{
    daemon_start(NULL);
    peer_subscribe("{'op':'subscribe','view':'calls','token':7}");
    assert_row(peer_frames(peer_request("{'op':'recall','token':8,'pid':1,'tid':1}")),
               "[{'type':'end'}]");
    assert_row(peer_frames(peer_request("{'op':'recall','token':7,'pid':1,'tid':1}")),
               "[{'type':'recalled','captured':null},{'type':'end'}]");
}
