/*
 * One captured value, as a trace holds it. It names and describes itself, so a recording needs no
 * binary: a byte for its type, a byte for the size of its key, the key, and then the value.
 *
 * A value may lie in a *variant* of a Rust enum. Its type is then CAPTURED_IN_VARIANT, and after
 * the key come the size of the variant's text, that text, the real type, and the value. The text is
 * what stands before the value, such as "Ok(Some(", or else all that there is to show, such as
 * "None".
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CAPTURED_HEAD_BYTES = 2,
    CAPTURED_KEY_MAX_BYTES = 128,
    CAPTURED_VARIANT_MAX_BYTES = 94,
    CAPTURED_MAX_BYTES = 1400,          /* Room for a text of which every byte was escaped. */
    CAPTURED_LIST_MAX_BYTES = 32 << 10, /* For the values of one record. */
};

/* The values are stored in recordings. */
enum captured_type {
    CAPTURED_NULL,     /* No bytes. */
    CAPTURED_UNSIGNED, /* These four have eight bytes. */
    CAPTURED_SIGNED,
    CAPTURED_BOOLEAN,
    CAPTURED_POINTER,
    CAPTURED_FLOAT, /* 4, 8 or 10 bytes. */
    CAPTURED_TEXT,
    CAPTURED_CUT_TEXT, /* The start of a longer one. */
    CAPTURED_IN_VARIANT,
    CAPTURED_LABEL, /* Only in a variant, where the name of an enum's value has no quotes. */
};

struct buffer;
struct record_extra;

/* The texts point into the bytes that were parsed, and may be any bytes. */
struct captured {
    enum captured_type type;
    const char *key;
    size_t key_bytes;
    uint64_t number;
    double real;
    const char *text;
    size_t text_bytes;
    const char *variant;
    size_t variant_bytes;
};

/* False if the bytes are malformed. A type from a later release reads as null. */
bool captured_parse(const void *bytes, size_t size, struct captured *value);
/* Takes the first value off a list, in which each follows its size as a uint16_t. */
bool captured_next(struct record_extra *list, struct captured *value);
/* The reverse of parsing, for a value in no variant. What does not fit is cut. Returns the size. */
size_t captured_store(const struct captured *value, uint8_t out[CAPTURED_MAX_BYTES]);

/*
 * Both append msgpack, in which all text is UTF-8. A pointer becomes text such as "0x7ffc10", and
 * a text that was cut ends with "…". A value in a variant becomes text such as "Some(7)".
 */
void captured_pack_key(struct buffer *out, const struct captured *value);
void captured_pack_value(struct buffer *out, const struct captured *value);
