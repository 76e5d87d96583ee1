/* Appends text to a buffer: numbers, units, and users' bytes made safe for a terminal. */
#pragma once

#include <stdarg.h>

#include "proto/base/buffer.h"

static inline void text_put(struct buffer *out, const char *string)
{
    buffer_append(out, string, strlen(string));
}

static inline void text_char(struct buffer *out, char character)
{
    buffer_append(out, &character, 1);
}

__attribute__((format(printf, 2, 3))) void text_printf(struct buffer *out, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_vprintf(struct buffer *out, const char *format,
                                                        va_list given);
/* Terminates the text and returns it. It stays the buffer's. Exits if memory has run out. */
char *text_finish(struct buffer *out);
void text_spaces(struct buffer *out, size_t count);
void text_u64(struct buffer *out, uint64_t value);

enum { TEXT_U64_BYTES = 20 };
/* Writes `value` at `at`, which has room for TEXT_U64_BYTES, and returns its end. */
char *text_write_u64(char *at, uint64_t value);

/* Control characters, marks that reorder text and malformed bytes become `\n` or `\xNN`. */
void text_escaped(struct buffer *out, const void *bytes, size_t size);
/* The same for a string. */
void text_name(struct buffer *out, const char *name);
/* The same, padded to `width` and followed by two spaces. */
void text_column(struct buffer *out, const char *name, int width);
/* In double quotes, with quotes and backslashes escaped too. */
void text_quoted(struct buffer *out, const void *bytes, size_t size);
/* A quoted CSV field that a spreadsheet will not take for a formula. */
void text_csv(struct buffer *out, const char *string);

/* The decimal number that follows the first `key` in the text, or 0. */
uint64_t text_number_after(const char *text, const char *key);

/* How many columns a terminal gives the character. */
size_t text_width(uint32_t code_point);

struct short_text {
    char text[32];
};

/* Three digits and a unit: "812 ns", "1.50 ms". With `ticks`, "1.50k ticks". */
struct short_text text_duration(uint64_t ns, bool ticks);
/* "1,234,567" */
struct short_text text_count(uint64_t count);
/* "12.345678" */
struct short_text text_seconds(uint64_t ns);
/* The local date and time: "2026-03-01 14:03:07". */
struct short_text text_date(uint64_t unix_ns);
/* The local time of day: "14:03:07.123456". */
struct short_text text_time_of_day(uint64_t unix_ns);
