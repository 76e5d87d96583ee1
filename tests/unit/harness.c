/* A harness that let faults pass would make every other test worthless. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/scenario.h"

/* The "staged" tests misbehave only when this program runs itself, to watch the runner. */
static struct process *run_staged(const char *name)
{
    return process_finish(process_start((struct process_options){
        .argv = ARGS(build_path("tests/unit-harness"), "staged"),
        .env = ARGS(test_format("STAGED_SCRIPT=%s", name), "XRAYD_TEST_KEEP")}));
}

TEST(staged_script)
{
    const char *script = getenv("STAGED_SCRIPT");
    struct process *shell = run("sh", "-c", script ? script : "exit 7");
    if (shell->status == 77)
        test_skip("on request");
    ck_assert_int_eq(shell->status, script ? 0 : 7);
}

TEST(a_failure_shows_what_the_processes_wrote)
{
    struct process *runner = run_staged("echo the cause >&2; exit 1");
    ck_assert_int_eq(runner->status, 1);
    assert_contains(process_output(runner), "1-sh.stderr\nthe cause\n");
}

TEST(a_crash_fails_the_test)
{
    assert_contains(process_output(run_staged("kill -SEGV $$")), "sh crashed");
}

TEST(a_sanitizer_report_fails_the_test)
{
    struct process *runner = run_staged("echo 'a.c:1:1: runtime error: overflow' >&2");
    ck_assert_int_eq(runner->status, 1);
    assert_contains(process_output(runner), "a sanitizer found a fault");
}

TEST(a_skip_is_reported)
{
    struct process *runner = run_staged("exit 77");
    ck_assert_int_eq(runner->status, 0);
    assert_contains(process_output(runner), "SKIP staged_script: on request");
}

TEST(nothing_outlives_a_test)
{
    const char *note = scratch_path("pid");
    run_staged(test_format("setsid sleep 100 & echo $! $PWD >%s", note));
    char *folder;
    pid_t pid = (pid_t)strtol(file_read(note, NULL), &folder, 10);
    folder[strcspn(folder, "\n")] = '\0';
    ck_assert(kill(pid, 0) != 0 && errno == ESRCH);
    ck_assert(access(folder + 1, F_OK) != 0);
}

TEST(rows_are_awaited_in_order)
{
    struct process *cat = spawn("cat");
    process_write_text(cat, "{\"n\":1}\n{\"n\":2,\"s\":[\"a\\\"b\"]}\n{\"n\":3}\n");
    ck_assert_int_eq(row_int(process_wait_row(cat, "{'s':['a\"b']}"), "n"), 2);
    assert_row(process_next_row(cat), "{'n':3}");
    process_expect_exit(cat, 0);
    ck_assert_ptr_null(process_next_row(cat));
    ck_assert_uint_eq(rows_count(process_rows(cat), "{}"), 3);
    ck_assert_uint_eq(rows_count(process_rows(cat), "{'s':[]}"), 0);
}

TEST(a_process_runs_as_another_user)
{
    struct process *id = process_start(
        (struct process_options){.argv = ARGS("id", "-G"), .uid = 4242, .extra_group = 4343});
    ck_assert_str_eq(process_wait_line(id, ""), "4242 4343");
}

TEST_EACH(programs_are_instrumented, CLANG_VERSIONS)
{
    const char *program =
        program_build("hello.c", .clang = CLANG_VERSIONS[_i], .without_producer = true);
    ck_assert_str_eq(output_of(program), "hello\n");
    assert_contains(output_of("readelf", "-SW", program), "xray_instr_map");
}
