#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/scenario.h"

#define ORDERS program_build("orders.c")

static json_t *functions_of(struct process *viewer)
{
    return rows_matching(process_rows(process_expect_exit(viewer, 0)), "{'type':'function'}");
}

static const char *twice(void)
{
    return test_format("'%s' 3; '%s' 100", ORDERS, ORDERS);
}

TEST(account_adds_up_all_processes)
{
    json_t *rows = functions_of(spawn("xrayctl", "account", "--format", "json", "--sort", "name",
                                      "--", "sh", "-c", twice()));
    assert_row(rows, "[{'function':'handle','count':103},{'function':'lookup','count':103},"
                     "{'function':'main','count':2}]");

    const json_t *handle = json_array_get(rows, 0);
    const json_t *lookup = json_array_get(rows, 1);
    /* Each time is rounded to whole nanoseconds by itself. */
    ck_assert_int_le(labs(row_int(handle, "total_ns") - row_int(handle, "self_ns") -
                          row_int(lookup, "total_ns")),
                     2L * 103);
    ck_assert_int_le(row_int(lookup, "min_ns"), row_int(lookup, "p50_ns"));
    ck_assert_int_lt(row_int(lookup, "p50_ns"), 19000000);
    ck_assert_int_ge(row_int(lookup, "p99_ns"), 19000000);
}

TEST(by_process_keeps_them_apart_and_their_ends_come_last)
{
    struct process *viewer =
        spawn("xrayctl", "account", "--format", "json", "--by", "process", "--sort", "count",
              "--functions", "handle", "--", "sh", "-c", twice());
    assert_row(functions_of(viewer), "[{'count':100,'process':'orders'},{'count':3}]");
    json_t *rows = process_rows(viewer);
    assert_row(json_array_get(rows, json_array_size(rows) - 2), "{'state':'exited'}");
}

TEST(the_table_is_sorted_cut_and_in_units)
{
    const char *text = output_of("xrayctl", "account", "--top", "2", "--", ORDERS, "1200");
    assert_contains(text, "count    total     self      min      p50      p90      p99      max  "
                          "  running    blocked  preempted  function\n");
    assert_contains(text, "  main\n1,200  ");
    assert_lacks(text, "lookup");
}

TEST(csv_has_the_columns_of_llvm_xray_in_seconds)
{
    const char *csv = output_of("xrayctl", "account", "--format", "csv", "--functions", "lookup",
                                "--", ORDERS, "3");
    assert_contains(csv, "funcid,count,min,median,90%ile,99%ile,max,sum,debug,function\n");
    assert_contains(csv, ",3,0.0");
    assert_contains(csv, ",\"orders.c:");
    assert_contains(csv, ":0\",\"lookup\"\n");
}

static const char *const TRACES_THAT_LLVM_READS[] = {
    "fdr-plain", "fdr-plain-notsc", "fdr-args", "fdr-tsc-wrap", "basic-plain", "basic-args"};

enum { CSV_COUNT, CSV_MIN, CSV_MEDIAN, CSV_P90, CSV_P99, CSV_MAX, CSV_SUM, CSV_NUMBERS };

/* Returns false if the table has no row for the function. */
static bool csv_numbers(const char *csv, int func_id, double numbers[CSV_NUMBERS])
{
    const char *row = strstr(csv, test_format("\n%d,", func_id));
    char *comma = row ? strchr(row, ',') : NULL;
    for (int i = 0; comma && i < CSV_NUMBERS; i++)
        numbers[i] = strtod(comma + 1, &comma);
    return comma != NULL;
}

