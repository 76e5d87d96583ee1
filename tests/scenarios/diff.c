/* `xrayctl diff`, on runs whose times are known exactly. */
#include <stdio.h>
#include <string.h>

#include "support/scenario.h"

/* Calls of one function, all from main. */
struct calls {
    const char *name;
    unsigned count;
    uint64_t each_ns;
    uint64_t outlier_ns; /* Added to one of them. */
};

static void put_record(FILE *file, size_t id, const char *name, const char *kind, uint64_t ns)
{
    fprintf(file, "- { func-id: %zu, function: '%s', kind: function-%s, tsc: %lu }\n", id, name,
            kind, ns);
}

/* Ids follow the order of `calls`, as they follow that of a link. */
static void write_run(const char *path, const struct calls *calls)
{
    FILE *file = fopen(path, "w");
    uint64_t ns = 0;
    fputs("header: { cycle-frequency: 1000000000 }\nrecords:\n", file);
    put_record(file, 1, "main", "enter", ns);
    for (size_t id = 2; calls->name; calls++, id++) {
        for (unsigned i = 0; i < calls->count; i++) {
            put_record(file, id, calls->name, "enter", ns);
            ns += calls->each_ns + calls->each_ns * (i % 7) / 100 + (i ? 0 : calls->outlier_ns);
            put_record(file, id, calls->name, "exit", ns);
        }
    }
    put_record(file, 1, "main", "exit", ns + 1000);
    fclose(file);
}

#define RUN(path, ...) write_run(path, (const struct calls[]){__VA_ARGS__, {NULL, 0, 0, 0}})
#define DIFF(...) run("xrayctl", "diff", __VA_ARGS__)

static void write_runs(void)
{
    RUN("a", {"slow", 200, 100000, 0}, {"busy", 100, 50000, 0}, {"quick", 200, 40000, 0},
        {"same.isra.0", 200, 100000, 0}, {"old", 100, 30000, 0}, {"hit", 200, 10000, 0});
    RUN("b", {"<young>", 100, 20000, 0}, {"hit", 200, 10000, 4000000}, {"same", 200, 104000, 0},
        {"quick", 200, 10000, 0}, {"busy", 300, 50000, 0}, {"slow", 200, 200000, 0});
}

static json_t *differences(const char *before, const char *after)
{
    struct process *diff = process_expect_exit(DIFF(before, after, "--format", "json"), 0);
    return rows_matching(process_rows(diff), "{'type':'difference'}");
}

TEST(each_kind_of_change_is_told_apart_and_the_largest_comes_first)
{
    write_runs();
    json_t *rows = differences("a", "b");
    assert_row(rows, "[{'type':'difference','function':'slow','changes':['slower'],"
                     "  'before':{'count':200,'min_ns':100000},'after':{'min_ns':200000}},"
                     " {'function':'busy','changes':['more-calls']},"
                     " {'function':'quick','changes':['faster']},"
                     " {'function':'hit','changes':[],'self_change_ns':4000000},"
                     " {'function':'old','changes':['gone'],'after':null},"
                     " {'function':'<young>','changes':['new'],'before':null},"
                     " {'function':'same','changes':[]},"
                     " {'function':'main','changes':[]}]");
    const char *text = process_output(DIFF("a", "b"));
    assert_contains(text, "slow: slower for each call, self time +20.6 ms\n");
    assert_contains(text, "busy: called more often");
    assert_contains(text, "5 of 8 functions");
    assert_lacks(text, "hit");
    assert_contains(process_output(DIFF("a", "b", "--all")), "hit: within the noise");
    assert_contains(process_output(DIFF("a", "a")), "No change beyond the noise");
}

TEST(a_trace_a_recording_and_the_json_of_account_give_the_same)
{
    write_runs();
    const char *expected = row_dump(differences("a", "b"));
    output_of("xrayctl", "account", "--file", "a", "-o", "a.json");
    output_of("xrayctl", "record", "--file", "b", "-o", "folder");
    ck_assert_str_eq(row_dump(differences("a.json", "folder")), expected);
    ck_assert_str_eq(
        row_dump(rows_matching(
            process_rows(run(
                "bash", "-c",
                "cat a | xrayctl diff --format json - <(xrayctl account --format json --file b)")),
            "{'type':'difference'}")),
        expected);
}

