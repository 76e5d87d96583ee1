/* `xrayctl record`, and reading back what it wrote. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "support/scenario.h"
#include "support/trace_model.h"

static const struct model_format newest = {5, false, MODEL_LITTLE};

static const char *only_match(const char *pattern)
{
    glob_t found;
    ck_assert_msg(glob(pattern, 0, NULL, &found) == 0, "no file matches %s", pattern);
    ck_assert_uint_eq(found.gl_pathc, 1);
    const char *path = test_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static json_t *read_back(const char *trace, int status)
{
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json", "--file", trace);
    assert_lacks(process_errors(process_expect_exit(viewer, status)), "does not fit");
    return process_rows(viewer);
}

static size_t llvm_record_count(const char *trace)
{
    const char *map = test_format("--instr_map=%.*s.map.yaml", (int)(strlen(trace) - 5), trace);
    const char *yaml =
        output_of("llvm-xray-19", "convert", "-f", "yaml", "--symbolize", map, trace);
    size_t count = 0;
    for (; (yaml = strstr(yaml + 1, "\n  - { type: ")); count++)
        ;
    return count;
}

static void assert_same_rows(const json_t *actual, const json_t *expected, const char *pattern)
{
    actual = rows_matching(actual, pattern);
    expected = rows_matching(expected, pattern);
    ck_assert_uint_gt(json_array_size(expected), 0);
    ck_assert_uint_eq(json_array_size(actual), json_array_size(expected));
    for (size_t i = 0; i < json_array_size(expected); i++)
        if (!json_equal(json_array_get(actual, i), json_array_get(expected, i)))
            test_fail("%s\ncame back as\n%s", row_dump(json_array_get(expected, i)),
                      row_dump(json_array_get(actual, i)));
}

/* Returns a viewer, once both it and a recorder into "out" have subscribed. */
static struct process *start_viewer_and_recorder(struct process **recorder)
{
    daemon_start(NULL);
    /* So that programs are traced from their first call, however busy the machine is. */
    setenv("XRAYD_WAIT", "1", 1);
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    *recorder = spawn("xrayctl", "record", "-o", "out");
    process_wait_error(*recorder, "no process");
    return viewer;
}

TEST(a_recording_gives_the_same_rows_without_the_binary)
{
    struct process *recorder = NULL;
    struct process *viewer = start_viewer_and_recorder(&recorder);
    output_of("cp", program_build("recorded.c"), "odd name%");
    output_of("./odd name%");
    output_of("rm", "odd name%");
    process_wait_row(viewer, "{'type':'process','state':'exited'}");
    process_wait_line(recorder, "out/odd_name_.");
    ck_assert_int_eq(process_stop(recorder), 0);

    const char *trace = only_match("out/*.xray");
    json_t *live = process_rows(viewer);
    json_t *rows = read_back(trace, 0);
    json_t *event = json_array_get(rows_matching(live, "{'kind':'typed-event'}"), 0);
    assert_same_rows(rows, live,
                     test_format("{'type':'record','tid':%d}", (int)row_int(event, "tid")));
    assert_same_rows(rows, live,
                     test_format("{'type':'record','tid':%d}", (int)row_int(event, "pid")));
    ck_assert_uint_eq(rows_count(rows, "{'type':'process','name':'odd name%'}"), 2);
    output_of("xrayctl", "subscribe", "--file", trace, "--format", "msgpack", "-o", "frames");
    output_of("grep", "-q", "the worker", "frames");
    assert_contains(row_dump(rows), "\"order placed\"");

    /* It has no place for the empty event. */
    ck_assert_uint_eq(llvm_record_count(trace), rows_count(live, "{'type':'record'}") - 1);
}

TEST(a_recording_keeps_unwound_calls_and_a_death)
{
    struct process *recorder =
        spawn("xrayctl", "record", "-o", "deep/er", "--", program_build("recorded.c"), "die");
    process_expect_exit(recorder, 128 + SIGKILL);
    json_t *rows = process_rows(run("xrayctl", "subscribe", "--view", "calls", "--format", "json",
                                    "--file", only_match("deep/er/*.xray")));
    ck_assert_uint_eq(rows_count(rows, "{'function':'leap','end':'unwound'}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'function':'main','end':'open'}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'type':'process','state':'died'}"), 1);
}