TEST_EACH(account_agrees_with_llvm_xray, TRACES_THAT_LLVM_READS)
{
    const char *trace =
        source_path(test_format("tests/traces/%s.clang19.xray", TRACES_THAT_LLVM_READS[_i]));
    const char *theirs = output_of("llvm-xray-19", "account", "-format=csv", trace);
    const char *ours = output_of("xrayctl", "account", "--format", "csv", "--file", trace);
    int compared = 0;
    for (int func_id = 1; func_id < 10; func_id++) {
        double expected[CSV_NUMBERS] = {0}, actual[CSV_NUMBERS] = {0};
        compared += csv_numbers(theirs, func_id, expected);
        csv_numbers(ours, func_id, actual);
        ck_assert(actual[CSV_COUNT] == expected[CSV_COUNT]);
        for (int i = CSV_MIN; i < CSV_NUMBERS; i++) {
            /* It prints seven digits, and we cut each call to whole nanoseconds. */
            double share = i >= CSV_MEDIAN && i <= CSV_P99 ? 0.02 : 1e-6;
            double cut_s = 1e-9 * (i == CSV_SUM ? expected[CSV_COUNT] : 1);
            ck_assert_msg(fabs(actual[i] - expected[i]) <= share * expected[i] + cut_s,
                          "function %d, column %d: %g, not %g", func_id, i, actual[i], expected[i]);
        }
    }
    ck_assert_int_ge(compared, 2);
}

TEST(csv_keeps_functions_of_one_name_apart_and_says_where_each_is)
{
    const char *twin = "static __attribute__((noinline)) void twin(void) { __asm__(\"nop\"); }\n";
    file_write_text("a.c", test_format("%svoid other(void);\n"
                                       "int main(void) { twin(); other(); return 0; }\n",
                                       twin));
    file_write_text("b.c", test_format("\n%svoid other(void) { twin(); twin(); }\n", twin));
    const char *program = program_build(scratch_path("a.c"), .flags = ARGS(scratch_path("b.c")));
    const char *script = "xrayctl account --format csv --functions twin --sort count -- "
                         "sh -c \"'$0'; '$0'\" | cut -d, -f2,9,10";
    ck_assert_str_eq(output_of("sh", "-c", script, program),
                     "count,debug,function\n4,\"b.c:2:0\",\"twin\"\n2,\"a.c:1:0\",\"twin\"\n");
}

TEST(calls_that_never_end_are_not_taken_for_a_lack_of_calls)
{
    const char *program =
        program_build("hello.c", .flags = ARGS("-fxray-instrumentation-bundle=function-entry"));
    assert_contains(process_errors(run("xrayctl", "account", "--", program)), "no call ended");
}

TEST(watch_prints_each_interval_by_itself)
{
    struct process *viewer = spawn("xrayctl", "account", "--format", "json", "--watch",
                                   "--interval", "50ms", "--", ORDERS);
    for (int i = 0; i < 2; i++) {
        process_write_text(viewer, "\n");
        assert_row(process_wait_row(viewer, "{'function':'handle'}"), "{'count':1}");
        process_wait_row(viewer, "{'type':'interval'}");
    }
}

TEST(an_interrupt_prints_what_was_counted_so_far)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "account", "--format", "json", "--interval", "1m");
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct process *witness = spawn("xrayctl", "subscribe", "--format", "json");
    process_wait_row(witness, "{'type':'subscribed'}");
    struct process *program = spawn("env", "XRAYD_WAIT=1", ORDERS);
    process_write_text(program, "\n");
    process_wait_row(witness, "{'kind':'function-exit','function':'handle'}");

    process_signal(viewer, SIGINT);
    ck_assert_uint_eq(rows_count(functions_of(viewer), "{'function':'handle','count':1}"), 1);
}

TEST(a_budget_reports_what_it_mutes)
{
    struct process *viewer = spawn("xrayctl", "account", "--format", "json", "--budget", "1%",
                                   "--functions", "look*", "--", ORDERS, "9000000000");
    process_wait_row(viewer, "{'type':'muted','functions':['lookup']}");
    process_signal(viewer, SIGTERM);
    assert_row(functions_of(viewer), "[{'function':'lookup','muted':true}]");
}
