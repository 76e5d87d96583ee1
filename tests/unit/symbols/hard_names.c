/* Names that take more than a symbol table and libiberty. */
#include "fixture.h"

#include <stdlib.h>

static const char *build(const char *name, const char *source, int clang, const char *const *flags)
{
    file_write_text(name, source);
    return program_build(scratch_path(name), .clang = clang, .flags = flags,
                         .without_producer = true);
}

static const int CXX20_CLANGS[] = {19, 22};

TEST_EACH(constrained_templates_are_demangled, CXX20_CLANGS)
{
    const struct symbols *table = load(build("a.cc",
                                             "template <class T> concept Any = true;\n"
                                             "template <Any T> T twice(T x) { return x + x; }\n"
                                             "template <auto N> int fixed() { return N; }\n"
                                             "int main() { return twice(0) + fixed<0>(); }\n",
                                             CXX20_CLANGS[_i], ARGS("-std=c++20", "-O0")));
    function_named(table, "int twice<int>(int)");
    function_named(table, "int fixed<0>()");
    ck_assert_ptr_null(table->warning);
}

TEST(a_stripped_binary_is_named_from_its_gnu_debugdata)
{
    const char *program = names_build();
    output_of("objcopy", "--only-keep-debug", program, "mini");
    output_of("xz", "mini");
    output_of("strip", "-o", "bare", program);
    output_of("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "bare", "app");
    ck_assert_str_eq(table_text(load("app")), table_text(load(program)));
    ck_assert_ptr_null(load("app")->warning);

    output_of("truncate", "-s", "-40", "mini.xz");
    output_of("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "bare", "damaged");
    assert_contains(load("damaged")->warning, ".gnu_debugdata is damaged");
}

TEST(functions_that_lld_folded_have_all_their_names_and_aliases_do_not)
{
    const struct symbols *table =
        load(names_build(.flags = ARGS("-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")));
    function_named(table, "db::find(int) | db::twin(int) [folded]");
    function_named(table, "db::Table::Table()");
    function_named(table, "save");
}

static const char *origins_of(const struct symbols *table, const char *name)
{
    const char *all = "";
    for (uint32_t i = 0; i < table->count; i++) {
        const struct symbol *function = &table->functions[i];
        if (strcmp(function->name, name) == 0)
            all = test_format("%s[%s]", all, function->origin ? function->origin : "");
    }
    return all;
}

TEST(static_functions_of_one_name_are_told_apart_by_their_files)
{
    file_write_text("b.c", "static void init(void) {}\nvoid b(void) { init(); }\n");
    file_write_text("c.c", "void init(void) {}\n");
    const struct symbols *table =
        load(build("a.c", "static void init(void) {}\nint main(void) { init(); }\n", 19,
                   ARGS("-O0", "b.c", "c.c")));
    ck_assert_str_eq(origins_of(table, "init"), "[a.c][b.c][]");
    ck_assert_str_eq(origins_of(table, "main"), "[]");

    file_write_text("map.yaml", "- { id: 1, function: 0x10, function-name: init }\n"
                                "- { id: 2, function: 0x20, function-name: init }\n");
    ck_assert_str_eq(origins_of(load("map.yaml"), "init"), "[@(10)][@(20)]");
}

TEST(debug_information_that_cannot_be_read_gets_a_warning)
{
    const char *program = names_build();
    output_of("llvm-objcopy-19", "--compress-debug-sections=zstd", program, "packed");
    struct source_line *lines = find_lines(load("packed"));
    if (!lines)
        assert_contains(lines_warning, "zstd");
    free(lines);

    file_write_text("junk", "this is no DWARF at all");
    output_of("objcopy", "--update-section", ".debug_info=junk", program, "damaged");
    ck_assert_ptr_null(find_lines(load("damaged")));
    assert_contains(lines_warning, "debug information is damaged");
}

TEST(another_build_with_the_same_size_and_time_stamp_is_never_mistaken)
{
    const char *first =
        build("a.c", "int read_only(void) { return 1; }", 19, ARGS("-shared", "-Wl,--build-id"));
    output_of("cp", first, "plugin");
    output_of("touch", "-d", "@0", "plugin");
    const struct symbols *old = load("plugin");
    const char *second =
        build("b.c", "int wipe_disk(void) { return 2; }", 19, ARGS("-shared", "-Wl,--build-id"));
    output_of("cp", second, "plugin");
    output_of("touch", "-d", "@0", "plugin");
    function_named(old, "read_only");
    function_named(load("plugin"), "wipe_disk");
    ck_assert_ptr_null(find_lines(old));
    assert_contains(lines_warning, "changed");
}