TEST(a_regression_past_the_limit_fails)
{
    write_runs();
    const char *errors =
        process_errors(process_expect_exit(DIFF("a", "b", "--fail-over", "50%"), 4));
    assert_contains(errors, "slow has regressed by 100%");
    assert_contains(errors, "busy has regressed by 200%");
    assert_lacks(errors, "young");
    process_expect_exit(DIFF("a", "b", "--fail-over", "250"), 0);
    process_expect_exit(DIFF("a", "a", "--fail-over", "0"), 0);
}

static const char *row(const char *name, unsigned self_us, unsigned total_us, const char *more)
{
    return test_format("{\"type\":\"function\",\"function\":\"%1$s\",\"count\":1000,"
                       "\"self_ns\":%2$u000000,\"total_ns\":%3$u000000,\"min_ns\":%3$u000,"
                       "\"p50_ns\":%3$u000,\"p90_ns\":%3$u000,\"p99_ns\":%3$u000,"
                       "\"max_ns\":%3$u000%4$s}\n",
                       name, self_us, total_us, more);
}

TEST(a_muted_or_inlined_callee_does_not_make_its_caller_slower)
{
    file_write_text("a", test_format("%s%s", row("outer", 10, 100, ""), row("inner", 90, 90, "")));
    file_write_text("muted", test_format("%s%s", row("outer", 99, 100, ""),
                                         row("inner", 1, 1, ",\"muted\":true")));
    file_write_text("inlined", row("outer", 100, 100, ""));
    assert_row(
        differences("a", "muted"),
        "[{'function':'outer','changes':[]},{'function':'inner','changes':[],'muted':true}]");
    assert_contains(process_output(DIFF("a", "muted")), "not compared: 1 function.");
    rows_only(differences("a", "inlined"), "{'function':'outer','changes':[]}");
}

TEST(functions_with_no_name_are_matched_with_a_warning)
{
    RUN("a", {"#2", 1, 1000, 0});
    file_write_text("b", row("@(1080)", 1, 1, ""));
    assert_contains(process_errors(process_expect_exit(DIFF("a", "a"), 0)), "--instr-map");
    assert_contains(process_errors(process_expect_exit(DIFF("b", "b"), 0)), "--instr-map");
}

TEST(counts_are_not_compared_across_a_loss)
{
    file_write_text("a", row("f", 10, 10, ""));
    file_write_text("twice", test_format("%1$s%1$s", row("f", 10, 10, "")));
    file_write_text("lossy", test_format("%s{\"type\":\"gap\"}\n", row("f", 10, 10, "")));
    assert_row(differences("a", "twice"), "[{'changes':['more-calls'],'after':{'count':2000}}]");
    assert_row(differences("lossy", "twice"), "[{'changes':[]}]");
}

/* The figures of 2,000 calls, of which `sleeps` took 3 ms, on a machine with no CPU to spare. */
static void write_sleeps(const char *path, unsigned sleeps, unsigned preempted_ms)
{
    unsigned total_ms = 1 + 3 * sleeps + preempted_ms;
    file_write_text(path,
                    test_format("{\"type\":\"function\",\"function\":\"f\",\"count\":2000,"
                                "\"self_ns\":%1$ue6,\"total_ns\":%1$ue6,\"min_ns\":400,"
                                "\"p50_ns\":500,\"p90_ns\":600,\"p99_ns\":7e6,\"max_ns\":20e6,"
                                "\"cpu_ns\":1e6,\"blocked_ns\":%2$ue6,\"preempted_ns\":%3$ue6}",
                                total_ms, 3 * sleeps, preempted_ms));
}

TEST(a_slower_tail_is_a_change_but_preemption_is_not)
{
    write_sleeps("before", 0, 150);
    write_sleeps("crowded", 0, 900);
    write_sleeps("sleepy", 40, 180);
    assert_row(differences("before", "crowded"), "[{'changes':[]}]");
    assert_row(differences("before", "sleepy"), "[{'changes':['slower']}]");
}

