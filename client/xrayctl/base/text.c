#include "xrayctl/base/text.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <wchar.h>

#include "proto/base/timebase.h"
#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"

void text_vprintf(struct buffer *out, const char *format, va_list given)
{
    for (size_t room = 128;;) {
        char *at = (char *)buffer_reserve(out, room);
        if (!at)
            return;
        va_list arguments;
        va_copy(arguments, given);
        int size = vsnprintf(at, room, format, arguments);
        va_end(arguments);
        if (size < (int)room) {
            out->size += size > 0 ? (size_t)size : 0;
            return;
        }
        room = (size_t)size + 1;
    }
}

void text_printf(struct buffer *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(out, format, arguments);
    va_end(arguments);
}

void text_spaces(struct buffer *out, size_t count)
{
    uint8_t *at = buffer_reserve(out, count);
    if (at) {
        memset(at, ' ', count);
        out->size += count;
    }
}

/* The eight decimal digits of `value` as bytes from 0 to 9, the first in the lowest. */
static uint64_t eight_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | value % 10000 << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens | (twos - 10 * tens) << 8;
}

static char *write_digits(char *at, uint64_t value, bool padded)
{
    uint64_t digits = eight_digits(value);
    unsigned zeros = padded ? 0 : (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    digits = (digits | UINT64_C(0x3030303030303030)) >> 8 * zeros;
    memcpy(at, &digits, sizeof digits);
    return at + sizeof digits - zeros;
}

char *text_write_u64(char *at, uint64_t value)
{
    const uint64_t group = 100000000;
    if (value < group)
        return write_digits(at, value, false);
    uint64_t upper = value / group;
    if (upper >= group)
        at = write_digits(at, upper / group, false);
    at = write_digits(at, upper % group, upper >= group);
    return write_digits(at, value % group, true);
}

void text_u64(struct buffer *out, uint64_t value)
{
    char *at = (char *)buffer_reserve(out, TEXT_U64_BYTES);
    if (at)
        out->size += (size_t)(text_write_u64(at, value) - at);
}

size_t text_width(uint32_t code_point)
{
    locale_t utf8 = code_point < 0x80 ? NULL : newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    if (!utf8)
        return 1;
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)code_point);
    uselocale(before);
    freelocale(utf8);
    return width < 0 ? 1 : (size_t)width;
}

static void escape_byte(struct buffer *out, uint8_t byte)
{
    static const char hex[] = "0123456789abcdef";
    if (byte == '\n' || byte == '\t' || byte == '\r')
        text_put(out, byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : "\\r");
    else
        buffer_append(out, (char[]){'\\', 'x', hex[byte >> 4], hex[byte & 15]}, 4);
}

/* Each of `special` gets `mark` before it. */
static void escape(struct buffer *out, const uint8_t *bytes, size_t size, const char *special,
                   char mark)
{
    size_t at = 0;
    while (!*special && at < size && bytes[at] >= ' ' && bytes[at] <= '~')
        at++;
    buffer_append(out, bytes, at);
    while (at < size) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(bytes + at, size - at, &code_point);
        if (length == 0 || utf8_is_control(code_point)) {
            escape_byte(out, bytes[at++]);
            continue;
        }
        if (*special && strchr(special, bytes[at]))
            text_char(out, mark);
        buffer_append(out, bytes + at, length);
        at += length;
    }
}

void text_escaped(struct buffer *out, const void *bytes, size_t size)
{
    escape(out, bytes, size, "", 0);
}

void text_name(struct buffer *out, const char *name)
{
    text_escaped(out, name, strlen(name));
}

void text_column(struct buffer *out, const char *name, int width)
{
    size_t at = out->size;
    text_name(out, name);
    for (uint32_t code_point = 0; at < out->size && !out->failed;) {
        at += utf8_decode(out->data + at, out->size - at, &code_point);
        width -= (int)text_width(code_point);
    }
    text_spaces(out, 2 + (size_t)(width > 0 ? width : 0));
}

void text_quoted(struct buffer *out, const void *bytes, size_t size)
{
    text_char(out, '"');
    escape(out, bytes, size, "\"\\", '\\');
    text_char(out, '"');
}

void text_csv(struct buffer *out, const char *string)
{
    char first = string[strspn(string, " ")];
    text_put(out, first && strchr("=+-@", first) ? "\"'" : "\"");
    escape(out, (const uint8_t *)string, strlen(string), "\"", '"');
    text_char(out, '"');
}

struct short_text text_duration(uint64_t ns, bool ticks)
{
    static const char *const units[][4] = {{" ns", " us", " ms", " s"},
                                           {" ticks", "k ticks", "M ticks", "G ticks"}};
    uint64_t scale = 1;
    size_t unit = 0;
    for (; ns >= 1000 * scale - scale / 2 && unit < 3; unit++)
        scale *= 1000;
    unsigned decimals = unit == 0 ? 0 : 2;
    uint64_t step = unit == 0 ? 1 : scale / 100;
    for (; decimals > 0 && ns >= 1000 * step - step / 2; decimals--)
        step *= 10;

    struct short_text result;
    char *end = text_write_u64(result.text, ns / step + (2 * (ns % step) >= step));
    if (decimals > 0) {
        memmove(end - decimals + 1, end - decimals, decimals);
        *(end++ - decimals) = '.';
    }
    memcpy(end, units[ticks][unit], strlen(units[ticks][unit]) + 1);
    return result;
}

struct short_text text_count(uint64_t count)
{
    char digits[TEXT_U64_BYTES];
    size_t size = (size_t)(text_write_u64(digits, count) - digits);
    struct short_text result = {0};
    for (size_t i = 0, at = 0; i < size; i++) {
        if (i > 0 && (size - i) % 3 == 0)
            result.text[at++] = ',';
        result.text[at++] = digits[i];
    }
    return result;
}

static struct short_text with_microseconds(struct short_text seconds, uint64_t ns)
{
    char digits[TEXT_U64_BYTES];
    write_digits(digits, ns % NS_PER_SECOND / NS_PER_US, true);
    char *end = strchr(seconds.text, '\0');
    *end = '.';
    *(char *)mempcpy(end + 1, digits + 2, 6) = '\0';
    return seconds;
}

struct short_text text_seconds(uint64_t ns)
{
    struct short_text result;
    *text_write_u64(result.text, ns / NS_PER_SECOND) = '\0';
    return with_microseconds(result, ns);
}

struct short_text text_date(uint64_t unix_ns)
{
    time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
    struct tm local = {0};
    struct short_text result = {""};
    strftime(result.text, sizeof result.text, "%F %T", localtime_r(&seconds, &local));
    return result;
}

struct short_text text_time_of_day(uint64_t unix_ns)
{
    /* A million lines may fall within one second, and the time zone is slow to consult. */
    static _Thread_local struct {
        time_t seconds;
        struct short_text text;
    } last = {.seconds = -1};

    time_t seconds = (time_t)(unix_ns / NS_PER_SECOND);
    if (seconds != last.seconds) {
        struct tm local = {0};
        localtime_r(&seconds, &local);
        strftime(last.text.text, sizeof last.text.text, "%H:%M:%S", &local);
        last.seconds = seconds;
    }
    return with_microseconds(last.text, unix_ns);
}

char *text_finish(struct buffer *out)
{
    text_char(out, '\0');
    return allocated(out->failed ? NULL : out->data);
}

uint64_t text_number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}
