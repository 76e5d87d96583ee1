#include "fixture.h"

#include "daemon/symbols/reading.h"

#include <unistd.h>

static const char MAP[] =
    "---\n"
    "- { id: 1, address: 0x10, function: 0x10, kind: function-enter, function-name: main }\n"
    "- { id: 1, address: 0x18, function: 0x10, kind: function-exit, function-name: main }\n"
    "- { id: 7, address: 0x70, function: 0x70, kind: typed-event, function-name: 'gr\xc3\xb6n' }\n"
    "- { id: 3, address: 0x30, function: 0x30, kind: log-args-enter, function-name: _Z1fi }\n"
    "...\n";
static const char TABLE[] = "1 10 main\n3 30 f(int)\n7 70 gr\xc3\xb6n\n";

TEST(a_map_may_have_sparse_ids_in_any_order)
{
    file_write_text("map", MAP);
    const struct symbols *table = load("map");
    ck_assert_str_eq(table_text(table), TABLE);
    ck_assert_pstr_eq(table->warning, NULL);
    ck_assert_ptr_null(table->functions[1].name);
    ck_assert(table->functions[2].logs_argument);
    ck_assert(table->functions[6].has_events && !table->functions[6].has_calls);
}

static const char *const SAVES[] = {
    "sed 's/$/\\r/'",
    "printf '\\357\\273\\277'; cat",
    "iconv -f UTF-8 -t UTF-16",
    "echo '# From the release build'; sed 's/$/ # a note\\n/'",
    "grep '^- '",
    "sed 's/- { /- /; s/, /\\n  /g; s/ }//'",
    "sed 's/ }/, more: { of: [1, 2] } }/'",
    "sed 's/id: \\(.\\)/\"id\": \"\\1\"/'",
};

TEST_EACH(a_map_reads_the_same_however_it_was_saved, SAVES)
{
    file_write_text("plain", MAP);
    output_of("sh", "-c", test_format("{ %s; } <plain >map", SAVES[_i]));
    ck_assert_str_eq(table_text(load("map")), TABLE);
}

static size_t count_of(const char *text, size_t size, char wanted)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == wanted;
    return count;
}

/* In this process, since a reader for each byte would take seconds. */
TEST(a_map_that_is_cut_anywhere_gives_its_whole_entries)
{
    static const size_t functions_after[] = {0, 1, 1, 2, 3};
    for (size_t size = strlen("---"); size < sizeof MAP; size++) {
        file_write("map", MAP, size);
        int fd = file_open("map");
        struct symbols_request request = {&fd, 1, .memory_max_bytes = FIXTURE_MEMORY_BYTES};
        struct listing listing = {0};
        reading_run((struct reading_task){.kind = READING_NAMES}, &request, NULL, &listing);
        ck_assert_msg(!listing.failed, "cut at %zu: %s", size, listing.message);
        size_t named = 0;
        for (uint32_t i = 0; i < listing_count(&listing); i++)
            named += listing_rows(&listing)[i].text != 0;
        ck_assert_msg(named == functions_after[count_of(MAP, size, '}')], "cut at %zu", size);
        if (count_of(MAP, size, '{') > count_of(MAP, size, '}'))
            assert_contains(listing.message, "cut short");
        listing_release(&listing);
        close(fd);
    }
}

TEST(a_map_without_names_says_how_to_get_them)
{
    file_write_text("map", "- { id: 1, function: 0x41CAA0, function-name: '' }\n");
    const struct symbols *table = load("map");
    ck_assert_str_eq(table->functions[0].name, "@(41caa0)");
    assert_contains(table->warning, "--symbolize");
}

static const char *const FAULTS[][2] = {
    {"- { id: 1 }\n- { id: 2 ]\n- { id: 3 }\n", "line 2 of the YAML map"},
    {"- { id: 1 }\n- { id: -2 }\n", "line 2 of the YAML map: an entry needs an `id`"},
    {"- { id: 1, function: 1 }\n- { id: 1, function: 2 }\n", "at another address"},
    {"- { id: 16000000 }\n", "limit of 65536 KiB"},
    {"- { id: 1, a: [[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]] }\n", "nests too deeply"},
    {"- &a { id: 1 }\n- *a\n", "expected an entry"},
    {"---\nheader:\n  version: 3\n", "not the list of sleds"},
    {"#!/bin/sh\necho hello\n", "not an ELF binary"},
    {"\x1f\x8b\x08 compressed", "not an ELF binary"},
};

TEST_EACH(a_faulty_map_gets_an_error_with_its_cause, FAULTS)
{
    file_write_text("map", FAULTS[_i][0]);
    assert_contains(load_error(file_open("map")), FAULTS[_i][1]);
}
