/* account --by captured.EXPR and --by data.KEY. */
#include "support/scenario.h"

static const char SERVER[] =
    "#include <stdio.h>\n"
    "#include <stdlib.h>\n"
    "#include <xrayd/producer.h>\n"
    "struct request { int tenant; const char *path; };\n"
    "__attribute__((noipa)) int handle(struct request *request) {\n"
    "    char text[64];\n"
    "    int size = sprintf(text, \"{\\\"user\\\":{\\\"id\\\":%d}}\", request->tenant % 2);\n"
    "    xrayd_event(text, size);\n"
    "    xrayd_event(text, size);\n"
    "    return size;\n"
    "}\n"
    "__attribute__((noipa)) int descend(int kind, volatile int depth) {\n"
    "    return depth > 0 ? descend(kind, depth - 1) * depth : 0;\n"
    "}\n"
    "int main(int argc, char **argv) {\n"
    "    for (int i = 0; i < atoi(argv[1]); i++)\n"
    "        handle(&(struct request){argc > 2 ? i : i % 3, i < 2 ? NULL : \"/\\33[2J,\"});\n"
    "    return descend(7, 5);\n"
    "}\n";

static const char *server(void)
{
    file_write_text("server.c", SERVER);
    return program_build(scratch_path("server.c"), .gcc = true);
}

#define ACCOUNT "xrayctl", "account", "--capture=handle(request->tenant, request->path)"

static json_t *functions_of(struct process *account)
{
    return rows_matching(process_rows(process_expect_exit(account, 0)), "{'type':'function'}");
}

TEST(account_has_a_row_for_each_captured_value)
{
    const char *program = server();
    assert_row(functions_of(spawn(ACCOUNT, "--by=captured.request->tenant", "--sort=count",
                                  "--format=json", "--", program, "10")),
               "[{'function':'handle','group':0,'count':4},{'group':1,'count':3},"
               "{'group':2,'count':3}]");
    assert_row(functions_of(spawn(ACCOUNT, "--by=captured.\"request->path\"", "--sort=count",
                                  "--filter=captured.\"request->tenant\" < 2", "--format=json",
                                  "--", program, "10")),
               "[{'group':'/\\u001b[2J,','count':5},{'group':null,'count':2}]");
    const char *text = output_of(ACCOUNT, "--by=captured.request->path", "--", program, "10");
    assert_contains(text, "handle  null");
    assert_lacks(text, "\x1b");
    assert_contains(
        output_of(ACCOUNT, "--by=captured.request->tenant", "--format=csv", "--", program, "1"),
        "function,group\n");
}

TEST(a_call_counts_once_under_each_value_that_it_logged)
{
    output_of("xrayctl", "record", "-o", "out", "--", server(), "10");
    json_t *rows = functions_of(
        spawn("xrayctl", "account", "--by=data.user.id", "--format=json", "--file=out"));
    ck_assert_uint_eq(json_array_size(rows), 4);
    rows_only(rows, "{'function':'handle','group':0,'count':7}");
    rows_only(rows, "{'function':'handle','group':1,'count':3}");
    ck_assert_uint_eq(rows_count(rows, "{'function':'main','count':1}"), 2);
}

TEST(a_recursion_within_one_group_counts_its_time_once)
{
    json_t *row =
        rows_only(functions_of(spawn("xrayctl", "account", "--capture=descend(kind)",
                                     "--by=captured.kind", "--format=json", "--", server(), "0")),
                  "{'group':7,'count':6}");
    ck_assert_int_eq(row_int(row, "outer_ns"), row_int(row, "max_ns"));
}

TEST(values_beyond_the_bound_share_one_row)
{
    struct process *account = spawn(ACCOUNT, "--by=captured.request->tenant", "--format=json", "--",
                                    server(), "10500", "distinct");
    json_t *rows = functions_of(account);
    ck_assert_uint_eq(json_array_size(rows), 10001);
    rows_only(rows, "{'group':'(other)','count':500}");
    assert_contains(process_errors(account), "too many values");
}

static const char *const MISUSES[][2] = {{"--by=captured.id", "add --capture 'FUNCTION(id)'"},
                                         {"--by=data.", "data.KEY"},
                                         {"--by=data.\"a", "data.KEY"}};

TEST_EACH(a_grouping_that_cannot_work_is_refused, MISUSES)
{
    assert_contains(process_errors(process_expect_exit(
                        spawn("xrayctl", "account", MISUSES[_i][0], "--", "true"), 2)),
                    MISUSES[_i][1]);
}
