/* Names from linked binaries. The runtime, llvm-xray, nm and c++filt are the oracles. */
#include "symbols/fixture.h"

#include <inttypes.h>
#include <stdlib.h>

static const struct build {
    int clang;
    const char *flags[3];
} BUILDS[] = {
    {14, {"-pie"}},
    {19, {"-pie"}},
    {22, {"-pie"}},
    {19, {"-no-pie", "-fno-pic"}},
    {19, {"-pie", "-fuse-ld=lld"}},
    {22, {"-pie", "-fuse-ld=gold"}},
};

/* The program prints "id address" with the addresses at which it was loaded. */
static void assert_ids_are_the_runtimes(const struct symbols *table, const char *program)
{
    char *line = (char *)output_of(program);
    uint64_t base = 0;
    for (uint32_t id = 1; id <= table->count; id++) {
        ck_assert_uint_eq(strtoul(line, &line, 10), id);
        uint64_t address = strtoull(line, &line, 16);
        if (id == 1)
            base = address - table->functions[0].address;
        ck_assert_uint_eq(address - base, table->functions[id - 1].address);
    }
    ck_assert_uint_eq(base % 4096, 0);
    ck_assert_str_eq(line, "\n");
}

static void assert_names_are_cxxfilts(const struct symbols *table, const char *binary)
{
    const char *script = "nm \"$0\" | sed 's/ . / /' | c++filt";
    const char *symbols = output_of("sh", "-c", script, binary);
    ck_assert_uint_ge(table->count, 10);
    for (const struct symbol *f = table->functions; f < table->functions + table->count; f++)
        assert_contains(symbols, test_format("%016" PRIx64 " %s\n", f->address, f->name));
}

TEST_EACH(ids_are_the_runtimes_and_names_are_cxxfilts, BUILDS)
{
    const char *program = names_build(.clang = BUILDS[_i].clang, .flags = BUILDS[_i].flags);
    const struct symbols *table = load(program);
    ck_assert_pstr_eq(table->warning, NULL);
    assert_ids_are_the_runtimes(table, program);
    assert_names_are_cxxfilts(table, program);
    function_named(table, "db::Table::operator[](int) const");
    function_named(table, "core::fmt::write::h0123456789abcdef");
}

TEST_EACH(the_map_that_llvm_xray_extracts_gives_the_same_table, CLANG_VERSIONS)
{
    const char *program = names_build(.clang = CLANG_VERSIONS[_i], .flags = ARGS("-pie"));
    file_write_text("map.yaml",
                    output_of("llvm-xray-19", "extract", "--symbolize", "--no-demangle", program));
    const struct symbols *binary = load(program), *map = load("map.yaml");
    ck_assert_uint_eq(map->count, binary->count);
    for (uint32_t i = 0; i < map->count; i++) {
        const struct symbol *ours = &binary->functions[i], *theirs = &map->functions[i];
        ck_assert_uint_eq(ours->address, theirs->address);
        ck_assert_int_eq(ours->has_events, theirs->has_events);
        ck_assert_int_eq(ours->logs_argument, theirs->logs_argument);
        if (strcmp(theirs->name, "__internal_save") != 0)
            ck_assert_str_eq(ours->name, theirs->name);
    }
}

TEST(sleds_say_what_a_function_records)
{
    const struct symbols *table = load(names_build(.flags = ARGS("-pie")));
    const struct symbol *plain = function_named(table, "db::find(int)");
    ck_assert(plain->has_calls && !plain->has_events && !plain->logs_argument);
    ck_assert(function_named(table, "with_argument")->logs_argument);
    ck_assert(function_named(table, "with_event")->has_events);
}

TEST(of_two_aliases_the_public_name_is_chosen)
{
    const char *text = table_text(load(names_build(.flags = ARGS("-pie"))));
    assert_contains(text, " save\n");
    assert_lacks(text, "__internal_save");
}

