/* Numbers with units, as people type them: 64M, 64 MiB, 1.5g, 10,000, 500ms, 2 seconds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sizes are in bytes, with units that are powers of 1024. Durations are in milliseconds. */
enum quantity_kind { QUANTITY_COUNT, QUANTITY_SIZE, QUANTITY_DURATION };

/* Returns false if `text` is not of that kind. A value that is too large becomes UINT64_MAX. */
bool quantity_parse(enum quantity_kind kind, const char *text, uint64_t *value);
/* In the largest unit that gives a whole number. */
void quantity_format(enum quantity_kind kind, uint64_t value, char *text, size_t size);
/* Such as "a size such as 64 MiB". */
const char *quantity_describe(enum quantity_kind kind);