static void write_waits(const char *path, unsigned cpu_ms, unsigned off_ms, bool is_split)
{
    const char *split = test_format(",\"blocked_ns\":%ue6,\"preempted_ns\":0", off_ms);
    file_write_text(path, row("f", cpu_ms + off_ms, cpu_ms + off_ms,
                              test_format(",\"cpu_ns\":%ue6,\"off_cpu_ns\":%ue6%s", cpu_ms, off_ms,
                                          is_split ? split : "")));
}

TEST(time_off_the_cpu_counts_only_where_it_is_known_to_be_blocked)
{
    write_waits("before", 100, 200, false);
    write_waits("crowded", 100, 900, false);
    write_waits("known", 100, 200, true);
    write_waits("working", 170, 10, false);
    write_waits("sleepy", 100, 400, true);
    assert_row(differences("before", "crowded"), "[{'changes':[]}]");
    assert_row(differences("before", "known"), "[{'changes':[]}]");
    assert_row(differences("known", "before"), "[{'changes':[]}]");
    assert_row(differences("before", "working"), "[{'changes':['slower']}]");
    assert_row(differences("before", "sleepy"), "[{'changes':['slower']}]");
    file_write_text(
        "partly",
        row("f", 1000, 1000, ",\"cpu_ns\":1e8,\"off_cpu_ns\":9e8,\"blocked_at_least_ns\":7e8"));
    assert_row(differences("before", "partly"), "[{'changes':['slower']}]");
}

/* An event loop that ran for `cpu_ms` with its callees, and was off the CPU for 750 ms. */
static void write_loop(const char *path, unsigned count, unsigned self_ms, unsigned cpu_ms)
{
    file_write_text(path, test_format("{\"type\":\"function\",\"function\":\"loop\",\"count\":%u,"
                                      "\"self_ns\":%ue6,\"total_ns\":%ue6,\"min_ns\":1e5,"
                                      "\"p50_ns\":2e6,\"p90_ns\":2e7,\"p99_ns\":4e7,\"max_ns\":5e7,"
                                      "\"cpu_ns\":%ue6,\"off_cpu_ns\":750e6}",
                                      count, self_ms, cpu_ms + 750, cpu_ms));
}

TEST(the_same_work_in_fewer_calls_on_a_crowded_machine_is_no_change)
{
    write_loop("a", 300, 200, 250);
    write_loop("batched", 100, 400, 250);
    write_loop("slower", 100, 400, 450);
    assert_row(differences("a", "batched"), "[{'changes':[]}]");
    assert_row(differences("batched", "a"), "[{'changes':[]}]");
    assert_row(differences("a", "slower"), "[{'changes':['slower']}]");
}

TEST(one_stalled_call_and_changes_under_the_floor_are_no_change)
{
    RUN("a", {"work", 1000, 1000000, 0}, {"tick", 100, 50, 0}, {"start", 1, 300000, 0});
    RUN("b", {"work", 1000, 1000000, 2000000000}, {"tick", 300, 50, 0}, {"start", 1, 8000000, 0});
    assert_contains(process_output(process_expect_exit(DIFF("a", "b", "--fail-over=5"), 0)),
                    "No change");
    RUN("c", {"work", 1000, 1000000, 0}, {"start", 1, 80000000, 0});
    rows_only(differences("a", "c"), "{'function':'start','changes':['slower']}");
}

static const int FUNCTION_COUNTS[] = {30, 300};

TEST_EACH(a_build_in_which_everything_is_slower_fails, FUNCTION_COUNTS)
{
    const char *before = "", *after = "";
    for (int i = 0; i < FUNCTION_COUNTS[_i]; i++) {
        before = test_format("%s%s", before, row(test_format("f%d", i), 100, 100, ""));
        after = test_format("%s%s", after, row(test_format("f%d", i), 170, 170, ""));
    }
    file_write_text("a", before);
    file_write_text("b", after);
    struct process *diff = process_expect_exit(DIFF("a", "b", "--fail-over=20%"), 4);
    assert_contains(process_errors(diff), "the whole run has regressed by 70%");
    assert_contains(process_output(diff), "The whole run: slower");
    assert_contains(process_output(diff), "give 4 or more");
    rows_only(process_rows(DIFF("b", "a", "--format=json")),
              "{'type':'whole','changes':['faster']}");
    process_expect_exit(DIFF("a", "b", "--fail-over=75%"), 0);
}

