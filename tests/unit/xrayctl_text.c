#include <inttypes.h>
#include <stdio.h>

#include "support/random.h"
#include "support/test.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"

static const char *taken(struct buffer *out)
{
    const char *text = test_format("%.*s", (int)out->size, out->data);
    buffer_release(out);
    return text;
}

static void check_number(uint64_t value)
{
    char ours[TEXT_U64_BYTES + 1];
    char expected[TEXT_U64_BYTES + 1];
    *text_write_u64(ours, value) = '\0';
    snprintf(expected, sizeof expected, "%" PRIu64, value);
    if (strcmp(ours, expected) != 0)
        test_fail("%s came out as %s", expected, ours);
}

TEST(numbers_are_written_as_printf_does)
{
    struct random random = random_start(0);
    for (uint64_t value = 0; value < 20000; value++)
        check_number(value);
    for (uint64_t power = 1, i = 0; i < 20; i++, power *= 10) {
        check_number(power - 1);
        check_number(power);
    }
    for (int i = 0; i < 200000; i++)
        check_number(random_next(&random) >> random_below(&random, 64));
    check_number(UINT64_MAX);
}

TEST(durations_have_three_digits_and_a_unit)
{
    ck_assert_str_eq(text_duration(0, false).text, "0 ns");
    ck_assert_str_eq(text_duration(999, false).text, "999 ns");
    ck_assert_str_eq(text_duration(9996, false).text, "10.0 us");
    ck_assert_str_eq(text_duration(1004, false).text, "1.00 us");
    ck_assert_str_eq(text_duration(99950, false).text, "100 us");
    ck_assert_str_eq(text_duration(UINT64_MAX, true).text, "18446744074G ticks");
    ck_assert_str_eq(text_seconds(12000345678).text, "12.000345");
    ck_assert_str_eq(text_duration(999600, false).text, "1.00 ms");
    ck_assert_str_eq(text_duration(4000000000000, false).text, "4000 s");
    ck_assert_str_eq(text_duration(1500, true).text, "1.50k ticks");
    ck_assert_str_eq(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

TEST(nothing_that_a_terminal_acts_on_gets_through)
{
    static const char bytes[] = "é\033\n\x7f\xc2\x9b\xe2\x80\xa8\xff\"\\\0";
    struct buffer out = {0};
    text_quoted(&out, bytes, sizeof bytes - 1);
    ck_assert_str_eq(taken(&out), "\"é\\x1b\\n\\x7f\\xc2\\x9b\\xe2\\x80\\xa8\\xff\\\"\\\\\\x00\"");
    json_put_bytes(&out, bytes, sizeof bytes - 1);
    ck_assert_str_eq(taken(&out), "\"é\\u001b\\n\\u007f\\u009b\\u2028\\ufffd\\\"\\\\\\u0000\"");
}

TEST(a_csv_field_is_never_a_formula)
{
    struct buffer out = {0};
    text_csv(&out, " =1+1");
    text_csv(&out, "@(41caa0)");
    text_csv(&out, "f(\"a\", b)");
    text_csv(&out, "");
    ck_assert_str_eq(taken(&out), "\"' =1+1\"\"'@(41caa0)\"\"f(\"\"a\"\", b)\"\"\"");
}

TEST(base64_is_padded)
{
    struct buffer out = {0};
    for (size_t size = 0; size <= 4; size++)
        json_put_base64(&out, "\xff\xfe\x00\x01", size);
    ck_assert_str_eq(taken(&out), "\"\"\"/w==\"\"//4=\"\"//4A\"\"//4AAQ==\"");
}

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
#define TABLE "storage::Table<storage::Key<unsigned long>, storage::Policy<storage::Lru, "

static const char *const SHORTENED[][2] = {
    {"db::find<int>(int)", "db::find<int>(int)"},
    {"db::find(" STRING " const&)", "db::find(std::string const&)"},
    {"sum(std::vector<" STRING ", std::allocator<" STRING " > > const&)",
     "sum(std::vector<std::string> const&)"},
    {TABLE "64ul> >::get(int) const", "storage::Table<…>::get(int) const"},
    {TABLE "64ul> >::operator<<(int)", "storage::Table<…>::operator<<(int)"},
    {TABLE "64ul> >::operator->()", "storage::Table<…>::operator->()"},
    {"<hashbrown::raw::RawTable<(usize, alloc::string::String)> as core::ops::Drop>::drop",
     "<hashbrown::raw::RawTable<…> as core::ops::Drop>::drop"},
    {"unsigned long long storage::size_in_bytes<" TABLE "1ul> > >(int)",
     "storage::size_in_bytes<…>(int)"},
    {"run(int, long)::" TABLE "1ul> >::get<int>()", "run(int, long)::storage::Table<…>::get<…>()"},
    {"(anonymous namespace)::f(int)", "(anon)::f(int)"},
    {TABLE "cut", "storage::Table<storage::Key<…>, storage::Policy<storage::Lru, cut"},
};

TEST_EACH(long_names_are_shortened, SHORTENED)
{
    struct short_names names = {0};
    ck_assert_str_eq(short_names_get(&names, SHORTENED[_i][0]), SHORTENED[_i][1]);
    short_names_release(&names);
}

TEST(different_names_never_share_a_spelling)
{
    static const char *const whole[] = {
        TABLE "1ul> >::get(int)", TABLE "1ul> >::get(long)", TABLE "2ul> >::get(int)",
        TABLE "3ul> >::get(int)", "f(" STRING ")",           "f(std::string)",
    };
    struct short_names names = {0};
    for (size_t i = 0; i < COUNT_OF(whole); i++)
        for (size_t j = 0; j <= i; j++)
            ck_assert((strcmp(short_names_get(&names, whole[j]),
                              short_names_get(&names, whole[i])) == 0) == (i == j));
    short_names_release(&names);
}
