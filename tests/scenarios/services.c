/* --children, --unit and --cgroup: a view of all the processes of one service, and of no other. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/mock.h"
#include "support/scenario.h"
#include "xrayctl/source/process/objects.h"

TESTS_MOSTLY_WAIT;

#define CALLS "subscribe", "--view=calls", "--functions=work", "--format=json"

enum { LINKED, ATTACHED, ATTACHED_WITH_NO_DAEMON, WITH_NO_SLEDS, WAY_COUNT };

static const char *server_path(int way)
{
    return program_build("family.c", .without_producer = way != LINKED,
                         .without_xray = way == WITH_NO_SLEDS);
}

static struct process *server_start(int way)
{
    struct process *server = spawn(server_path(way));
    process_wait_line(server, "ready");
    return server;
}

struct workers {
    long child, grandchild;
};

static long pid_after(struct process *server, const char *word)
{
    return strtol(process_wait_line(server, word) + strlen(word), NULL, 10);
}

static struct workers workers_fork(struct process *server)
{
    process_write_text(server, "\n");
    long child = pid_after(server, "worker");
    return (struct workers){child, pid_after(server, "grandchild")};
}

static size_t calls_of(const struct process *viewer, long pid)
{
    return rows_count(process_rows(viewer), test_format("{'type':'call','pid':%ld}", pid));
}

static void workers_await(const struct process *viewer, struct workers workers)
{
    WAIT_UNTIL(calls_of(viewer, workers.child) > 0 && calls_of(viewer, workers.grandchild) > 0);
}

static const char *id_text(long id)
{
    return test_format("%ld", id);
}

TEST_WITH(children_are_those_present_and_future_and_the_view_ends_with_them, WAY_COUNT,
          TEST_TIMEOUT_S)
{
    if (_i != ATTACHED_WITH_NO_DAEMON)
        daemon_start(NULL);
    struct process *server = server_start(_i), *copy = server_start(_i);
    struct workers present = workers_fork(server), others = workers_fork(copy);
    struct process *viewer = spawn("xrayctl", CALLS, "--pid", id_text(server->pid), "--children");
    workers_await(viewer, present);
    workers_await(viewer, workers_fork(server));

    const char *maps = file_read(test_format("/proc/%ld/maps", others.child), NULL);
    ck_assert(_i == LINKED || !strstr(maps, "/memfd:"));
    const char *untouched = test_format("{'pid':%d,'patched':0,'ppid':%d}", copy->pid, getpid());
    WAIT_UNTIL(_i != LINKED ||
               rows_count(process_rows(run("xrayctl", "ps", "--format=json")), untouched) == 1);
    process_expect_exit(server, 0);
    process_expect_exit(viewer, 0);
    ck_assert_uint_eq(calls_of(viewer, others.child), 0);
}

TEST_WITH(a_child_belongs_even_if_the_process_between_has_ended_at_once, WAY_COUNT, TEST_TIMEOUT_S)
{
    if (_i != ATTACHED_WITH_NO_DAEMON)
        daemon_start(NULL);
    struct process *server = server_start(_i);
    struct process *viewer = spawn("xrayctl", CALLS, "--pid", id_text(server->pid), "--children");
    workers_await(viewer, workers_fork(server));
    process_write_text(server, "orphan\n");
    long orphan = pid_after(server, "orphan");
    WAIT_UNTIL(calls_of(viewer, orphan) > 0);
    process_expect_exit(server, 0);
}

TEST(a_child_belongs_even_if_its_parent_has_ended_before_the_daemon_hears_of_it)
{
    daemon_start(NULL);
    struct process *server = server_start(LINKED);
    struct peer *viewer =
        peer_subscribe(test_format("{'op':'subscribe','pid':%d,'children':true}", server->pid));
    peer_wait_frame(viewer, "{'type':'process','state':'started'}");
    process_expect_exit(server, 0);
    peer_wait_frame(viewer, "{'type':'process','state':'exited'}");

    struct peer *child = mock_connect("child");
    uint32_t pids[4] = {(uint32_t)getpid(), (uint32_t)server->pid};
    mock_send(child, MOCK_NAMESPACES, pids, sizeof pids);
    mock_finish(mock_ready(child));
    peer_send(viewer, "{'op':'finish'}");
    rows_only(peer_frames(viewer), "{'type':'process','name':'child','state':'started'}");
}

TEST(a_view_goes_on_while_an_orphan_outlives_the_process_that_was_named)
{
    struct process *server = server_start(WITH_NO_SLEDS);
    struct process *viewer = spawn("xrayctl", CALLS, "--pid", id_text(server->pid), "--children");
    process_wait_row(viewer, "{'type':'subscribed'}");
    process_write_text(server, "daemon\n");
    process_expect_exit(server, 0);
    ck_assert_uint_eq(rows_count(process_rows(process_expect_exit(viewer, 0)), "{'type':'call'}"),
                      1);
}

/* Each costs so much to patch that only a few get their turn at once. */
TEST(many_large_processes_all_get_their_turn_to_be_patched_and_unpatched)
{
    daemon_start(NULL);
    struct peer *mocks[12];
    for (size_t i = 0; i < COUNT_OF(mocks); i++) {
        mocks[i] = mock_connect("large");
        mock_pass_map(mocks[i], 20000);
        mock_ready(mocks[i]);
    }
    struct peer *viewer = peer_request("{'op':'subscribe'}");
    for (size_t i = 0; i < COUNT_OF(mocks); i++)
        mock_answer(mocks[i], mock_wait_patch(mocks[i]));
    peer_wait_frame(viewer, "{'type':'subscribed','processes':12}");
    peer_close(viewer);
    for (size_t i = 0; i < COUNT_OF(mocks); i++)
        mock_answer(mocks[i], mock_wait_patch(mocks[i]));
    ck_assert_uint_eq(json_array_size(process_rows(run("xrayctl", "ps", "--format=json"))), 12);
}