TEST(a_shared_library_keeps_its_exported_names_when_stripped)
{
    const char *library =
        names_build(.clang = 22, .flags = ARGS("-shared", "-fPIC", "-fxray-shared", "-DLIBRARY"));
    assert_names_are_cxxfilts(load(library), library);
    output_of("strip", "-o", "stripped", library);
    const struct symbols *stripped = load("stripped");
    function_named(stripped, "db::find(int)");
    assert_lacks(table_text(stripped), "core::fmt::write");
    assert_contains(stripped->warning, "stand in for 1 of");
}

TEST_EACH(functions_that_gold_folded_have_all_their_names, CLANG_VERSIONS)
{
    const char *program =
        names_build(.clang = CLANG_VERSIONS[_i],
                    .flags = ARGS("-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"));
    const struct symbols *table = load(program);
    assert_contains(table->warning, "--icf");
    assert_lacks(table_text(table), " db::find(int)\n");
    assert_lacks(table_text(table), " db::twin(int)\n");
    function_named(table, "db::find(int) | db::twin(int) [folded]");
    function_named(table, "db::Table::Table()");

    file_write_text("map.yaml", output_of("llvm-xray-19", "extract", "--symbolize", program));
    const struct symbols *map = load("map.yaml");
    ck_assert_int_eq(function_named(table, "main") - table->functions,
                     function_named(map, "main") - map->functions);
}

/* No clang in Debian writes absolute addresses any more. */
static const char *const OLD_MAP_LINKS[][3] = {{"-fuse-ld=lld", "-pie"},
                                               {"-fuse-ld=lld", "-shared"},
                                               {"-fuse-ld=bfd", "-no-pie"},
                                               {"-fuse-ld=lld", "-m32"}};

TEST_EACH(entries_before_version_2_are_relocated, OLD_MAP_LINKS)
{
    file_write_text("old.S", ".macro function name\n"
                             ".text; .globl \\name; .type \\name, @function; \\name: ret\n"
                             ".section xray_instr_map, \"aw\"\n"
                             ".dc.a \\name, \\name; .byte 0, 1, 1, 0\n"
                             ".skip 2 * __SIZEOF_POINTER__ - 4\n"
                             ".endm\n"
                             "function _start\n"
                             "function second\n");
    output_of("clang-19", "-nostdlib", OLD_MAP_LINKS[_i][0], OLD_MAP_LINKS[_i][1], "old.S");
    const struct symbols *table = load("a.out");
    ck_assert_uint_eq(table->count, 2);
    ck_assert_str_eq(table->functions[0].name, "_start");
    ck_assert_str_eq(table->functions[1].name, "second");
}

TEST(a_map_section_has_addresses_for_names)
{
    const char *program = names_build(.flags = ARGS("-pie"));
    output_of("llvm-objcopy-19", "--only-section=xray_instr_map", "--strip-all",
              "--allow-broken-links", program, "section.elf");
    output_of("objcopy", "--only-section=xray_instr_map", "-Obinary", program, "section.bin");
    const struct symbols *whole = load(program), *elf = load("section.elf");
    const struct symbols *bare = load("section.bin");
    ck_assert_uint_eq(elf->count, whole->count);
    ck_assert_uint_eq(bare->count, whole->count);
    uint64_t start = whole->functions[0].address - bare->functions[0].address;
    for (uint32_t i = 0; i < whole->count; i++) {
        uint64_t address = whole->functions[i].address;
        ck_assert_str_eq(elf->functions[i].name, test_format("@(%" PRIx64 ")", address));
        ck_assert_str_eq(bare->functions[i].name, test_format("@(%" PRIx64 ")", address - start));
    }
    assert_contains(bare->warning, "no symbols");
}

TEST(a_binary_with_no_instrumentation_gives_an_empty_table)
{
    const struct symbols *table = load("/bin/sh");
    ck_assert_uint_eq(table->count, 0);
    ck_assert_ptr_null(find_lines(table));
}

TEST(an_elf_file_of_the_wrong_kind_is_named)
{
    output_of("objcopy", "--only-keep-debug", names_build(.flags = ARGS("-pie")), "app.debug");
    assert_contains(load_error(file_open("app.debug")), "it is a debug file");
    assert_contains(load_error(file_open(names_build(.flags = ARGS("-c")))), "an object file");
}
