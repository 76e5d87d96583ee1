#include "proto/filter/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool take_bytes(struct text *input, size_t size, struct text *bytes)
{
    if (size > input->size)
        return false;
    *bytes = (struct text){input->data, size};
    *input = (struct text){input->data + size, input->size - size};
    return true;
}

static bool take_big_endian(struct text *input, size_t size, uint64_t *number)
{
    struct text bytes;
    if (!take_bytes(input, size, &bytes))
        return false;
    *number = 0;
    for (size_t i = 0; i < size; i++)
        *number = *number << 8 | (uint8_t)bytes.data[i];
    return true;
}

static bool take_body(struct text *input, enum value_type type, size_t size, struct value *value)
{
    value->type = type;
    if (type != VALUE_ARRAY && type != VALUE_MAP)
        return take_bytes(input, size, &value->text);
    value->count = size;
    return size <= input->size;
}

static bool take_sized(struct text *input, enum value_type type, size_t width, struct value *value)
{
    uint64_t size;
    return take_big_endian(input, width, &size) && take_body(input, type, size, value);
}

static bool take_extension(struct text *input, size_t size, struct value *value)
{
    struct text type;
    return take_bytes(input, 1, &type) && take_body(input, VALUE_BYTES, size, value);
}

static bool take_signed(struct text *input, size_t width, struct value *value)
{
    uint64_t bits;
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    if (!take_big_endian(input, width, &bits))
        return false;
    value->type = bits & sign ? VALUE_NEGATIVE : VALUE_UNSIGNED;
    value->integer = (bits ^ sign) - sign;
    return true;
}

static bool take_real(struct text *input, size_t width, struct value *value)
{
    uint64_t bits;
    if (!take_big_endian(input, width, &bits))
        return false;
    value->type = width == sizeof(float) ? VALUE_FLOAT : VALUE_DOUBLE;
    memcpy(&value->real, &bits, sizeof bits);
    if (value->type == VALUE_FLOAT) {
        uint32_t low = (uint32_t)bits;
        float single;
        memcpy(&single, &low, sizeof low);
        value->real = single;
    }
    return true;
}

/* The formats from 0xc0 to 0xdf, whose first byte holds no part of the value. */
static bool take_tagged(struct text *input, unsigned tag, struct value *value)
{
    uint64_t size;
    switch (tag) {
    case 0xc0:
        *value = (struct value){.type = VALUE_NULL};
        return true;
    case 0xc2 ... 0xc3:
        *value = (struct value){.type = VALUE_BOOLEAN, .integer = tag & 1};
        return true;
    case 0xc4 ... 0xc6:
        return take_sized(input, VALUE_BYTES, 1U << (tag - 0xc4), value);
    case 0xc7 ... 0xc9:
        return take_big_endian(input, 1U << (tag - 0xc7), &size) &&
               take_extension(input, size, value);
    case 0xca ... 0xcb:
        return take_real(input, 4U << (tag - 0xca), value);
    case 0xcc ... 0xcf:
        value->type = VALUE_UNSIGNED;
        return take_big_endian(input, 1U << (tag - 0xcc), &value->integer);
    case 0xd0 ... 0xd3:
        return take_signed(input, 1U << (tag - 0xd0), value);
    case 0xd4 ... 0xd8:
        return take_extension(input, 1U << (tag - 0xd4), value);
    case 0xd9 ... 0xdb:
        return take_sized(input, VALUE_STRING, 1U << (tag - 0xd9), value);
    case 0xdc ... 0xdd:
        return take_sized(input, VALUE_ARRAY, 2U << (tag - 0xdc), value);
    case 0xde ... 0xdf:
        return take_sized(input, VALUE_MAP, 2U << (tag - 0xde), value);
    default:
        return false;
    }
}

bool value_take(struct text *input, struct value *value)
{
    uint64_t tag;
    if (!take_big_endian(input, 1, &tag))
        return false;
    switch (tag) {
    case 0x00 ... 0x7f:
        *value = (struct value){.type = VALUE_UNSIGNED, .integer = tag};
        return true;
    case 0x80 ... 0x8f:
        return take_body(input, VALUE_MAP, tag & 0xf, value);
    case 0x90 ... 0x9f:
        return take_body(input, VALUE_ARRAY, tag & 0xf, value);
    case 0xa0 ... 0xbf:
        return take_body(input, VALUE_STRING, tag & 0x1f, value);
    case 0xe0 ... 0xff:
        *value = (struct value){.type = VALUE_NEGATIVE, .integer = tag - 0x100};
        return true;
    default:
        return take_tagged(input, (unsigned)tag, value);
    }
}

static bool skip_values(struct text *input, size_t count)
{
    for (struct value value; count > 0; count--) {
        if (!value_take(input, &value))
            return false;
        if (value.type == VALUE_ARRAY)
            count += value.count;
        else if (value.type == VALUE_MAP)
            count += 2 * value.count;
    }
    return true;
}

static bool enter_array(struct text *input, size_t count, struct text key)
{
    size_t index = 0;
    for (size_t i = 0; i < key.size; i++) {
        if (key.data[i] < '0' || key.data[i] > '9' || index >= count)
            return false;
        index = index * 10 + (size_t)(key.data[i] - '0');
    }
    return key.size > 0 && index < count && skip_values(input, index);
}

static bool enter_map(struct text *input, size_t count, struct text key)
{
    bool found = false;
    for (struct text rest = *input; count > 0; count--) {
        struct value name;
        if (!value_take(&rest, &name) || name.type != VALUE_STRING)
            return false;
        if (name.text.size == key.size && memcmp(name.text.data, key.data, key.size) == 0) {
            *input = rest;
            found = true;
        }
        if (!skip_values(&rest, 1))
            return false;
    }
    return found;
}

bool value_enter(struct text *input, struct text key)
{
    struct value value;
    if (!value_take(input, &value))
        return false;
    if (value.type == VALUE_ARRAY)
        return enter_array(input, value.count, key);
    return value.type == VALUE_MAP && enter_map(input, value.count, key);
}

bool value_as_text(const struct value *value, char digits[VALUE_DIGITS_BYTES], struct text *text)
{
    int size;
    if (value->type == VALUE_STRING || value->type == VALUE_BYTES) {
        *text = value->text;
        return true;
    }
    if (value->type == VALUE_UNSIGNED)
        size = snprintf(digits, VALUE_DIGITS_BYTES, "%" PRIu64, value->integer);
    else if (value->type == VALUE_NEGATIVE)
        size = snprintf(digits, VALUE_DIGITS_BYTES, "%" PRId64, (int64_t)value->integer);
    else
        return false;
    *text = (struct text){digits, (size_t)size};
    return true;
}
