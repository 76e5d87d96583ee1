/*
 * Numbers with units, as people type them: 64M, 64 MiB, 1.5g, 10,000, 500ms, 5µs, 2 seconds.
 * Options, filters and the configuration file all read them here, so all take the same spellings.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sizes are in bytes, with units that are powers of 1024. Durations are in nanoseconds. */
enum quantity_kind { QUANTITY_COUNT, QUANTITY_SIZE, QUANTITY_DURATION };

enum quantity_status {
    QUANTITY_OK,
    QUANTITY_MALFORMED,
    QUANTITY_NO_UNIT, /* A duration other than 0 needs one. */
    QUANTITY_UNKNOWN_UNIT,
    QUANTITY_TOO_LARGE, /* The value is then UINT64_MAX. */
};

struct quantity {
    enum quantity_status status;
    uint64_t value;
    bool was_rounded; /* Down, to a whole byte or nanosecond. */
    const char *unit; /* Where the unit starts in the text. */
};

/* `default_unit` is that of a bare number, such as "s". It may be NULL. */
struct quantity quantity_parse(enum quantity_kind kind, const char *text, const char *default_unit);
/* In the largest unit that gives a whole number. */
void quantity_format(enum quantity_kind kind, uint64_t value, char *text, size_t size);
/* Such as "a size such as 64 MiB". */
const char *quantity_describe(enum quantity_kind kind);
