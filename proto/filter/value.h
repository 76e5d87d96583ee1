/*
 * The msgpack values inside a payload, read in place and one head at a time. msgpack-c's
 * unpacker builds a tree, and allocates as much as a count in the input asks for.
 */
#pragma once

#include "proto/filter/glob.h"

enum value_type {
    VALUE_NULL,
    VALUE_BOOLEAN,
    VALUE_UNSIGNED,
    VALUE_NEGATIVE,
    VALUE_FLOAT,
    VALUE_DOUBLE,
    VALUE_STRING,
    VALUE_BYTES, /* Also the body of an extension. */
    VALUE_ARRAY,
    VALUE_MAP,
};

struct value {
    enum value_type type;
    union {
        uint64_t integer; /* Two's complement if negative; 0 or 1 for a boolean. */
        double real;
        struct text text;
        size_t count; /* Of the elements, or pairs, that follow. */
    };
};

enum { VALUE_DIGITS_BYTES = 24 };

/* Takes the next head off `input`. Returns false if it is cut short or is not msgpack. */
bool value_take(struct text *input, struct value *value);

/*
 * Moves `input` from a map to the value of `key`, or from an array to the element whose index
 * `key` spells. Of equal keys the last counts, as it does for those who read the frames.
 */
bool value_enter(struct text *input, struct text key);

/* The text of a string or of bytes, or an integer written into `digits`. False for the rest. */
bool value_as_text(const struct value *value, char digits[VALUE_DIGITS_BYTES], struct text *text);
