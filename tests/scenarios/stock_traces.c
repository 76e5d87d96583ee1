/* Traces that the stock runtimes wrote, and YAML and dumps beside those of llvm-xray. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/trace/fdr_writer.h"
#include "support/scenario.h"
#include "support/trace_model.h"

static struct process *yaml_of(const char *trace)
{
    return run("xrayctl", "subscribe", "--file", trace, "--format", "yaml", "--no-symbolize");
}

/* The order between threads is free, so this sorts by thread, and keeps the order within each. */
static const char *by_thread(const char *yaml)
{
    file_write_text("unsorted.yaml", yaml);
    return output_of(
        "sh", "-c",
        "sed -E 's/^  - .* thread: ([0-9]+),.*/\\1 &/' unsorted.yaml | sort -s -n -k1,1");
}

static void assert_same_text(const char *what, const char *actual, const char *expected)
{
    size_t line = 0;
    for (size_t at = 0; actual[at] == expected[at]; at++) {
        if (!actual[at])
            return;
        line = actual[at] == '\n' ? at + 1 : line;
    }
    test_fail("%s has\n%.300s\nin place of\n%.300s", what, actual + line, expected + line);
}

static void check_yaml(const char *trace, const char *expected_path)
{
    const char *actual = process_output(process_expect_exit(yaml_of(trace), 0));
    const char *expected = file_read(expected_path, NULL);
    if (strstr(trace, "threads"))
        assert_same_text(trace, by_thread(actual), by_thread(expected));
    else
        assert_same_text(trace, actual, expected);
}

static void check_dump(const char *trace, const char *expected_path)
{
    output_of("xrayctl", "dump", trace, "-o", "dump.txt");
    output_of("cmp", "dump.txt", expected_path);
}

/* What the line of a truth file must look like in JSON. */
static const char *truth_in_json(const char *line)
{
    const char *id = strstr(line, " id=");
    const char *argument = strstr(line, " arg=");
    const char *type = strstr(line, " type=");
    if (argument)
        return test_format("\"args\":[%s]", argument + strlen(" arg="));
    if (id)
        return test_format("\"func_id\":%ld,", strtol(id + strlen(" id="), NULL, 10));
    if (type)
        return test_format("\"event_type\":%ld", strtol(type + strlen(" type="), NULL, 10));
    return "\"custom-event\"";
}

static void check_truth_line(const char *row, const char *line)
{
    char kind[20];
    ck_assert_int_eq(sscanf(line, "%*s %*s %19s", kind), 1);
    assert_contains(row, truth_in_json(line));
    const char *hex = strstr(line, "hex=");
    if (!hex) {
        assert_contains(row, test_format("\"function-%s", kind));
        return;
    }
    const json_t *event = row_keep(json_loads(row, JSON_ALLOW_NUL, NULL));
    bool is_text = json_object_get(event, "data") != NULL;
    file_write_text("data", row_text(event, is_text ? "data" : "data_base64"));
    const char *script =
        test_format("%s data | od -An -v -tx1 | tr -d ' \\n'", is_text ? "cat" : "base64 -d");
    const char *actual = output_of("sh", "-c", script);
    ck_assert_uint_eq(strlen(actual),
                      2 * strtoul(strstr(line, "size=") + strlen("size="), NULL, 10));
    /* The file has only the first 64 bytes. */
    ck_assert_str_eq(test_format("%.128s", actual), hex + strlen("hex="));
}

/* Takes the next `record` row of the thread out of `json`. */
static const char *take_row(char *json, const char *truth_line)
{
    long tid = strtol(strstr(truth_line, "tid=") + strlen("tid="), NULL, 10);
    const char *thread = test_format("\"tid\":%ld,", tid);
    for (char *row = json; (row = strstr(row, "{\"type\":\"record\"")); row++) {
        const char *copy = test_format("%.*s", (int)strcspn(row, "\n"), row);
        if (strstr(copy, thread)) {
            *row = '-';
            return copy;
        }
    }
    test_fail("there is no record for %s", truth_line);
}

static void check_truth(const char *trace, const char *truth_path)
{
    size_t first = strstr(trace, "ring-wrap") ? 218 - 86 : 0;
    size_t end = strstr(trace, "typed-cut") ? 6 : strstr(trace, "silent-loss") ? 7 : SIZE_MAX;
    struct process *viewer = run("xrayctl", "subscribe", "--file", trace, "--format", "json");
    ck_assert_int_eq(viewer->status, strstr(trace, "typed-cut") ? 3 : 0);
    char *json = test_format("%s", process_output(viewer));

    char *truth = file_read(truth_path, NULL);
    const char *line = NULL;
    for (size_t i = 0; i < end && (line = strsep(&truth, "\n")) && *line; i++)
        if (i >= first)
            check_truth_line(take_row(json, line), line);
    assert_lacks(json, "{\"type\":\"record\"");
}

