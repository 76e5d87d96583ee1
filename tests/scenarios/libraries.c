/* Hundreds of instrumented shared libraries, under an executable that has no sleds. */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

#define EXITS "{'kind':'function-exit'}"

enum { LIBRARIES = 300 };

/* Writes 000.so and so on, by turns from clang 14 and gcc. Gives their paths, for LD_PRELOAD. */
static const char *libraries_write(void)
{
    const char *paths = "";
    for (int number = 0; number < LIBRARIES; number++) {
        size_t size;
        char *bytes =
            file_read(program_build("producer/numbered.c", .clang = 14, .gcc = number % 2,
                                    .without_producer = true, .flags = ARGS("-shared", "-fPIC")),
                      &size);
        for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), "_NNN_", 5));)
            memcpy(at + 1, test_format("%03d", number), 3);
        file_write(test_format("%03d.so", number), bytes, size);
        paths = test_format("%s ./%03d.so", paths, number);
    }
    return paths;
}

static const char *collector_program(bool is_linked)
{
    return program_build("producer/collector.c", .without_xray = true,
                         .without_producer = !is_linked);
}

static const char *count_text(void)
{
    return test_format("%d", LIBRARIES);
}

static void assert_each_was_called_once(const json_t *rows)
{
    const char *expected = "";
    for (int number = 0; number < LIBRARIES; number++)
        expected =
            test_format("%s library_%03d_helper library_%03d_work", expected, number, number);
    ck_assert_msg(strcmp(rows_column(rows, EXITS, "function"), expected + 1) == 0, "got %.2000s",
                  rows_column(rows, EXITS, "function"));
}

static const struct way {
    bool is_linked;
    bool is_at_start;
} WAYS[] = {{false, false}, {false, true}, {true, false}, {true, true}};

TEST_EACH(every_library_is_traced_under_its_own_names, WAYS)
{
    const char *paths = libraries_write();
    const char *preload = test_format(
        "LD_PRELOAD=%s %s", WAYS[_i].is_linked ? "" : build_path("lib/xrayd/libxrayd-preload.so"),
        WAYS[_i].is_at_start ? paths : "");
    assert_each_was_called_once(watch_command(
        NULL, ARGS("env", preload, collector_program(WAYS[_i].is_linked), count_text())));
}

TEST(functions_are_chosen_in_early_and_late_libraries_alike)
{
    libraries_write();
    json_t *rows = watch_command(
        ARGS("--functions", "library_?15_*", "--functions", "*_014_work", "--skip", "*_115_helper"),
        ARGS(collector_program(true), count_text()));
    ck_assert_str_eq(rows_column(rows, EXITS, "function"),
                     "library_014_work library_015_helper library_015_work library_115_work "
                     "library_215_helper library_215_work");
}

static struct process *collector_start(void)
{
    libraries_write();
    struct process *program =
        process_start((struct process_options){.argv = ARGS(collector_program(true), count_text()),
                                               .env = ARGS("COLLECTOR_WAITS=1", WATCH_WAIT)});
    process_wait_line(program, "called");
    return program;
}

TEST(a_daemon_that_starts_later_lists_and_traces_them_all)
{
    struct process *program = collector_start();
    daemon_start(NULL);
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps"), "collector"));
    struct process *viewer = watch_start(ARGS("--skip", "*_299_work"));
    json_t *listed =
        process_rows(process_expect_exit(spawn("xrayctl", "functions", "--format", "json"), 0));
    ck_assert_uint_eq(rows_count(listed, "{'type':'function'}"), 2 * LIBRARIES);
    ck_assert_uint_eq(rows_count(listed, "{'patched':true}"), 2 * LIBRARIES - 1);
    json_t *last = rows_only(listed, "{'function':'library_299_helper'}");
    assert_contains(row_text(last, "file"), "numbered.c");

    process_write_text(program, "\n");
    json_t *rows = watch_to_end(viewer, process_expect_exit(program, 0)->pid);
    ck_assert_uint_eq(rows_count(rows, EXITS), 2 * LIBRARIES - 1);
    ck_assert_int_eq(
        row_int(rows_only(rows, "{'kind':'function-exit','function':'library_299_helper'}"),
                "func_id"),
        row_int(last, "func_id"));
}

TEST(a_recording_keeps_every_name_and_llvm_xray_reads_it)
{
    libraries_write();
    output_of("xrayctl", "record", "-o", "out", "--", collector_program(true), count_text());
    const char *trace = output_of("sh", "-c", "printf %s out/*.xray");
    assert_each_was_called_once(process_rows(process_expect_exit(
        spawn("xrayctl", "subscribe", "--format", "json", "--file", trace), 0)));
    ck_assert_str_eq(
        output_of("sh", "-c", "llvm-xray-19 account -f csv \"$0\" | grep -c '^[0-9]*,1,'", trace),
        test_format("%d\n", 2 * LIBRARIES));
}

TEST(a_snapshot_keeps_every_name)
{
    libraries_write();
    output_of("xrayctl", "snapshot", "--last", "10min", "-o", "out", "--", collector_program(true),
              count_text());
    const char *trace = output_of("sh", "-c", "printf %s out/*.xray");
    assert_each_was_called_once(process_rows(process_expect_exit(
        spawn("xrayctl", "subscribe", "--format", "json", "--file", trace), 0)));
}

TEST(a_value_is_captured_in_a_late_library)
{
    libraries_write();
    json_t *rows = watch_command(ARGS("--view", "calls", "--capture", "library_2?7_work(amount)"),
                                 ARGS(collector_program(true), count_text()));
    ck_assert_uint_eq(rows_count(rows, "{'captured':{}}"), 10);
    for (int number = 207; number < LIBRARIES; number += 10)
        assert_row(rows_only(rows, test_format("{'function':'library_%d_work'}", number)),
                   test_format("{'captured':{'amount':%d}}", number));
}
