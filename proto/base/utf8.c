#include "proto/base/utf8.h"

#include <stdio.h>
#include <string.h>

size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code_point)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

    if (size == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;

    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

bool utf8_is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

bool utf8_valid(const void *bytes, size_t size)
{
    const uint8_t *text = bytes;
    uint8_t bits = 0;
    for (size_t at = 0; at < size; at++)
        bits |= text[at];
    for (size_t at = 0; bits >= 0x80 && at < size;) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(text + at, size - at, &code_point);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

void utf8_copy(char *out, size_t out_size, const void *bytes, size_t size)
{
    const uint8_t *text = bytes;
    size_t used = 0;
    for (size_t at = 0; at < size;) {
        uint32_t code_point = 0;
        size_t length = utf8_decode(text + at, size - at, &code_point);
        bool escaped = length == 0 || code_point == 0;
        size_t width = escaped ? strlen("\\xNN") : length;
        if (width >= out_size - used)
            break;
        if (escaped)
            snprintf(out + used, out_size - used, "\\x%02x", text[at]);
        else
            memcpy(out + used, text + at, length);
        used += width;
        at += escaped ? 1 : length;
    }
    out[used] = '\0';
}