TEST(a_recording_of_a_damaged_trace_keeps_its_gap)
{
    struct model model = model_generate((struct model_options){newest, 1, 1, 40, 50, true, false});
    model.bytes[model.buffers[7].offset + 80] = 0xff;
    model_write(&model, "t.xray");
    process_expect_exit(spawn("xrayctl", "record", "-o", "out", "--file", "t.xray"), 3);
    process_expect_exit(spawn("xrayctl", "record", "-o", "out", "--file", "t.xray"), 3);

    json_t *rows = read_back(only_match("out/*-2.xray"), 3);
    assert_same_rows(rows, read_back("t.xray", 3), test_format("{'tid':%d}", MODEL_FIRST_TID));
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap'}"), 1);
}

TEST(exceptions_are_still_inferred_in_a_copy_of_a_stock_trace)
{
    const char *original = source_path("tests/traces/fdr-exceptions.clang19.xray");
    output_of("xrayctl", "record", "-o", "copy", "--file", original);
    output_of("xrayctl", "record", "-o", "again", "--file", only_match("copy/*.xray"));
    ck_assert_str_eq(output_of("xrayctl", "account", "--file", only_match("again/*.xray")),
                     output_of("xrayctl", "account", "--file", original));
}

TEST(a_shared_library_gets_a_map_of_its_own)
{
    const char *original = source_path("tests/traces/fdr-dso.clang22.xray");
    output_of("xrayctl", "record", "-o", "out", "--file", original);
    assert_contains(file_read(only_match("out/*.object1.map.yaml"), NULL), "lib_entry");
    assert_same_rows(read_back(only_match("out/*.xray"), 0), read_back(original, 0),
                     "{'type':'record'}");
}

static rlim_t disk_bytes;

static void limit_file_size(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){disk_bytes, disk_bytes});
}

static const rlim_t disk_sizes[] = {20000, 20003, 20011, 20016, 20029};

TEST_EACH(a_full_disk_is_an_error_and_leaves_a_readable_trace, disk_sizes)
{
    struct model model = model_generate((struct model_options){newest, 2, 1, 4, 1000, false, true});
    model_write(&model, "t.xray");
    disk_bytes = disk_sizes[_i];
    struct process *recorder = process_start(
        (struct process_options){.argv = ARGS("xrayctl", "record", "-o", "out", "--file", "t.xray"),
                                 .before_exec = limit_file_size});
    assert_contains(process_errors(process_expect_exit(recorder, 1)), "File too large");

    const char *trace = only_match("out/*.xray");
    json_t *rows = read_back(trace, 0);
    size_t count = rows_count(rows, "{'type':'record'}");
    ck_assert_uint_gt(count, 500);
    model_assert_rows(rows, model.records, count);
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap','detail':'the recording ran out of room'}"),
                      1);
    ck_assert_uint_eq(llvm_record_count(trace), count);
}

static bool holds_an_event(const char *trace)
{
    return run("grep", "-qs", "waiting", trace)->status == 0;
}

TEST(a_recording_that_is_killed_can_be_read)
{
    struct process *recorder = NULL;
    struct process *viewer = start_viewer_and_recorder(&recorder);
    struct process *program = spawn(program_build("recorded.c"), "wait");
    const char *trace = test_format("out/recorded.%d.xray", program->pid);
    process_wait_row(viewer, "{'data':'waiting'}");
    WAIT_UNTIL(holds_an_event(trace));
    process_signal(recorder, SIGKILL);
    process_wait(recorder);

    assert_same_rows(read_back(trace, 0), process_rows(viewer),
                     test_format("{'type':'record','tid':%d}", program->pid));
    ck_assert_uint_gt(llvm_record_count(trace), 0);
}

TEST(record_needs_a_directory_that_it_can_write)
{
    assert_contains(process_errors(process_expect_exit(spawn("xrayctl", "record"), 2)), "-o DIR");
    file_write_text("file", "");
    struct process *recorder = spawn("xrayctl", "record", "-o", "file", "--", "true");
    assert_contains(process_errors(process_expect_exit(recorder, 1)), "Not a directory");
}
