/*
 * JSON (RFC 8259) to msgpack, in one pass. Debian's C parsers either allocate a tree for each
 * document, or let malformed input through.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/filter/glob.h"

/*
 * Appends the value to `out`. Returns false, with part of a value
 * appended, unless the text is one JSON value within PAYLOAD_DEPTH_MAX.
 */
bool json_transcode(struct text json, struct buffer *out);

/* The value of a hexadecimal digit, or -1. */
static inline int hex_digit(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return (digit | 0x20) >= 'a' && (digit | 0x20) <= 'f' ? (digit | 0x20) - 'a' + 10 : -1;
}
