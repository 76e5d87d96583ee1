#include "producer/base/text.h"

#include <stdarg.h>

static const char DIGITS[] = "0123456789abcdef";

/* Writes backwards from the terminator at `end`. */
static const char *number_format(char *end, uint64_t number, unsigned base)
{
    do
        *--end = DIGITS[number % base];
    while ((number /= base) > 0);
    return end;
}

bool text_format(char *text, size_t size_bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = 0;
    while (*format) {
        char room[24] = {*format++};
        const char *part = room;
        char conversion = room[0] == '%' ? *format++ : '\0';
        if (conversion == 's') {
            part = va_arg(arguments, const char *);
        } else if (conversion == 'd') {
            part = number_format(&room[sizeof room - 1], va_arg(arguments, unsigned), 10);
        } else if (conversion == 'l') {
            part = number_format(&room[sizeof room - 1], va_arg(arguments, unsigned long), 16);
            format++;
        }
        for (; *part && length < size_bytes; part++)
            text[length++] = *part;
    }
    va_end(arguments);
    text[length < size_bytes ? length : size_bytes - 1] = '\0';
    return length < size_bytes;
}

const char *text_after(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++) {
        if (*text != *prefix)
            return NULL;
    }
    return text;
}

uint64_t text_number(const char **text, unsigned base)
{
    while (**text == ' ' || **text == '\t')
        ++*text;
    for (uint64_t number = 0;; ++*text) {
        unsigned digit = 0;
        while (digit < base && DIGITS[digit] != **text)
            digit++;
        if (digit == base)
            return number;
        number = number * base + digit;
    }
}

const char *text_next_line(const char *text)
{
    while (*text && *text != '\n')
        text++;
    return *text && text[1] ? text + 1 : NULL;
}

const char *text_field(const char *text, const char *key)
{
    for (; text; text = text_next_line(text)) {
        const char *value = text_after(text, key);
        if (value)
            return value;
    }
    return "";
}

uint64_t text_field_number(const char *text, const char *key, unsigned base)
{
    const char *value = text_field(text, key);
    return text_number(&value, base);
}