static uint64_t layout_of(long pid, bool with_producer)
{
    struct target target;
    ck_assert(target_open(&target, (pid_t)pid));
    uint64_t layout = objects_layout(&target, with_producer);
    target_close(&target);
    return layout;
}

/* Plans and debug information are kept by layout, and reading them takes long. */
TEST(workers_that_were_each_attached_to_have_one_layout)
{
    struct process *server = server_start(WITH_NO_SLEDS);
    struct workers workers = workers_fork(server);
    uint64_t before = layout_of(workers.child, false);
    workers_await(spawn("xrayctl", CALLS, "--pid", id_text(server->pid), "--children"), workers);
    ck_assert_uint_eq(layout_of(workers.child, false), before);
    ck_assert_uint_eq(layout_of(workers.grandchild, true), layout_of(workers.child, true));
    ck_assert_uint_ne(layout_of(getpid(), false), before);
}

TEST(a_view_of_a_parent_alone_points_to_its_busy_children)
{
    daemon_start(NULL);
    struct process *server = server_start(LINKED);
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct process *viewer = spawn("xrayctl", "account", "--pid", id_text(server->pid));
    WAIT_UNTIL(rows_count(process_rows(run("xrayctl", "ps", "--format=json")), "{'patched':0}") ==
               0);
    workers_fork(server);
    process_wait_error(viewer, "Add --children");
    ck_assert_int_eq(process_stop(viewer), 0);
    assert_lacks(process_errors(viewer), "idle or stuck");
    assert_lacks(strstr(process_errors(viewer), "--children") + 1, "--children");
}

TEST(what_each_worker_would_say_is_said_once)
{
    daemon_start(NULL);
    struct process *server = spawn(program_build("family.c", .flags = ARGS("-s")));
    process_wait_line(server, "ready");
    struct process *viewer =
        spawn("xrayctl", "subscribe", "--view=calls", "--children", "--pid", id_text(server->pid));
    process_wait_error(viewer, "stripped");
    struct workers workers = workers_fork(server);
    process_wait_line(viewer, id_text(workers.grandchild));
    ck_assert_int_eq(process_stop(viewer), 0);
    assert_lacks(strstr(process_errors(viewer), "it is stripped") + 1, "it is stripped");
}

TEST(a_view_that_could_attach_to_nothing_fails)
{
    struct process *server = server_start(ATTACHED);
    process_signal(server, SIGSTOP);
    struct process *viewer =
        run("xrayctl", "account", "--duration=10ms", "--children", "--pid", id_text(server->pid));
    assert_contains(process_errors(process_expect_exit(viewer, 1)),
                    "so it is left out: it is stopped");
}

