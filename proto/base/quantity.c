#include "proto/base/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/timebase.h"

enum { SPELLINGS_MAX = 6, FRACTION_DIGITS_MAX = 19, GROUP_DIGITS = 3 };

struct unit {
    enum quantity_kind kind;
    uint64_t scale;
    const char *spellings[SPELLINGS_MAX];
};

/* Each kind's are in falling order. The first spelling is the one that is printed. */
static const struct unit UNITS[] = {
    {QUANTITY_COUNT, 1, {""}},
    {QUANTITY_SIZE, (uint64_t)1 << 40, {"TiB", "TB", "Ti", "T"}},
    {QUANTITY_SIZE, 1 << 30, {"GiB", "GB", "Gi", "G"}},
    {QUANTITY_SIZE, 1 << 20, {"MiB", "MB", "Mi", "M"}},
    {QUANTITY_SIZE, 1 << 10, {"KiB", "KB", "Ki", "K"}},
    {QUANTITY_SIZE, 1, {"bytes", "byte", "B", ""}},
    {QUANTITY_DURATION, 86400 * NS_PER_SECOND, {"d", "day", "days"}},
    {QUANTITY_DURATION, 3600 * NS_PER_SECOND, {"h", "hour", "hours"}},
    {QUANTITY_DURATION, 60 * NS_PER_SECOND, {"min", "m", "mins", "minute", "minutes"}},
    {QUANTITY_DURATION, NS_PER_SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {QUANTITY_DURATION, NS_PER_MS, {"ms", "msec", "millisecond", "milliseconds"}},
    /* The micro sign and the Greek mu look alike, and keyboards give either. */
    {QUANTITY_DURATION, NS_PER_US, {"us", "µs", "μs", "usec", "microsecond", "microseconds"}},
    {QUANTITY_DURATION, 1, {"ns", "nsec", "nanosecond", "nanoseconds"}},
};
#define UNITS_END (UNITS + sizeof UNITS / sizeof UNITS[0])

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/* Stops growing once it is past 64 bits. */
static __uint128_t read_digits(const char **text, __uint128_t value)
{
    for (; isdigit((unsigned char)**text); ++*text)
        value = value > UINT64_MAX ? value : 10 * value + (unsigned)(**text - '0');
    return value;
}

/* A separator counts only before a group of three, so that "1,5" is not read as 15. */
static __uint128_t read_whole(const char **text)
{
    __uint128_t value = read_digits(text, 0);
    while (value > 0 && **text && strchr(",_' ", **text) &&
           count_digits(*text + 1) == GROUP_DIGITS) {
        ++*text;
        value = read_digits(text, value);
    }
    return value;
}

struct fraction {
    uint64_t numerator;
    uint64_t denominator;
    bool was_cut;
};

static struct fraction read_fraction(const char **text)
{
    struct fraction fraction = {.denominator = 1};
    for (size_t digits = 0; isdigit((unsigned char)**text); digits++, ++*text) {
        if (digits < FRACTION_DIGITS_MAX) {
            fraction.numerator = 10 * fraction.numerator + (unsigned)(**text - '0');
            fraction.denominator *= 10;
        } else {
            fraction.was_cut |= **text != '0';
        }
    }
    return fraction;
}

static const struct unit *unit_find(enum quantity_kind kind, const char *text)
{
    for (const struct unit *unit = UNITS; unit < UNITS_END; unit++)
        for (size_t i = 0; unit->kind == kind && i < SPELLINGS_MAX && unit->spellings[i]; i++)
            if (strcasecmp(text, unit->spellings[i]) == 0)
                return unit;
    return NULL;
}

struct quantity quantity_parse(enum quantity_kind kind, const char *text, const char *default_unit)
{
    if (count_digits(text + (*text == '.')) == 0)
        return (struct quantity){.status = QUANTITY_MALFORMED, .unit = text};
    __uint128_t whole = read_whole(&text);
    struct fraction fraction = {.denominator = 1};
    if (*text == '.' && kind != QUANTITY_COUNT) {
        text++;
        fraction = read_fraction(&text);
    }
    text += strspn(text, " \t");

    const struct unit *unit = unit_find(kind, *text || !default_unit ? text : default_unit);
    if (!unit && *text)
        return (struct quantity){.status = QUANTITY_UNKNOWN_UNIT, .unit = text};
    if (!unit) {
        bool is_zero = whole == 0 && fraction.numerator == 0;
        return (struct quantity){.status = is_zero ? QUANTITY_OK : QUANTITY_NO_UNIT, .unit = text};
    }
    __uint128_t part = (__uint128_t)fraction.numerator * unit->scale;
    __uint128_t value = whole * unit->scale + part / fraction.denominator;
    if (value > UINT64_MAX)
        return (struct quantity){QUANTITY_TOO_LARGE, UINT64_MAX, false, text};
    return (struct quantity){QUANTITY_OK, (uint64_t)value,
                             fraction.was_cut || part % fraction.denominator != 0, text};
}

void quantity_format(enum quantity_kind kind, uint64_t value, char *text, size_t size)
{
    const struct unit *unit = UNITS;
    while (unit->kind != kind || value % unit->scale != 0)
        unit++;
    const char *name = value > 0 ? unit->spellings[0] : "";
    snprintf(text, size, "%" PRIu64 "%s%s", value / unit->scale, *name ? " " : "", name);
}

const char *quantity_describe(enum quantity_kind kind)
{
    static const char *const descriptions[] = {
        [QUANTITY_COUNT] = "a whole number",
        [QUANTITY_SIZE] = "a size such as 64 MiB or 1.5G",
        [QUANTITY_DURATION] = "a time with its unit, such as 5 s or 500 ms",
    };
    return descriptions[kind];
}