TEST(with_one_run_a_function_must_stand_out_from_the_scatter_of_the_others)
{
    const char *before = "", *after = "";
    for (int i = 0; i < 20; i++) {
        const char *name = test_format("f%d", i);
        unsigned us = i == 0 ? 300 : 70 + 3 * i;
        before = test_format("%s%s", before, row(name, 100, 100, ""));
        after = test_format("%s%s", after, row(name, us, us, ""));
    }
    file_write_text("a", before);
    file_write_text("b", after);
    const char *text = process_output(DIFF("a", "b"));
    assert_contains(text, "f0: slower");
    assert_contains(text, "1 of 20 functions");
    assert_contains(text, "scatter by");
}

/* A file for each run, in which `f` takes that many microseconds. 0 ends the list. */
static void write_folder(const char *folder, const unsigned *us)
{
    output_of("mkdir", folder);
    for (int i = 0; us[i]; i++)
        file_write_text(test_format("%s/%d.json", folder, i), row("f", us[i], us[i], ""));
}

/* The p-values are those of the U test's tables: 2/70, 2/252 and 8/252. */
static const struct {
    unsigned before[6], after[6];
    const char *verdict;
} SEVERAL[] = {
    {{100, 101, 102, 103}, {130, 131, 132, 133}, "{'changes':['slower'],'p':0.0286}"},
    {{130, 131, 132, 133, 134}, {100, 101, 102, 103, 104}, "{'changes':['faster'],'p':0.00794}"},
    {{100, 101, 102, 103, 132}, {130, 131, 133, 134, 135}, "{'changes':[]}"},
    {{100, 101, 102, 103, 132}, {130, 131, 163, 164, 165}, "{'changes':['slower'],'p':0.0317}"},
    {{100, 101, 102, 103}, {104, 105, 106, 107}, "{'changes':[]}"},
    {{100, 100, 100, 100}, {100, 100, 100, 900}, "{'changes':[],'after':{'min_ns':100000}}"},
    {{100, 101}, {130, 131}, "{'changes':['slower']}"},
    {{100, 128}, {130, 161}, "{'changes':[]}"},
};

TEST_EACH(several_runs_must_differ_significantly_and_by_the_margin, SEVERAL)
{
    write_folder("a", SEVERAL[_i].before);
    write_folder("b", SEVERAL[_i].after);
    assert_row(rows_only(differences("a", "b"), "{}"), SEVERAL[_i].verdict);
    process_expect_exit(DIFF("a", "b", "--fail-over=20%"),
                        strstr(SEVERAL[_i].verdict, "slower") ? 4 : 0);
}

TEST(runs_may_be_recordings_and_number_64_at_most)
{
    write_runs();
    for (int i = 0; i < 8; i++)
        output_of("xrayctl", "record", "--file", i % 2 ? "b" : "a", "-o",
                  test_format("runs%d/%d", i % 2, i));
    assert_contains(process_output(DIFF("runs0", "runs1")), "+20.6 ms (p=0.029)\n");
    process_expect_exit(DIFF("runs0", "runs1", "-o", "d.svg"), 0);

    unsigned us[130] = {0};
    for (unsigned i = 0; i < 128; i++)
        us[i + i / 64] = 100 + i;
    write_folder("quick", us);
    write_folder("slow", us + 65);
    assert_row(differences("quick", "slow"), "[{'p':8.35e-38}]");
    file_write_text("slow/more.json", row("f", 1, 1, ""));
    assert_contains(process_errors(process_expect_exit(DIFF("quick", "slow"), 1)), "than 64 runs");
}

static const char *const LAMBDAS[][2] = {{"main::{lambda()#", "}::operator()() const"},
                                         {"main::$_", "::operator()() const"},
                                         {"app::main::{closure#", "}"}};