TEST(a_filter_and_ps_know_each_parent)
{
    daemon_start(NULL);
    struct process *server = server_start(LINKED);
    struct process *viewer =
        spawn("xrayctl", CALLS, "--filter", test_format("ppid == %d", server->pid));
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct workers workers = workers_fork(server);
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps"),
                      test_format("%7ld  %7ld", workers.grandchild, workers.child)));
    WAIT_UNTIL(calls_of(viewer, workers.child) > 3);
    ck_assert_uint_eq(calls_of(viewer, workers.grandchild), 0);
}

static void group_remove(void *path)
{
    WAIT_UNTIL(rmdir(path) == 0);
}

/* Makes a control group of the test's own, as systemd would for a unit. Gives its folder. */
static const char *group_make(const char *unit)
{
    const char *root = access("/sys/fs/cgroup/cgroup.procs", F_OK) == 0 ? "/sys/fs/cgroup"
                                                                        : "/sys/fs/cgroup/unified";
    char *path = test_format("%s/%s", root, unit);
    if (mkdir(path, 0755) != 0)
        test_skip("cannot make the control group %s", path);
    test_defer(group_remove, path);
    return path;
}

static struct process *server_start_in(const char *group, int way)
{
    struct process *server =
        spawn("sh", "-c", "echo $$ >$0/cgroup.procs && exec $1", group, server_path(way));
    process_wait_line(server, "ready");
    return server;
}

TEST_WITH(a_unit_is_followed_through_its_restarts, WAY_COUNT, TEST_TIMEOUT_S)
{
    const char *name = test_format("xrayd-test-%d", getpid());
    const char *group = group_make(test_format("%s.service", name));
    if (_i != ATTACHED_WITH_NO_DAEMON)
        daemon_start(NULL);
    struct workers others = workers_fork(server_start(_i));
    struct process *viewer = _i == ATTACHED
                                 ? spawn("xrayctl", CALLS, "--cgroup", test_format("%s/", group))
                                 : spawn("xrayctl", CALLS, "--unit", name);
    process_wait_error(viewer, "Waiting for one");
    for (int round = 0; round < 2; round++) {
        struct process *server = server_start_in(group, _i);
        workers_await(viewer, workers_fork(server));
        process_expect_exit(server, 0);
    }
    ck_assert_int_eq(process_stop(viewer), 0);
    ck_assert_uint_eq(calls_of(viewer, others.child), 0);
    ck_assert_uint_gt(
        rows_count(process_rows(viewer), test_format("{'cgroup':'/%s.service'}", name)), 0);
}

TEST(a_process_that_is_moved_into_a_control_group_joins_its_views)
{
    const char *name = test_format("xrayd-test-%d@main.service", getpid());
    const char *group = group_make(name);
    daemon_start(NULL);
    struct process *server = server_start(LINKED);
    struct workers workers = workers_fork(server);
    struct process *viewer = spawn("xrayctl", CALLS, "--cgroup", name);
    process_wait_row(viewer, "{'type':'subscribed'}");
    output_of("sh", "-c", "echo $1 >$0/cgroup.procs", group, id_text(workers.child));
    WAIT_UNTIL(calls_of(viewer, workers.child) > 0);
    ck_assert_uint_eq(calls_of(viewer, workers.grandchild), 0);

    json_t *listed = process_rows(run("xrayctl", "functions", "--functions=work", "--format=json",
                                      "--filter", "cgroup ~ \"/xrayd-test-*\""));
    assert_row(rows_only(listed, "{'type':'function'}"), test_format("{'pid':%ld}", workers.child));
    assert_contains(process_errors(run("xrayctl", "account", "--duration=10ms", "--unit",
                                       test_format("xrayd-test-%d", getpid()))),
                    test_format("did you mean --unit %s?", name));
    process_expect_exit(server, 0);
}

static const struct {
    const char *words[4], *complaint;
} MISTAKES[] = {
    {{"--children"}, "--children goes with --pid"},
    {{"--unit", "a", "--pid", "1"}, "in one way"},
    {{"--unit", "a/b"}, "the name of a systemd unit"},
    {{"--cgroup", "/"}, "below the root"},
    {{"--unit", "a", "--", "true"}, "processes that run here"},
};

TEST_EACH(a_mistaken_choice_is_refused, MISTAKES)
{
    const char *const *words = MISTAKES[_i].words;
    struct process *viewer = spawn("xrayctl", "account", words[0], words[1], words[2], words[3]);
    assert_contains(process_errors(process_expect_exit(viewer, 2)), MISTAKES[_i].complaint);
}
