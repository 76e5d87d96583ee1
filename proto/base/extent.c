#include "proto/base/extent.h"

/* What follows a first byte: a count, then fixed bytes, then for each of the count so much. */
struct format {
    uint8_t count_bytes;
    uint8_t fixed_bytes;
    uint8_t values_each; /* If 0, it counts bytes. */
};

enum { FIRST_FORMAT = 0xc0, END_FORMAT = 0xe0 };

/* clang-format off */
static const struct format formats[END_FORMAT - FIRST_FORMAT] = {
    [0xc4 - FIRST_FORMAT] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0}, /* bin */
    {1, 1, 0}, {2, 1, 0}, {4, 1, 0}, /* ext */
    {0, 4, 0}, {0, 8, 0}, /* float */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0}, /* uint */
    {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0}, /* int */
    {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    {1, 0, 0}, {2, 0, 0}, {4, 0, 0}, /* str */
    {2, 0, 1}, {4, 0, 1}, /* array */
    {2, 0, 2}, {4, 0, 2}, /* map */
};
/* clang-format on */

size_t extent_of_value(const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    size_t values_left = 1;
    while (values_left > 0 && at + values_left <= size) {
        uint8_t first = bytes[at++];
        values_left--;
        if (first >= 0x80 && first < 0xa0) {
            values_left += (size_t)(first & 0x0f) * (first < 0x90 ? 2 : 1);
        } else if (first >= 0xa0 && first < FIRST_FORMAT) {
            at += first & 0x1f;
        } else if (first >= FIRST_FORMAT && first < END_FORMAT) {
            const struct format *format = &formats[first - FIRST_FORMAT];
            size_t count = 0;
            for (size_t i = 0; i < format->count_bytes && at + format->count_bytes <= size; i++)
                count = count << 8 | bytes[at + i];
            at += format->count_bytes + format->fixed_bytes + (format->values_each ? 0 : count);
            values_left += count * format->values_each;
        }
    }
    return at + values_left;
}
