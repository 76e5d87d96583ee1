/* Telling UTF-8 from other bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character that `bytes` starts with, or 0 if it is not well formed. */
size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code_point);
bool utf8_valid(const void *bytes, size_t size);
/* Whether a terminal would act on the character rather than show it. */
bool utf8_is_control(uint32_t code_point);

/*
 * Copies a peer's text into `out` as a terminated UTF-8 string. NUL and malformed bytes become
 * `\xNN`, and what does not fit is cut between characters.
 */
void utf8_copy(char *out, size_t out_size, const void *bytes, size_t size);
