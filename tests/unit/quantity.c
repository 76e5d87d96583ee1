/* Numbers with units. */
#include "proto/base/quantity.h"
#include "support/test.h"

static const struct {
    const char *text;
    uint64_t ns;
} DURATIONS[] = {
    {"5min", 300000000000},
    {"5m", 300000000000},
    {"1h", 3600000000000},
    {"5µs", 5000},
    {"5μs", 5000},
    {"5 us", 5000},
    {".5s", 500000000},
    {"1.5 Seconds", 1500000000},
    {"1,500ms", 1500000000},
    {"0", 0},
    {"1.000000001s", 1000000001},
    {"18446744073709551615ns", UINT64_MAX},
};

TEST_WITH(every_spelling_of_a_duration_is_read_exactly, COUNT_OF(DURATIONS), TEST_TIMEOUT_S)
{
    struct quantity duration = quantity_parse(QUANTITY_DURATION, DURATIONS[_i].text, NULL);
    ck_assert_int_eq(duration.status, QUANTITY_OK);
    ck_assert_uint_eq(duration.value, DURATIONS[_i].ns);
    ck_assert(!duration.was_rounded);
}

TEST(a_bare_number_takes_the_default_unit_or_is_refused)
{
    ck_assert_uint_eq(quantity_parse(QUANTITY_DURATION, "2.5", "s").value, 2500000000);
    ck_assert_uint_eq(quantity_parse(QUANTITY_DURATION, "2ms", "s").value, 2000000);
    ck_assert_int_eq(quantity_parse(QUANTITY_DURATION, "2", NULL).status, QUANTITY_NO_UNIT);
}

TEST(each_fault_has_its_own_status)
{
    ck_assert_int_eq(quantity_parse(QUANTITY_DURATION, "-1s", NULL).status, QUANTITY_MALFORMED);
    ck_assert_int_eq(quantity_parse(QUANTITY_DURATION, ".", "s").status, QUANTITY_MALFORMED);
    ck_assert_int_eq(quantity_parse(QUANTITY_DURATION, "1,5s", NULL).status, QUANTITY_UNKNOWN_UNIT);
    ck_assert_int_eq(quantity_parse(QUANTITY_COUNT, "1.5", NULL).status, QUANTITY_UNKNOWN_UNIT);
    ck_assert_int_eq(quantity_parse(QUANTITY_SIZE, "16777216T", NULL).status, QUANTITY_TOO_LARGE);
    ck_assert(quantity_parse(QUANTITY_DURATION, "1.5ns", NULL).was_rounded);
}
