#include "quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SPELLINGS_MAX = 5, FRACTION_DIGITS_MAX = 6, GROUP_DIGITS = 3 };

struct unit {
    enum quantity_kind kind;
    uint64_t scale;
    const char *spellings[SPELLINGS_MAX];
};

/* Each kind's are in falling order. A duration needs its unit, since either guess would do harm. */
static const struct unit UNITS[] = {
    {QUANTITY_COUNT, 1, {""}},
    {QUANTITY_SIZE, (uint64_t)1 << 40, {"TiB", "TB", "Ti", "T"}},
    {QUANTITY_SIZE, 1 << 30, {"GiB", "GB", "Gi", "G"}},
    {QUANTITY_SIZE, 1 << 20, {"MiB", "MB", "Mi", "M"}},
    {QUANTITY_SIZE, 1 << 10, {"KiB", "KB", "Ki", "K"}},
    {QUANTITY_SIZE, 1, {"bytes", "byte", "B", ""}},
    {QUANTITY_DURATION, 3600000, {"h", "hour", "hours"}},
    {QUANTITY_DURATION, 60000, {"min", "m", "mins", "minute", "minutes"}},
    {QUANTITY_DURATION, 1000, {"s", "sec", "secs", "second", "seconds"}},
    {QUANTITY_DURATION, 1, {"ms", "msec", "millisecond", "milliseconds"}},
};
#define UNITS_END (UNITS + sizeof UNITS / sizeof UNITS[0])

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

static uint64_t multiply_add(uint64_t value, uint64_t factor, uint64_t addend)
{
    bool overflows = __builtin_mul_overflow(value, factor, &value) ||
                     __builtin_add_overflow(value, addend, &value);
    return overflows ? UINT64_MAX : value;
}

static uint64_t read_digits(const char **text, uint64_t value)
{
    for (; isdigit((unsigned char)**text); ++*text)
        value = multiply_add(value, 10, (uint64_t)(**text - '0'));
    return value;
}

/* A separator counts only before a group of three, so that "1,5" is not read as 15. */
static uint64_t read_whole(const char **text)
{
    uint64_t value = read_digits(text, 0);
    while (value > 0 && **text && strchr(",_' ", **text) &&
           count_digits(*text + 1) == GROUP_DIGITS) {
        ++*text;
        value = read_digits(text, value);
    }
    return value;
}

static const struct unit *unit_find(enum quantity_kind kind, const char *text)
{
    for (const struct unit *unit = UNITS; unit < UNITS_END; unit++)
        for (size_t i = 0; unit->kind == kind && i < SPELLINGS_MAX && unit->spellings[i]; i++)
            if (strcasecmp(text, unit->spellings[i]) == 0)
                return unit;
    return NULL;
}

bool quantity_parse(enum quantity_kind kind, const char *text, uint64_t *value)
{
    if (count_digits(text) == 0)
        return false;
    uint64_t whole = read_whole(&text), numerator = 0, denominator = 1;
    if (*text == '.') {
        size_t digits = count_digits(++text);
        if (digits == 0 || digits > FRACTION_DIGITS_MAX || kind == QUANTITY_COUNT)
            return false;
        numerator = read_digits(&text, 0);
        while (digits-- > 0)
            denominator *= 10;
    }
    text += strspn(text, " \t");
    const struct unit *unit = unit_find(kind, text);
    if (unit)
        *value = multiply_add(whole, unit->scale, numerator * unit->scale / denominator);
    else if (whole == 0 && numerator == 0 && *text == '\0')
        *value = 0;
    else
        return false;
    return true;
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
