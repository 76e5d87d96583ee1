#include "proto/filter/json.h"

#include <math.h>
#include <stdlib.h>

#include "proto/base/pack.h"
#include "proto/base/utf8.h"
#include "proto/filter/payload.h"

enum { HEAD_MAX_BYTES = 5, REPLACEMENT_CHARACTER = 0xfffd };

struct json {
    const char *at;
    const char *end;
    struct buffer *out;
};

static bool take(struct json *json, char expected)
{
    if (json->at == json->end || *json->at != expected)
        return false;
    json->at++;
    return true;
}

static bool take_word(struct json *json, const char *word)
{
    size_t size = strlen(word);
    if ((size_t)(json->end - json->at) < size || memcmp(json->at, word, size) != 0)
        return false;
    json->at += size;
    return true;
}

static void skip_space(struct json *json)
{
    while (take(json, ' ') || take(json, '\n') || take(json, '\t') || take(json, '\r'))
        continue;
}

static bool take_mark(struct json *json, char mark)
{
    skip_space(json);
    return take(json, mark);
}

static bool take_digits(struct json *json)
{
    const char *start = json->at;
    while (json->at < json->end && *json->at >= '0' && *json->at <= '9')
        json->at++;
    return json->at > start;
}

/* A head tells the size of its body, so it is packed after the body, and then moved before it. */
static bool move_head(struct buffer *out, size_t body_start, size_t body_end)
{
    uint8_t head[HEAD_MAX_BYTES];
    size_t head_size = out->size - body_end;
    if (out->failed)
        return false;
    memcpy(head, out->data + body_end, head_size);
    memmove(out->data + body_start + head_size, out->data + body_start, body_end - body_start);
    memcpy(out->data + body_start, head, head_size);
    return true;
}

static bool convert_integer(struct json *json, const char *digits, bool negative)
{
    uint64_t magnitude = 0;
    for (; digits < json->at; digits++) {
        if (__builtin_mul_overflow(magnitude, 10, &magnitude) ||
            __builtin_add_overflow(magnitude, *digits - '0', &magnitude))
            return false;
    }
    if (!negative)
        return pack_uint64(json->out, magnitude) == 0;
    return magnitude <= UINT64_C(1) << 63 && pack_int64(json->out, (int64_t)-magnitude) == 0;
}

static bool convert_real(struct json *json, const char *start)
{
    size_t size = (size_t)(json->at - start);
    char *terminated = (char *)buffer_reserve(json->out, size + 1);
    if (!terminated)
        return false;
    memcpy(terminated, start, size);
    terminated[size] = '\0';
    double real = strtod(terminated, NULL);
    return isfinite(real) && pack_double(json->out, real) == 0;
}

static bool take_number(struct json *json)
{
    const char *start = json->at;
    bool negative = take(json, '-');
    if (!take(json, '0') && !take_digits(json))
        return false;
    const char *whole_end = json->at;
    if (take(json, '.') && !take_digits(json))
        return false;
    if (take(json, 'e') || take(json, 'E')) {
        if (!take(json, '+'))
            take(json, '-');
        if (!take_digits(json))
            return false;
    }
    return (json->at == whole_end && convert_integer(json, start + negative, negative)) ||
           convert_real(json, start);
}

static bool take_code_unit(struct json *json, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = json->at < json->end ? hex_digit(*json->at++) : -1;
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    return true;
}

static void append_character(struct buffer *out, uint32_t character)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    size_t tail = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    uint8_t bytes[4];
    for (size_t i = tail; i > 0; i--, character >>= 6)
        bytes[i] = 0x80 | (character & 0x3f);
    bytes[0] = (uint8_t)(leads[tail] | character);
    buffer_append(out, bytes, tail + 1);
}

static bool take_unicode_escape(struct json *json)
{
    uint32_t character;
    if (!take_code_unit(json, &character))
        return false;
    uint32_t low;
    struct json ahead = *json;
    if ((character & 0xfc00) == 0xd800 && take_word(&ahead, "\\u") &&
        take_code_unit(&ahead, &low) && (low & 0xfc00) == 0xdc00) {
        character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
        *json = ahead;
    } else if ((character & 0xf800) == 0xd800) {
        character = REPLACEMENT_CHARACTER;
    }
    append_character(json->out, character);
    return true;
}

static bool take_escape(struct json *json)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++) {
        if (take(json, letters[i])) {
            buffer_append(json->out, &meanings[i], 1);
            return true;
        }
    }
    return take(json, 'u') && take_unicode_escape(json);
}

/* The opening quote has been taken. */
static bool take_string(struct json *json)
{
    size_t start = json->out->size;
    for (;;) {
        const char *at = json->at;
        while (at < json->end && *at != '"' && *at != '\\' && (uint8_t)*at >= ' ')
            at++;
        buffer_append(json->out, json->at, (size_t)(at - json->at));
        json->at = at;
        if (take(json, '"'))
            break;
        if (!take(json, '\\') || !take_escape(json))
            return false;
    }
    size_t end = json->out->size;
    pack_str(json->out, end - start);
    return move_head(json->out, start, end);
}

static bool take_value(struct json *json, unsigned depth);

/* The opening bracket has been taken. */
static bool take_container(struct json *json, char closer, unsigned depth)
{
    size_t start = json->out->size;
    size_t count = 0;
    if (depth > PAYLOAD_DEPTH_MAX)
        return false;
    for (; !take_mark(json, closer); count++) {
        if (count > 0 && !take(json, ','))
            return false;
        if (closer == '}' && !(take_mark(json, '"') && take_string(json) && take_mark(json, ':')))
            return false;
        if (!take_value(json, depth))
            return false;
    }
    size_t end = json->out->size;
    if (closer == '}')
        pack_map(json->out, count);
    else
        pack_array(json->out, count);
    return move_head(json->out, start, end);
}

static bool take_value(struct json *json, unsigned depth)
{
    if (take_mark(json, '"'))
        return take_string(json);
    if (take(json, '{'))
        return take_container(json, '}', depth + 1);
    if (take(json, '['))
        return take_container(json, ']', depth + 1);
    if (take_word(json, "true"))
        return pack_true(json->out) == 0;
    if (take_word(json, "false"))
        return pack_false(json->out) == 0;
    if (take_word(json, "null"))
        return pack_nil(json->out) == 0;
    return take_number(json);
}

bool json_transcode(struct text text, struct buffer *out)
{
    if (text.size == 0)
        return false;
    struct json json = {text.data, text.data + text.size, out};
    if (!take_value(&json, 0))
        return false;
    skip_space(&json);
    /* A C program may well log a string with its terminator. */
    take(&json, '\0');
    return json.at == json.end && utf8_valid(text.data, text.size);
}
