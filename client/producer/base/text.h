/* Formatting and reading text without libc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Like snprintf, with only %s, %d (not negative) and %lx. False if the text was cut. */
__attribute__((format(printf, 3, 4))) bool text_format(char *text, size_t size_bytes,
                                                       const char *format, ...);

/* What follows `prefix`, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);

/* Skips blanks, then reads digits and moves past them. With none it gives 0. */
uint64_t text_number(const char **text, unsigned base);

/* The start of the next line, or NULL. */
const char *text_next_line(const char *text);

/* What follows `key` on the line that starts with it, as in /proc/self/status. "" if none does. */
const char *text_field(const char *text, const char *key);
uint64_t text_field_number(const char *text, const char *key, unsigned base);
