/* Several traces as one source, the ending of -o, pprof, and progress. */
#include <fcntl.h>
#include <pty.h>
#include <string.h>
#include <unistd.h>

#include "support/scenario.h"

/* main calls handle `count` times, and handle calls lookup. */
static void record_orders(const char *folder, const char *count)
{
    output_of("xrayctl", "record", "-o", folder, "--", program_build("orders.c"), count);
}

static struct process *shell(const char *command)
{
    return run("bash", "-c", command);
}

static int64_t calls_of_handle(const char *source, int status)
{
    struct process *viewer = shell(test_format("xrayctl account --format json %s", source));
    json_t *rows = process_rows(process_expect_exit(viewer, status));
    return row_int(rows_only(rows, "{'type':'function','function':'handle'}"), "count");
}

TEST(a_folder_or_several_traces_are_one_source)
{
    record_orders("a", "3");
    record_orders("a", "4");
    record_orders("b", "10");
    ck_assert_int_eq(calls_of_handle("--file a", 0), 7);
    ck_assert_int_eq(calls_of_handle("--file a/ --file b", 0), 17);
    ck_assert_int_eq(calls_of_handle("--file */*.xray", 0), 17);
    ck_assert_int_eq(calls_of_handle("--file a a/*.xray", 0), 7);
    assert_contains(
        process_output(process_expect_exit(shell("xrayctl explain --file a b handle"), 0)),
        "lookup");

    file_write_text("handle", "a file that is named as the function is");
    assert_contains(output_of("xrayctl", "explain", "handle", "--file", "a", "b"), "lookup");

    struct process *clobber = shell("xrayctl account --file b -o b/*.xray");
    assert_contains(process_errors(process_expect_exit(clobber, 2)), "would overwrite");
    file_write_text("a/broken.xray", "hello");
    ck_assert_int_eq(calls_of_handle("--file a", 3), 7);
}

static const struct {
    const char *command, *path, *start, *warning;
} endings[] = {
    {"flame", "f.svg", "<?xml", ""},
    {"flame", "F.SVG", "<?xml", ""},
    {"flame", "f.pb.gz", "\x1f\x8b", ""},
    {"flame --format folded", "f.svg", "main", ""},
    {"flame", "f.txt", "main", ""},
    {"flame", "f.png", "main", "cannot write .png"},
    {"graph", "g.dot", "digraph", ""},
    {"graph", "g.svg", "digraph", "cannot write .svg"},
    {"account", "a.csv", "funcid,", ""},
    {"account", "a.json", "{\"type\"", ""},
    {"account", "a.csv.gz", "count", "cannot write .gz"},
    {"subscribe", "s.yml", "---", ""},
    {"subscribe", "s.jsonl", "{\"type\"", ""},
    {"subscribe", "s.json", "{\"type\"", "--format trace-event"},
};

TEST_EACH(the_ending_of_the_output_file_chooses_the_format, endings)
{
    file_write_text("map", "[{id: 1, function-name: main}, {id: 2, function-name: main2},"
                           " {id: 3, function-name: main3}, {id: 4, function-name: main4}]");
    const char *errors = process_errors(process_expect_exit(
        shell(test_format("xrayctl %s -o %s --instr-map map --file %s", endings[_i].command,
                          endings[_i].path, source_path("tests/traces/fdr-plain.clang19.xray"))),
        0));
    assert_contains(errors, endings[_i].warning);
    ck_assert_int_eq(*errors == '\0', *endings[_i].warning == '\0');
    ck_assert_mem_eq(file_read(endings[_i].path, NULL), endings[_i].start,
                     strlen(endings[_i].start));
}

/* The `flat` and `cum` of each function, as "NAME FLAT CUM" lines. */
static const char *pprof_top(const char *options)
{
    struct process *pprof = shell(test_format(
        "set -o pipefail; export HOME=$PWD; go tool pprof -top -nodefraction=0 %s p.pb.gz | "
        "awk 'NF == 6 { print $6, $1 + 0, $4 + 0 }'",
        options));
    ck_assert_str_eq(process_complaints(process_expect_exit(pprof, 0)), "");
    return process_output(pprof);
}

TEST(pprof_shows_the_figures_that_account_does)
{
    record_orders("a", "5");
    output_of("xrayctl", "flame", "--file", "a", "-o", "p.pb.gz");
    json_t *rows = process_rows(run("xrayctl", "account", "--format", "json", "--file", "a"));
    const char *times = pprof_top("-unit=ns");
    const char *const *names = ARGS("main", "handle", "lookup");
    for (; *names; names++) {
        json_t *row = rows_only(rows, test_format("{'function':'%s'}", *names));
        assert_contains(times, test_format("%s %ld %ld\n", *names, row_int(row, "self_ns"),
                                           row_int(row, "total_ns")));
    }
    assert_contains(pprof_top("-sample_index=calls"), "handle 5 10\n");
}

TEST(a_long_read_shows_progress_on_a_terminal_and_erases_it)
{
    record_orders("a", "3");
    size_t size = 0;
    process_expect_exit(shell("mv a/*.xray t"), 0);
    const char *trace = file_read("t", &size);
    int terminal = -1, device = -1;
    ck_assert_int_eq(openpty(&terminal, &device, NULL, NULL, NULL), 0);
    struct process *viewer = spawn(
        "sh", "-c",
        test_format("TERM=xterm exec xrayctl subscribe --file - >%1$s 2>%1$s", ttyname(device)));

    /* The read lasts as long as it is fed. An empty buffer is 16 bytes. */
    static const char empty_buffer[16] = {0x0f};
    char screen[16384] = "";
    size_t used = 0;
    fcntl(terminal, F_SETFL, O_NONBLOCK);
    process_write(viewer, trace, size);
    for (uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS; !strstr(screen, "reading: 0 MiB");) {
        ck_assert(wait_briefly(deadline_ms));
        process_write(viewer, empty_buffer, sizeof empty_buffer);
        ssize_t got = read(terminal, screen + used, sizeof screen - 1 - used);
        used += got > 0 ? (size_t)got : 0;
    }
    process_expect_exit(viewer, 0);
    close(device);
    for (ssize_t got; (got = read(terminal, screen + used, sizeof screen - 1 - used)) > 0;)
        used += (size_t)got;
    const char *last = screen;
    for (const char *next; (next = strstr(last + 1, "MiB"));)
        last = next;
    ck_assert_mem_eq(last, "MiB\033[K\r\033[K", strlen("MiB\033[K\r\033[K"));
    assert_contains(screen, "arg0=3");
}
