/* The numbers of a filter. Each function takes its tokens, or reports an error and returns false.
 */
#pragma once

#include "proto/filter/lexer.h"

/* Decimal or hexadecimal, from -2^63 to 2^64 - 1. A negative value is in two's complement. */
bool number_take_integer(struct lexer *lexer, uint64_t *value, bool *negative);
/* A number with a unit. Only 0 needs none. */
bool number_take_duration(struct lexer *lexer, uint64_t *duration_ns);
/* An integer, exactly, or the double that the same digits would give in JSON. */
bool number_take_real(struct lexer *lexer, long double *value);