static void check_folder(const char *folder, const char *ending,
                         void (*check)(const char *trace, const char *path))
{
    glob_t found;
    ck_assert_int_eq(glob(test_format("%s/*%s", folder, ending), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        check(test_format("%.*s.xray", (int)(strlen(path) - strlen(ending)), path), path);
    }
    globfree(&found);
}

TEST(clangs_traces_give_their_yaml_and_dumps)
{
    check_folder(source_path("tests/traces"), ".expected.yaml", check_yaml);
    check_folder(source_path("tests/traces"), ".dump.txt", check_dump);
}

TEST(clangs_traces_give_what_their_programs_did)
{
    check_folder(source_path("tests/traces"), ".truth.txt", check_truth);
}

TEST(llvms_own_traces_give_their_yaml_and_dumps)
{
    check_folder(shared_path("traces/llvm"), ".expected.yaml", check_yaml);
    check_folder(shared_path("traces/llvm"), ".dump.txt", check_dump);
}

TEST(stock_typed_events_are_warned_of_once)
{
    const char *errors =
        process_errors(yaml_of(source_path("tests/traces/fdr-typed-silent-loss.clang19.xray")));
    assert_contains(errors, "16 bytes short");
    assert_lacks(strstr(errors, "16 bytes short") + 1, "16 bytes short");
}

static void assert_like_llvm(const char *trace)
{
    assert_same_text(trace, process_output(yaml_of(trace)),
                     output_of("llvm-xray-19", "convert", "-f", "yaml", "--sort=false", trace));
}

static const struct model_format llvm_formats[] = {
    {2, false, MODEL_LITTLE},
    {3, false, MODEL_LITTLE},
    {4, false, MODEL_LITTLE},
    {5, false, MODEL_LITTLE},
    {5, false, MODEL_BIG_AS_LLVM_READS},
    {2, true, MODEL_LITTLE},
    {3, true, MODEL_BIG_AS_LLVM_READS},
};

TEST_EACH(generated_traces_print_as_llvm_xray_prints_them, llvm_formats)
{
    struct model_format format = llvm_formats[_i];
    struct model model = model_generate((struct model_options){format, 1, 1, 5, 100, false, true});
    assert_like_llvm(model_write(&model, "t.xray"));
    if (!format.basic && format.order == MODEL_LITTLE)
        assert_same_text("the dump", output_of("xrayctl", "dump", "t.xray"),
                         output_of("llvm-xray-19", "fdr-dump", "t.xray"));
}

TEST(a_trace_with_no_records_is_a_whole_document)
{
    const char *yaml =
        process_output(yaml_of(source_path("tests/traces/fdr-header-only.clang19.xray")));
    assert_contains(yaml, "cycle-frequency: 2596122000\nrecords:         []\n...\n");
}

static void write_events(const char *path, const char *const *payloads, size_t count)
{
    struct buffer file = {0};
    struct fdr_writer writer = {.pid = 1, .tid = 2};
    fdr_write_header(&file, 1000, 4096);
    fdr_write_preamble(&file, &writer);
    for (size_t i = 0; i < count; i++)
        fdr_write_record(&file, &writer, &(struct record){.tsc = i, .kind = RECORD_CUSTOM_EVENT},
                         &(struct record_extra){payloads[i], strlen(payloads[i])});
    fdr_write_extents(file.data + FDR_HEADER_BYTES, file.size - FDR_HEADER_BYTES);
    file_write(path, file.data, file.size);
    buffer_release(&file);
}

TEST(payloads_are_quoted_as_llvm_xray_quotes_them)
{
    static const char *const parts[] = {
        "a",      "e",      "E",        "0",          "7",         "9",        "0x",     "0o",
        ".",      "+",      "-",        ",",          " ",         "\t",       "\n",     "'",
        "\"",     "\\",     "~",        "/",          ":",         "#",        "_",      "^",
        "null",   "True",   "FALSE",    ".inf",       ".NaN",      "\177",     "\033",   "\1",
        "\a",     "é",      "\302\205", "\302\233",   "\302\240",  "\302\255", "\u200b", "\u2028",
        "\ufeff", "\ue000", "日",       "\U0001f600", "\U000e0001"};
    const char *payloads[3000];
    struct random random = random_start(0);
    for (size_t i = 0; i < COUNT_OF(payloads); i++) {
        payloads[i] = parts[i % COUNT_OF(parts)];
        for (size_t more = i < COUNT_OF(parts) ? 0 : 1 + random_below(&random, 3); more > 0; more--)
            payloads[i] = test_format("%s%s", payloads[i],
                                      parts[random_below(&random, i % 2 ? 12 : COUNT_OF(parts))]);
    }
    write_events("t.xray", payloads, COUNT_OF(payloads));
    assert_like_llvm("t.xray");
}

TEST(a_payload_that_is_not_text_keeps_every_byte)
{
    write_events("t.xray", (const char *const[]){"\xff\xfe\x01z"}, 1);
    assert_contains(process_output(yaml_of("t.xray")), "data: !!binary \"//4Beg==\" }");
}

static const char *const terminal_commands[] = {
    "dump t.xray", "subscribe --file t.xray --format yaml", "subscribe --file t.xray --format json",
    "subscribe --file t.xray"};

TEST_EACH(control_bytes_do_not_reach_a_terminal, terminal_commands)
{
    write_events("t.xray",
                 (const char *const[]){"one\033[2J", "two\177", "3\t4", "\302\233",
                                       "\342\200\256\342\200\254"},
                 5);
    const char *command = test_format("NO_COLOR=1 TERM=dumb xrayctl %s", terminal_commands[_i]);
    const char *shown = output_of("script", "-qec", command, "/dev/null");
    assert_contains(shown, "two");
    ck_assert_pstr_eq(strpbrk(shown, "\033\177\t\233\256"), NULL);
}
