/* The library stays out of the way of a program that handles its own code, threads and namespaces.
 */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

#define PROGRAM "producer/intrusive.c"

static const char *code_of(struct process *program)
{
    process_write_text(program, "\n");
    return process_wait_line(program, "code ");
}

static const struct {
    const char *mode;
    bool gcc;
    const char *writable;
} CHECKERS[] = {{"checks_its_code", true, "with 0 writable"},
                {"checks_its_code", false, "with 0 writable"},
                {"checks_its_writable_code", true, "with 1 writable"}};

TEST_EACH(code_and_its_protection_differ_only_while_someone_looks, CHECKERS)
{
    const char *path = program_build(PROGRAM, .gcc = CHECKERS[_i].gcc);
    const char *preload = test_format("LD_PRELOAD=%s", build_path("lib/xrayd/libxrayd-preload.so"));
    daemon_start(NULL);
    struct process *program = process_start(
        (struct process_options){.argv = ARGS(path, CHECKERS[_i].mode), .env = ARGS(preload)});
    process_wait_line(program, "ready");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    const char *untouched = code_of(program);
    assert_contains(untouched, CHECKERS[_i].writable);
    for (int view = 0; view < 2; view++) {
        struct process *viewer = watch_start(ARGS("--functions", "tick"));
        const char *traced = code_of(program);
        ck_assert_str_ne(traced, untouched);
        assert_contains(traced, CHECKERS[_i].writable);
        process_wait_row(viewer, "{'function':'tick'}");
        process_stop(viewer);
        WAIT_UNTIL(strcmp(code_of(program), untouched) == 0);
    }
}

/* A page that was never written is still the file's. */
TEST(no_page_of_code_is_written_while_nobody_looks)
{
    daemon_start(NULL);
    struct process *program = watch_spawn(program_build(PROGRAM), "checks_its_code");
    process_wait_line(program, "ready");
    const char *script = "awk '/^[0-9a-f]*-/ { code = $2 ~ /x/ } code && /^Anonymous/ { n += $2 } "
                         "END { print n }' /proc/$0/smaps";
    ck_assert_str_eq(output_of("sh", "-c", script, test_format("%d", program->pid)), "0\n");
}

TEST(a_program_may_patch_itself_while_views_come_and_go)
{
    daemon_start(NULL);
    struct process *program = spawn(program_build(PROGRAM, .gcc = true), "patches_itself");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    for (int view = 0; view < 30; view++) {
        struct peer *peer = peer_subscribe("{'op':'subscribe'}");
        peer_wait_frame(peer, "{'type':'records'}");
        peer_close(peer);
        WAIT_UNTIL(daemon_counter("subscribers") <= 1);
    }
    process_expect_exit(program, 0);
}

static const char *const LINKS[][3] = {
    {"-fuse-ld=bfd"}, {"-fuse-ld=gold"}, {"-fuse-ld=lld", "-no-pie"}};

TEST_EACH(a_program_may_move_its_code_while_it_is_traced, LINKS)
{
    output_of("cp",
              program_build("producer/mover.c", .without_xray = true, .without_producer = true,
                            .flags = ARGS("-shared", "-fPIC")),
              ".");
    struct process *account = spawn("xrayctl", "account", "--format", "json", "--",
                                    program_build(PROGRAM, .flags = LINKS[_i]), "moves_its_code");
    rows_only(process_rows(process_expect_exit(account, 0)), "{'function':'tick','count':2}");
}

static void assert_only_the_parent_counts(const json_t *rows)
{
    ck_assert_str_eq(rows_column(rows, "{'function':'tick'}", "count"), "20000");
    ck_assert_uint_eq(rows_count(rows, "{'function':'child_tick'}"), 0);
}

static const char *const HELPERS[] = {"has_helper", "has_helper_on_its_stack", "waits_for_helper"};

TEST_EACH(the_calls_of_a_helper_that_shares_the_memory_are_not_the_parents, HELPERS)
{
    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", program_build(PROGRAM), HELPERS[_i]);
    json_t *rows = process_rows(process_expect_exit(account, 0));
    assert_only_the_parent_counts(rows);
    if (strstr(HELPERS[_i], "has_"))
        assert_contains(process_errors(account), "is not traced: it shares its parent's memory");
}

TEST(a_helper_from_before_the_view_does_no_harm_and_is_not_counted)
{
    daemon_start(NULL);
    struct process *program = watch_spawn(program_build(PROGRAM), "has_old_helper");
    process_wait_line(program, "ready");
    struct process *viewer = watch_start(ARGS("--view", "calls", "--functions", "*tick"));
    json_t *rows = watch_to_end(viewer, process_expect_exit(program, 0)->pid);
    ck_assert_uint_gt(rows_count(rows, "{'function':'tick'}"), 19990);
    ck_assert_uint_eq(rows_count(rows, "{'function':'child_tick'}"), 0);
}

static void namespaces_require(void)
{
    if (run("unshare", "--user", "true")->status != 0)
        test_skip("it needs user namespaces");
}

static const char *const SANDBOXES[] = {"unshares", "unshares_by_number", "unshares_in_child",
                                        "joins_namespace"};

TEST_EACH(a_program_enters_a_user_namespace_and_is_traced_on_both_sides, SANDBOXES)
{
    namespaces_require();
    const char *path = program_build(PROGRAM);
    process_expect_exit(spawn(path, SANDBOXES[_i]), 0);

    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", path, SANDBOXES[_i]);
    json_t *rows = process_rows(process_expect_exit(account, 0));
    rows_only(rows, "{'function':'tick','count':1}");
    rows_only(rows, "{'function':'child_tick','count':1}");
    assert_contains(process_errors(account), "it is entering a namespace");
}

TEST(where_no_thread_can_start_again_the_program_goes_on_without)
{
    namespaces_require();
    process_expect_exit(spawn(program_build(PROGRAM, .flags = ARGS("-static")), "unshares_pids"),
                        0);
    struct process *account =
        spawn("xrayctl", "account", "--", program_build(PROGRAM), "unshares_pids");
    assert_contains(process_errors(process_expect_exit(account, 0)), "It is not traced");
}

static const char *const BROADCASTS[] = {"broadcasts", "broadcasts_sigsys"};

TEST_EACH(the_sender_ends_when_the_program_waits_for_it_to_answer_a_signal, BROADCASTS)
{
    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process *program = watch_spawn(program_build(PROGRAM), BROADCASTS[_i]);
    process_write_text(program, "\n");
    process_wait_line(program, "alone");
    assert_contains(row_text(peer_wait_frame(peer, "{'type':'warning'}"), "message"),
                    "it is no longer traced");
    process_expect_exit(program, 0);
}