TEST_EACH(adding_or_removing_a_lambda_renumbers_the_others_and_is_no_change, LAMBDAS)
{
    const char *names[3];
    for (int i = 0; i < 3; i++)
        names[i] = test_format("%s%d%s", LAMBDAS[_i][0], i + 1, LAMBDAS[_i][1]);
    RUN("a", {names[0], 20, 20000000, 0}, {names[1], 20, 5000000, 0});
    RUN("b", {names[0], 20, 10, 0}, {names[1], 20, 20000000, 0}, {names[2], 20, 5000000, 0});
    RUN("c", {names[0], 20, 20000000, 0}, {names[1], 20, 15000000, 0});
    assert_contains(process_output(DIFF("a", "b")), "No change");
    assert_contains(process_output(DIFF("b", "a")), "No change");
    rows_only(differences("a", "c"), "{'changes':['slower']}");
}

TEST(a_function_is_followed_through_a_change_of_its_types_and_a_new_name_costs_nothing)
{
    RUN("a", {"get(int)", 100, 100000, 0}, {"get(char)", 100, 200000, 0},
        {"int put<int>(int)", 100, 100000, 0}, {"old", 100, 900000, 0});
    RUN("b", {"get(long)", 100, 100000, 0}, {"get(char)", 100, 200000, 0},
        {"long put<long>(long)", 100, 150000, 0}, {"young", 100, 900000, 0});
    json_t *rows = differences("a", "b");
    rows_only(rows, "{'function':'get(long)','changes':[],'before':{'function':'get(int)'}}");
    rows_only(rows, "{'function':'long put<long>(long)','changes':['slower']}");
    rows_only(rows, "{'function':'young','changes':['new']}");
    process_expect_exit(DIFF("a", "b", "--fail-over=60%"), 0);
    RUN("c", {"old", 100, 900000, 0}, {"young", 100, 1800000, 0});
    assert_contains(process_errors(process_expect_exit(DIFF("a", "c", "--fail-over=60%"), 4)),
                    "young has regressed");
}

static const char *colour_of(const char *label)
{
    return output_of("xmllint", "--xpath",
                     test_format("string(//*[@data-label='%s']/*/@fill)", label), "d.svg");
}

TEST(the_flame_graph_colours_only_what_changed)
{
    write_runs();
    process_expect_exit(DIFF("a", "b", "-o", "d.svg"), 0);
    assert_contains(colour_of("slow"), "#ff5a5a");
    assert_contains(colour_of("<young>"), "#ff");
    ck_assert_mem_eq(colour_of("quick") + strlen("#rrgg"), "ff", 2);
    assert_contains(colour_of("hit"), "#e6eaef");
    assert_contains(colour_of("main"), "#e6eaef");
}

static const struct {
    const char *words;
    int status;
    const char *error;
} mistakes[] = {
    {"a", 2, "AFTER is missing"},
    {"a b --fail-over much", 2, "a percentage"},
    {"a b -o b", 2, "would overwrite"},
    {"a a --format svg", 2, "no call paths"},
    {"a absent", 1, "No such file"},
    {"a b", 1, "no function in common"},
    {"a cut", 1, "cut, row 1: it is not JSON"},
    {"a noted", 1, "noted, row 1: it is not JSON"},
    {"a partial", 1, "partial, row 1: `count`"},
    {"idle a", 1, "idle has no calls"},
};

TEST_EACH(what_cannot_be_compared_never_passes, mistakes)
{
    file_write_text("a", row("f", 1, 1, ""));
    file_write_text("b", row("g", 1, 1, ""));
    file_write_text("cut", "{\"type\":\"fun");
    file_write_text("partial", "{\"type\":\"function\",\"function\":\"f\"}");
    file_write_text("noted", test_format("# main\n%s", row("f", 1, 1, "")));
    file_write_text("idle", "{\"type\":\"subscribed\"}\n");
    struct process *diff = spawn("sh", "-c", test_format("xrayctl diff %s", mistakes[_i].words));
    assert_contains(process_errors(process_expect_exit(diff, mistakes[_i].status)),
                    mistakes[_i].error);
}
