#include "proto/filter/number.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/filter/json.h"

static const struct unit {
    const char *name;
    uint64_t ns;
} units[] = {
    {"ns", 1},         {"us", NS_PER_US},    {"µs", NS_PER_US},         {"μs", NS_PER_US},
    {"ms", NS_PER_MS}, {"s", NS_PER_SECOND}, {"m", 60 * NS_PER_SECOND},
};

enum scan { SCAN_OK, SCAN_MALFORMED, SCAN_TOO_LARGE };

static enum scan scan_integer(struct text text, uint64_t *value, bool *negative)
{
    size_t at = text.data[0] == '-';
    int base = 10;
    if (text.size > at + 2 && text.data[at] == '0' && (text.data[at + 1] | 0x20) == 'x') {
        base = 16;
        at += 2;
    }
    uint64_t magnitude = 0;
    for (; at < text.size; at++) {
        int digit = hex_digit(text.data[at]);
        if (digit < 0 || digit >= base)
            return SCAN_MALFORMED;
        if (__builtin_mul_overflow(magnitude, base, &magnitude) ||
            __builtin_add_overflow(magnitude, digit, &magnitude))
            return SCAN_TOO_LARGE;
    }
    *negative = text.data[0] == '-' && magnitude > 0;
    *value = *negative ? -magnitude : magnitude;
    return *negative && magnitude > UINT64_C(1) << 63 ? SCAN_TOO_LARGE : SCAN_OK;
}

bool number_take_integer(struct lexer *lexer, uint64_t *value, bool *negative)
{
    struct text text = lexer_take(lexer).text;
    enum scan result = scan_integer(text, value, negative);
    return result == SCAN_OK ||
           lexer_fail(lexer, text.data, "'%s' %s", excerpt(text).text,
                      result == SCAN_TOO_LARGE ? "does not fit in 64 bits" : "is not an integer");
}

bool number_take_real(struct lexer *lexer, long double *value)
{
    struct text text = lexer_take(lexer).text;
    uint64_t integer;
    bool negative;
    if (scan_integer(text, &integer, &negative) == SCAN_OK) {
        *value = negative ? (long double)(int64_t)integer : (long double)integer;
        return true;
    }
    struct excerpt digits = excerpt(text);
    char *end;
    double real = strtod(digits.text, &end);
    *value = real;
    return ((size_t)(end - digits.text) == text.size && isfinite(real)) ||
           lexer_fail(lexer, text.data, "'%s' is not a plain number, such as 42 or 0.5",
                      digits.text);
}

/* A decimal is digits / scale. */
struct decimal {
    uint64_t digits;
    uint64_t scale;
    bool overflowed;
    size_t size;
};

static struct decimal scan_decimal(struct text text)
{
    struct decimal decimal = {.scale = 1};
    for (bool fraction = false; decimal.size < text.size; decimal.size++) {
        char next = text.data[decimal.size];
        if (next == '.' && !fraction) {
            fraction = true;
            continue;
        }
        if (next < '0' || next > '9')
            break;
        decimal.overflowed |=
            __builtin_mul_overflow(decimal.digits, 10, &decimal.digits) ||
            __builtin_add_overflow(decimal.digits, next - '0', &decimal.digits) ||
            __builtin_mul_overflow(decimal.scale, fraction ? 10 : 1, &decimal.scale);
    }
    return decimal;
}

static uint64_t unit_ns(struct text name)
{
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (text_is(name, units[i].name))
            return units[i].ns;
    }
    return 0;
}

bool number_take_duration(struct lexer *lexer, uint64_t *duration_ns)
{
    struct text text = lexer_take(lexer).text;
    struct decimal decimal = scan_decimal(text);
    struct text unit = {text.data + decimal.size, text.size - decimal.size};
    if (unit.size == 0 && lexer->token.kind == TOKEN_WORD && unit_ns(lexer->token.text))
        unit = lexer_take(lexer).text;
    if (text.data[0] == '-')
        return lexer_fail(lexer, text.data, "a duration cannot be negative");
    if (unit.size == 0 && decimal.digits > 0)
        return lexer_fail(lexer, text.data,
                          "a duration needs a unit (ns, us, ms, s or m), as in %sms",
                          excerpt(text).text);
    if (unit.size > 0 && !unit_ns(unit))
        return lexer_fail(lexer, unit.data, "unknown unit '%s': the units are ns, us, ms, s and m",
                          excerpt(unit).text);
    __uint128_t scaled = (__uint128_t)decimal.digits * unit_ns(unit);
    if (decimal.overflowed || scaled / decimal.scale > UINT64_MAX)
        return lexer_fail(lexer, text.data, "this duration does not fit in 64 bits of nanoseconds");
    if (scaled % decimal.scale != 0)
        return lexer_fail(lexer, text.data, "a duration is a whole number of nanoseconds");
    *duration_ns = (uint64_t)(scaled / decimal.scale);
    return true;
}
