/* The small values that all parts share: times, histograms, maps and text. */
#include <stdlib.h>

#include "proto/base/histogram.h"
#include "proto/base/id_map.h"
#include "proto/base/timebase.h"
#include "proto/base/utf8.h"
#include "support/random.h"
#include "support/test.h"

TEST(ticks_become_the_nanoseconds_that_division_gives)
{
    static const uint64_t rates[] = {1, 5678, NS_PER_SECOND, 2596122000, 3000000000, 3500000000};
    struct random random = random_start(0);
    for (size_t i = 0; i < 20000; i++) {
        uint64_t rate = rates[i % COUNT_OF(rates)];
        uint64_t ticks = i % 2 ? rate * random_below(&random, 1000) : random_below(&random, rate);
        struct timebase timebase = timebase_from_rate(rate);
        ck_assert(timebase_span_ns(&timebase, ticks) == (__uint128_t)ticks * NS_PER_SECOND / rate);
    }
}

TEST(unix_time_runs_both_ways_from_the_anchor)
{
    struct timebase timebase = timebase_from_anchor(2 * NS_PER_SECOND, 1000, 5000);
    ck_assert_uint_eq(timebase_time_ns(&timebase, 1200), 5100);
    ck_assert_uint_eq(timebase_time_ns(&timebase, 800), 4900);
}

TEST(buckets_cover_every_value_once)
{
    ck_assert_uint_eq(histogram_bucket_low(0), 0);
    for (uint32_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        ck_assert_uint_eq(histogram_bucket(histogram_bucket_low(bucket)), bucket);
        ck_assert_uint_eq(histogram_bucket(histogram_bucket_high(bucket)), bucket);
        if (bucket > 0)
            ck_assert_uint_eq(histogram_bucket_low(bucket), histogram_bucket_high(bucket - 1) + 1);
    }
    ck_assert_uint_eq(histogram_bucket_high(HISTOGRAM_BUCKETS - 1), UINT64_MAX);
}

static int value_compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

TEST_WITH(percentiles_of_a_histogram_are_within_two_percent, 30, TEST_TIMEOUT_S)
{
    struct random random = random_start(_i);
    size_t count = 1 + random_below(&random, _i < 10 ? 10 : 5000);
    uint64_t *values = test_alloc(count * sizeof *values);
    struct histogram histogram = {0};
    for (size_t i = 0; i < count; i++) {
        values[i] = random_next(&random) >> (20 + random_below(&random, 40));
        ck_assert(histogram_widen(&histogram, histogram_bucket(values[i])));
        histogram.counts[histogram_bucket(values[i]) - histogram.first]++;
    }
    qsort(values, count, sizeof *values, value_compare);

    for (unsigned percent = 0; percent < 100; percent++) {
        uint64_t exact = values[count * percent / 100];
        uint64_t found = histogram_percentile(&histogram, percent, values[0], values[count - 1]);
        ck_assert_uint_le(found > exact ? found - exact : exact - found, exact / 50);
    }
    histogram_release(&histogram);
}

TEST(an_id_map_agrees_with_an_array_through_puts_and_removals)
{
    struct random random = random_start(0);
    struct id_map map = {0};
    static void *model[300];
    for (size_t step = 0; step < 5000; step++) {
        uint64_t id = random_below(&random, COUNT_OF(model));
        model[id] = random_below(&random, 2) ? &model[step % COUNT_OF(model)] : NULL;
        if (model[id])
            ck_assert(id_map_put(&map, id << 32 | id, model[id]));
        else
            id_map_remove(&map, id << 32 | id);

        size_t count = 0, wrong = 0;
        for (uint64_t other = 0; other < COUNT_OF(model); other++) {
            count += model[other] != NULL;
            wrong += id_map_get(&map, other << 32 | other) != model[other];
        }
        ck_assert(wrong == 0 && map.count == count);
    }
    id_map_release(&map, NULL);
}

TEST(overlong_forms_surrogates_and_cut_characters_are_not_utf8)
{
    static const char *const bad[] = {"\xc0\x80",         "\xe0\x9f\xbf", "\xed\xa0\x80",
                                      "\xf4\x90\x80\x80", "\xe2\x82",     "\x80"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert(!utf8_valid(bad[i], strlen(bad[i])));
    ck_assert(utf8_valid("a\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf", 10));
}

TEST(a_copy_of_text_escapes_bad_bytes_and_cuts_between_characters)
{
    char text[12];
    utf8_copy(text, sizeof text, "a\0\xff", 3);
    ck_assert_str_eq(text, "a\\x00\\xff");
    utf8_copy(text, sizeof text, "123456789\xe2\x82\xac", 12);
    ck_assert_str_eq(text, "123456789");
}
