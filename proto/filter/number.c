#include "proto/filter/number.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/quantity.h"
#include "proto/filter/json.h"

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

/* `unit` is a word that follows the number, or empty. */
static struct quantity duration_parse(struct text number, struct text unit, size_t *unit_at)
{
    char text[256];
    int size = snprintf(text, sizeof text, "%.*s%.*s", (int)number.size, number.data,
                        (int)unit.size, unit.data);
    if (size >= (int)sizeof text)
        return (struct quantity){.status = QUANTITY_TOO_LARGE};
    struct quantity duration = quantity_parse(QUANTITY_DURATION, text, NULL);
    *unit_at = (size_t)(duration.unit - text);
    return duration;
}

bool number_take_duration(struct lexer *lexer, uint64_t *duration_ns)
{
    struct text text = lexer_take(lexer).text;
    if (text.data[0] == '-')
        return lexer_fail(lexer, text.data, "a duration cannot be negative");
    size_t unit_at = 0;
    struct quantity duration = duration_parse(text, (struct text){"", 0}, &unit_at);
    if (unit_at == text.size && lexer->token.kind == TOKEN_WORD) {
        struct quantity joined = duration_parse(text, lexer->token.text, &unit_at);
        if (joined.status != QUANTITY_UNKNOWN_UNIT) {
            duration = joined;
            lexer_take(lexer);
        }
    }

    if (duration.status == QUANTITY_NO_UNIT)
        return lexer_fail(lexer, text.data,
                          "a duration needs a unit (ns, us, ms, s, m or h), as in %sms",
                          excerpt(text).text);
    if (duration.status == QUANTITY_TOO_LARGE)
        return lexer_fail(lexer, text.data, "this duration does not fit in 64 bits of nanoseconds");
    if (duration.status != QUANTITY_OK)
        return lexer_fail(lexer, text.data + unit_at,
                          "unknown unit '%s': the units are ns, us, ms, s, m and h",
                          excerpt((struct text){text.data + unit_at, text.size - unit_at}).text);
    if (duration.was_rounded)
        return lexer_fail(lexer, text.data, "a duration is a whole number of nanoseconds");
    *duration_ns = duration.value;
    return true;
}
