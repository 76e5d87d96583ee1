/* Traces in YAML: they read back the same, however they are laid out, and damage stays local. */
#include <glob.h>
#include <string.h>

#include "support/scenario.h"

#define HEADER "header: { version: 5, type: 1, cycle-frequency: 1000000000 }\nrecords:\n"

static struct process *shell(const char *command)
{
    return run("bash", "-c", test_format("set -o pipefail; %s", command));
}

static struct process *view(const char *yaml, const char *options)
{
    file_write_text("t.yaml", yaml);
    return shell(test_format("xrayctl subscribe --format json --file t.yaml %s", options));
}

static void check_folder(const char *folder)
{
    glob_t found;
    ck_assert_int_eq(glob(test_format("%s/*.expected.yaml", folder), 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        process_expect_exit(
            shell(test_format(
                "xrayctl subscribe --format yaml --no-symbolize --file %1$s | diff - %1$s",
                found.gl_pathv[i])),
            0);
    globfree(&found);
}

TEST(llvm_xrays_yaml_reads_back_byte_for_byte)
{
    check_folder(source_path("tests/traces"));
}

TEST(so_does_that_of_llvms_own_traces)
{
    check_folder(shared_path("traces/llvm"));
}

static json_t *records_through_a_pipe(const char *trace)
{
    return rows_matching(
        process_rows(process_expect_exit(
            shell(test_format("cat %s | xrayctl subscribe --format json --file -", trace)), 0)),
        "{'type':'record'}");
}

TEST(names_payloads_event_types_arguments_and_unwinding_read_back)
{
    process_expect_exit(shell(test_format("printf 'a\\njump\\nb\\n' | xrayctl record -o r -- %s && "
                                          "xrayctl subscribe --file r -o t.yaml",
                                          program_build("orders.c"))),
                        0);
    json_t *original =
        rows_matching(process_rows(run("xrayctl", "subscribe", "--format", "json", "--file", "r")),
                      "{'type':'record'}");
    ck_assert_uint_gt(rows_count(original, "{'unwound':true}"), 0);
    ck_assert_uint_gt(rows_count(original, "{'event_name':'order','value':{'order':1}}"), 0);
    for (size_t i = 0; i < json_array_size(original); i++)
        json_object_del(json_array_get(original, i), "time_ns");
    ck_assert_str_eq(row_dump(records_through_a_pipe("t.yaml")), row_dump(original));
}

static const char *const payloads[][2] = {
    {"a, b,c", "'data':'a, b,c'"},
    {"a,", "'data':'a,'"},
    {"'x, data: y }'", "'data':'x, data: y }'"},
    {"\"\x7f\\0\\e\\x80\"", "'data':'\\u007f\\u0000\\u001b\\u0080'"},
    {"a\tb", "'data':'a\\tb'"},
    {"'null'", "'data':'null'"},
    {"''", "'data':''"},
    {"!!binary \"//4Beg==\"", "'data_base64':'//4Beg=='"},
};

TEST_EACH(a_payload_keeps_every_byte, payloads)
{
    struct process *viewer =
        view(test_format(HEADER "  - { type: 9, kind: typed-event, tsc: 1, data: %s }\n",
                         payloads[_i][0]),
             "");
    rows_only(process_rows(process_expect_exit(viewer, 0)),
              test_format("{'event_type':9,%s}", payloads[_i][1]));
}

static const char *const layouts[] = {
    "\xef\xbb\xbf# saved by hand, with a comment longer than a binary header\r\n"
    "header: { cycle-frequency: 1000000000 }\r\nrecords:\r\n"
    "- { func-id: 0x10, function: f, kind: function-enter, tsc: '010' }\r\n\r\n"
    "- { func-id: 16, function: f, Kind: Function-Exit, tsc: 50 }",
    "records:\n- func-id: 16\n  function: f\n  kind: function-enter-arg\n  args:\n  - 7\n  tsc: "
    "10\n"
    "- func-id: 16\n  function: f\n  kind: function-exit\n  tsc: 50\n"
    "header:\n  cycle-frequency: 1000000000\n",
    "{\"header\":{\"cycle-frequency\":1000000000},\"records\":[{\"func-id\":16,\"function\":\"f\","
    "\"kind\":\"function-enter\",\"tsc\":10},{\"func-id\":16,\"function\":\"f\","
    "\"kind\":\"function-exit\",\"tsc\":50}]}",
};

TEST_EACH(any_layout_gives_the_same_call, layouts)
{
    struct process *viewer = process_expect_exit(view(layouts[_i], "--view calls"), 0);
    rows_only(process_rows(viewer), "{'function':'f','func_id':16,'duration_ns':40}");
    ck_assert_str_eq(process_complaints(viewer), "");
}

#define CALL(id, name, pid, from, to)                                                              \
    "  - { func-id: " #id ", function: " name ", process: " #pid                                   \
    ", kind: function-enter, tsc: " #from " }\n"                                                   \
    "  - { func-id: " #id ", function: " name ", process: " #pid                                   \
    ", kind: function-exit, tsc: " #to " }\n"

TEST(programs_that_share_an_id_keep_their_own_names)
{
    const char *yaml = HEADER CALL(1, "a", 1, 0, 10) CALL(1, "b", 2, 0, 20) CALL(2, "c", 1, 10, 40);
    json_t *rows = process_rows(view(yaml, "--view calls"));
    rows_only(rows, "{'function':'a','pid':1,'duration_ns':10}");
    rows_only(rows, "{'function':'b','pid':2,'duration_ns':20}");
    rows_only(rows, "{'function':'c','pid':1,'duration_ns':30}");
}

TEST(a_map_beside_it_names_what_it_does_not)
{
    file_write_text("t.map.yaml", "- { id: 1, function-name: beside }\n");
    rows_only(process_rows(view(HEADER CALL(1, "'1'", 1, 0, 10), "--view calls")),
              "{'function':'beside'}");
}

static const char *const damages[][2] = {
    {"{ func-id: 1, kind: function-exit, tsc: 1.5e3 }", "line 4: `tsc` is '1.5e3'"},
    {"{ func-id: 1, kind: function-exot, tsc: 5 }", "line 4: `kind` is 'function-exot'"},
    {"{ func-id: 1, kind: function-exit }", "line 4: `tsc` is missing"},
    {"{ func-id: 1, kind: function-exit, ts", "line 4: "},
    {"{ kind: custom-event, tsc: 5, data: \"\xe9\" }", "line 4: invalid"},
};

TEST_EACH(a_bad_record_is_a_gap_that_no_call_spans, damages)
{
    const char *yaml = test_format(
        HEADER
        "  - { func-id: 1, function: a, process: 1, kind: function-enter, tsc: 0 }\n  - %s\n" CALL(
            2, "b", 1, 10, 20)
            CALL(3, "c", 1, 30,
                 60) "  - { func-id: 1, function: a, process: 1, kind: function-exit, tsc: 90 }\n",
        damages[_i][0]);
    json_t *rows = process_rows(process_expect_exit(view(yaml, "--view calls"), 3));
    json_t *gap = rows_only(rows, "{'type':'gap','cause':'damaged'}");
    assert_contains(row_text(gap, "detail"), damages[_i][1]);
    ck_assert_int_eq(row_int(gap, "offset"), strstr(yaml, damages[_i][0]) - yaml - 4);
    rows_only(rows, "{'function':'c','duration_ns':30}");
    ck_assert_uint_eq(rows_count(rows, "{'function':'a'}"), 0);
}

TEST(a_gap_reads_back)
{
    const char *note =
        "  # xrayd - { kind: gap, cause: producer-overflow, process: 1, thread: 0, lost: 4 }\n";
    view(test_format(HEADER CALL(1, "a", 1, 0, 10) "%s", note), "");
    assert_contains(output_of("xrayctl", "subscribe", "--file", "t.yaml", "--format", "yaml"),
                    note);
}

TEST(old_line_ends_lose_nothing_in_a_trace_or_its_map)
{
    file_write_text("t.map.yaml", "---\r# xrayd process 0 0 shop\r- { id: 1, function-name: f }\r");
    json_t *rows = process_rows(view("header: { cycle-frequency: 1 }\rrecords:\r"
                                     "  - { kind: custom-event, tsc: 1, data: a, b }\r",
                                     ""));
    rows_only(rows, "{'name':'shop','state':'started'}");
    rows_only(rows, "{'data':'a, b'}");
}

TEST(traces_with_different_clocks_get_a_warning_in_one_document)
{
    file_write_text("a", HEADER CALL(1, "a", 1, 0, 10));
    file_write_text("b", "header: { cycle-frequency: 5 }\nrecords:\n" CALL(1, "b", 2, 0, 10));
    assert_contains(process_errors(run("xrayctl", "subscribe", "--file", "a", "b", "-o", "t.yaml")),
                    "the clock of b has another");
}

TEST(a_code_fence_is_refused_with_its_line)
{
    assert_contains(process_errors(process_expect_exit(view("```yaml\n" HEADER, ""), 1)),
                    "t.yaml, line 1: ");
}

TEST(a_trace_with_no_clock_is_refused)
{
    assert_contains(
        process_errors(process_expect_exit(view("records:\n" CALL(1, "a", 1, 0, 1), ""), 1)),
        "no `header:`");
    assert_contains(
        process_errors(process_expect_exit(view("header:\n  cycle-frequency: 2.5GHz\n", ""), 1)),
        "line 2: `cycle-frequency` is '2.5GHz'");
}
