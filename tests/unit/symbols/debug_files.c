/* Stripped binaries, their debug files, and source lines. */
#include "fixture.h"

#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const BUILD_IDS[] = {"-Wl,--build-id=0xabcdef01", "-Wl,--build-id=none"};

/* Makes "app" and "app.debug", and gives the text of the table that they must give together. */
static const char *split_build(const char *build_id)
{
    const char *program = names_build(.flags = ARGS(build_id));
    output_of("objcopy", "--only-keep-debug", "--compress-debug-sections", program, "app.debug");
    output_of("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", program, "app");
    return table_text(load(program));
}

static void install(const char *file, const char *path)
{
    output_of("install", "-D", file, path);
}

static void assert_nameless(const struct symbols *table)
{
    ck_assert_uint_gt(table->count, 0);
    assert_contains(table->warning, "it is stripped");
    for (uint32_t i = 0; i < table->count; i++)
        assert_contains(table->functions[i].name, "@(");
}

/* Gives the text of the line of names.cc at which the table says that a function is defined. */
static const char *definition_of(const struct symbols *table, const char *name)
{
    struct source_line *lines = find_lines(table);
    ck_assert_ptr_nonnull(lines);
    test_defer(free, lines);
    struct source_line place = lines[function_named(table, name) - table->functions];
    ck_assert_pstr_eq(place.file, source_path("tests/programs/names.cc"));
    return output_of("sed", "-n", test_format("%up", place.line), place.file);
}

TEST_EACH(a_passed_debug_file_names_a_stripped_binary, BUILD_IDS)
{
    const char *expected = split_build(BUILD_IDS[_i]);
    assert_nameless(load("app"));
    ck_assert_ptr_null(find_lines(load("app")));
    const struct symbols *table = load("app", ".", "/bin/sh", "app.debug");
    ck_assert_str_eq(table_text(table), expected);
    assert_contains(definition_of(table, "db::twin(int)"), "int twin(int key)");
    assert_nameless(load("app"));
}

TEST_EACH(another_builds_debug_file_is_not_used, BUILD_IDS)
{
    split_build(BUILD_IDS[_i]);
    output_of("objcopy", "--only-keep-debug", names_build(.flags = ARGS("-pie")), "other.debug");
    install("other.debug", "root/.build-id/ab/cdef01.debug");
    install("other.debug", "root/app.debug");
    assert_nameless(load("app", "other.debug"));
}

static const char *const ROOT_PLACES[] = {".build-id/ab/cdef01.debug", "app.debug", NULL};

TEST_EACH(a_debug_file_is_found_below_a_root_as_soon_as_it_is_installed, ROOT_PLACES)
{
    const char *expected = split_build(BUILD_IDS[0]);
    const struct symbols *before = load("app");
    ck_assert_ptr_eq(load("app"), before);
    install("app.debug",
            test_format("root/%s", ROOT_PLACES[_i] ? ROOT_PLACES[_i] : scratch_path("app.debug")));
    const struct symbols *after = load("app");
    ck_assert_str_eq(table_text(after), expected);
    assert_contains(definition_of(after, "main"), "int main()");
    assert_nameless(before);
}

TEST(a_debug_link_cannot_lead_out_of_the_root)
{
    split_build(BUILD_IDS[0]);
    ck_assert_int_eq(mkdir("root", 0755), 0);
    file_write("link", "../app.debug\0\0\0\0\0\0\0", 20);
    output_of("objcopy", "--update-section", ".gnu_debuglink=link", "app");
    assert_nameless(load("app"));
}

TEST_EACH(lines_are_where_functions_are_defined, CLANG_VERSIONS)
{
    const struct symbols *table =
        load(names_build(.clang = CLANG_VERSIONS[_i], .flags = ARGS("-pie")));
    assert_contains(definition_of(table, "db::find(int)"), "int find(int key)");
    assert_contains(definition_of(table, "db::Table::Table()"), "Table::Table() : rows(3)");
}

TEST(lines_outlast_a_deployment_but_not_a_rewrite)
{
    const char *program = names_build(.flags = ARGS("-pie"));
    const struct symbols *replaced = load(file_copy(program, "app"));
    ck_assert_int_eq(unlink("app"), 0);
    assert_contains(definition_of(replaced, "main"), "int main()");

    const struct symbols *rewritten = load(file_copy(program, "app"));
    file_copy(names_build(.clang = 22, .flags = ARGS("-pie")), "app");
    ck_assert_ptr_null(find_lines(rewritten));
}

static const char *const SPELLINGS[][2] = {
    {"/src/build/debug", "/src/lib/app.c"},
    {"/src/./a//b/", "/src/lib/app.c"},
    {"/", "/lib/app.c"},
};

TEST_EACH(a_source_path_has_no_detours, SPELLINGS)
{
    file_write_text("app.c", "#line 1 \"./../../lib/app.c\"\nint main(void) { return 0; }\n");
    output_of("clang-19", "-g", test_format("-fdebug-compilation-dir=%s", SPELLINGS[_i][0]),
              "-fxray-instrument", "-fxray-instruction-threshold=1", "app.c", "-o", "app");
    struct source_line *lines = find_lines(load("app"));
    ck_assert_ptr_nonnull(lines);
    test_defer(free, lines);
    ck_assert_pstr_eq(lines[0].file, SPELLINGS[_i][1]);
}

static const char *const STRING_SECTIONS[] = {".debug_str", ".debug_line_str"};

TEST_EACH(debug_strings_that_lack_their_end_are_not_read, STRING_SECTIONS)
{
    const char *section = test_format("%s=strings", STRING_SECTIONS[_i]);
    output_of("objcopy", "--dump-section", section, names_build(.flags = ARGS("-pie")), "app");
    size_t size;
    char *strings = file_read("strings", &size);
    strings[size - 1] = 'x';
    file_write("strings", strings, size);
    output_of("objcopy", "--update-section", section, "app");
    ck_assert_ptr_null(find_lines(load("app")));
}

static int opens_watch(const char *path)
{
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    ck_assert_int_ge(inotify_add_watch(watch, path, IN_OPEN), 0);
    return watch;
}

static bool was_opened(int watch)
{
    struct inotify_event event;
    return read(watch, &event, sizeof event) > 0;
}

TEST(files_that_the_debug_information_names_are_not_opened)
{
    file_write_text("split.c", "int main(void)\n{\n    return 0;\n}\n");
    output_of("clang-19", "-g", "-gsplit-dwarf", "-fxray-instrument",
              "-fxray-instruction-threshold=1", "-c", "split.c");
    output_of("clang-19", "-fxray-instrument", "split.o", "-o", "app");
    const char *link = test_format("%s%c01234567890123456789", scratch_path("split.dwo"), 0);
    file_write("link", link, strlen(link) + 21);
    output_of("objcopy", "--add-section", ".gnu_debugaltlink=link", "app");

    int watch = opens_watch("split.dwo");
    struct source_line *lines = find_lines(load("app"));
    ck_assert(!was_opened(watch));
    ck_assert_ptr_nonnull(lines);
    ck_assert_pstr_eq(lines[0].file, scratch_path("split.c"));
    ck_assert_uint_eq(lines[0].line, 2);
    free(lines);
    close(file_open("split.dwo"));
    ck_assert(was_opened(watch));
}
