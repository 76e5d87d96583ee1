/* Choosing functions by their source names, and telling those of one name apart. */
#include "support/scenario.h"

#define ACCOUNT "xrayctl", "account"

static const char *namesakes_build(const char *name)
{
    file_write_text(
        "a.c",
        "static void init(void) {}\nvoid other(void);\nint main(void) { init(); other(); }\n");
    file_write_text("b.c", "static void init(void) {}\nvoid other(void) { init(); init(); }\n");
    output_of("cp", program_build(scratch_path("a.c"), .flags = ARGS("-O0", "b.c")), name);
    return scratch_path(name);
}

TEST(static_functions_of_one_name_are_apart_in_tables_and_graphs_and_on_request_in_json)
{
    const char *app = namesakes_build("app");
    const char *table = output_of(ACCOUNT, "--", app);
    assert_contains(table, "  init (a.c)\n");
    assert_contains(table, "  init (b.c)\n");
    assert_contains(table, "  main\n");
    assert_contains(output_of("xrayctl", "flame", "--", app), "main;other;init (b.c) ");

    json_t *rows =
        process_rows(run(ACCOUNT, "--format", "json", "--functions", "init (a.c)", "--", app));
    assert_row(rows_only(rows, "{'type':'function'}"), "{'function':'init','count':3}");
    rows = process_rows(run(ACCOUNT, "--format", "json", "--by", "program", "--", app));
    assert_row(rows_only(rows, "{'origin':'b.c'}"),
               "{'function':'init','program':'app','count':2}");
    assert_row(rows_only(rows, "{'function':'main'}"), "{'origin':null}");
}

TEST(functions_of_one_name_in_two_libraries_are_apart)
{
    for (int i = 1; i <= 2; i++) {
        const char *source = test_format("lib%d.c", i);
        file_write_text(source, test_format("static void init(void) {}\nvoid work%d(void) "
                                            "{ for (int i = 0; i < %d; i++) init(); }\n",
                                            i, i));
        output_of("cp",
                  program_build(scratch_path(source), .gcc = true, .without_producer = true,
                                .flags = ARGS("-O0", "-shared", "-fPIC")),
                  test_format("lib%d.so", i));
    }
    file_write_text("app.c",
                    "void work1(void), work2(void);\nint main(void) { work1(); work2(); }\n");
    const char *app = program_build(scratch_path("app.c"), .flags = ARGS("./lib1.so", "./lib2.so"));
    const char *table = output_of(ACCOUNT, "--", app);
    assert_contains(table, "  init\n");
    assert_contains(table, "  init (lib2.so)\n");

    output_of("xrayctl", "record", "-o", "saved", "--", app);
    json_t *rows =
        process_rows(run(ACCOUNT, "--format", "json", "--by", "program", "--file", "saved"));
    assert_row(rows_only(rows, "{'origin':'library 2'}"), "{'function':'init','count':2}");
    assert_row(rows_only(rows, "{'function':'init','origin':null}"), "{'count':1}");
}

TEST(programs_are_apart_while_the_processes_of_one_add_up)
{
    namesakes_build("one");
    namesakes_build("two");
    const char *command = "./one; ./two; ./two";
    const char *table = output_of(ACCOUNT, "--", "sh", "-c", command);
    assert_contains(table, "  main (one)\n");
    assert_contains(table, "  init (two, b.c)\n");
    json_t *rows = process_rows(
        run(ACCOUNT, "--format", "json", "--by", "program", "--", "sh", "-c", command));
    assert_row(rows_only(rows, "{'function':'main','program':'two'}"), "{'count':2}");
    rows = process_rows(run(ACCOUNT, "--format", "json", "--", "sh", "-c", command));
    assert_row(rows_only(rows, "{'function':'main'}"), "{'count':3}");
}

static const char *const SELECTIONS[][2] = {
    {"--functions", "db::*"}, {"--filter", "function == \"db::fetch\""}, {"--skip", "std::*"}};

TEST_EACH(a_template_is_chosen_by_its_own_namespace_and_not_by_its_return_type, SELECTIONS)
{
    file_write_text("a.cc", "#include <utility>\n"
                            "namespace db { template <class T> std::pair<T, T> fetch(T x) { return "
                            "std::make_pair(x, x); } }\n"
                            "int main() { return db::fetch(0).first; }\n");
    const char *app = program_build(scratch_path("a.cc"), .flags = ARGS("-O0"));
    json_t *rows = process_rows(run(ACCOUNT, "--format", "json", "--skip", "main",
                                    SELECTIONS[_i][0], SELECTIONS[_i][1], "--", app));
    assert_row(rows_only(rows, "{'type':'function'}"),
               "{'function':'std::pair<int, int> db::fetch<int>(int)'}");
}

static const char *const RUST_BUILDS[] = {"-Copt-level=0", "-Copt-level=2"};

TEST_EACH(the_name_of_an_async_function_finds_its_polls_and_no_other_closure, RUST_BUILDS)
{
    const char *app = program_build("capture/polls.rs", .flags = ARGS(RUST_BUILDS[_i]));
    for (const char *const *name = ARGS("polls::handle", "polls::generic"); *name; name++) {
        json_t *rows = process_rows(
            run("xrayctl", "explain", *name, "--over", "29ms", "--format", "json", "--", app));
        json_t *calls = rows_matching(rows, "{'type':'call'}");
        ck_assert_uint_gt(json_array_size(calls), 0);
        assert_contains(row_dump(calls), " [async]");
    }
    rows_only(
        process_rows(run(ACCOUNT, "--format", "json", "--functions", "polls::plain", "--", app)),
        "{'type':'function'}");
}

TEST(a_function_that_is_also_inlined_gets_a_warning_if_the_view_names_it)
{
    const char *program = program_build("inlined.c");
    assert_contains(process_errors(run("xrayctl", "account", "--functions=check", "--", program)),
                    "check is also inlined");
    assert_contains(process_errors(run("xrayctl", "explain", "check", "--", program)),
                    "check is also inlined");
    assert_lacks(process_errors(run("xrayctl", "account", "--functions=main", "--", program)),
                 "inlined");
}
