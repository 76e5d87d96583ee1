#include "proto/filter/payload.h"

#include "proto/base/pack.h"
#include "proto/base/utf8.h"
#include "proto/filter/json.h"
#include "proto/filter/value.h"

static bool copy_text(struct buffer *out, struct text text)
{
    return utf8_valid(text.data, text.size) && pack_str(out, text.size) == 0 &&
           pack_str_body(out, text.data, text.size) == 0;
}

static bool copy_key(struct text *input, struct buffer *out)
{
    struct value key;
    struct text text;
    char digits[VALUE_DIGITS_BYTES];
    return value_take(input, &key) && value_as_text(&key, digits, &text) && copy_text(out, text);
}

static bool copy_value(struct text *input, struct buffer *out, unsigned depth)
{
    const char *head = input->data;
    struct value value;
    if (!value_take(input, &value))
        return false;
    if (value.type == VALUE_STRING)
        return copy_text(out, value.text);
    if (value.type == VALUE_BYTES)
        return pack_bin(out, value.text.size) == 0 &&
               pack_bin_body(out, value.text.data, value.text.size) == 0;
    buffer_append(out, head, (size_t)(input->data - head));
    if (value.type != VALUE_ARRAY && value.type != VALUE_MAP)
        return true;
    if (depth == PAYLOAD_DEPTH_MAX)
        return false;
    for (size_t i = 0; i < value.count; i++) {
        if (value.type == VALUE_MAP && !copy_key(input, out))
            return false;
        if (!copy_value(input, out, depth + 1))
            return false;
    }
    return true;
}

static bool transcode(enum event_encoding encoding, struct text payload, struct buffer *out)
{
    switch (encoding) {
    case ENCODING_TEXT:
        return copy_text(out, payload);
    case ENCODING_JSON:
        return json_transcode(payload, out);
    case ENCODING_MSGPACK:
        return copy_value(&payload, out, 0) && payload.size == 0;
    default:
        return false;
    }
}

bool payload_decode(enum event_encoding encoding, const void *data, size_t size, struct buffer *out)
{
    size_t start = out->size;
    if (transcode(encoding, (struct text){data, size}, out) && !out->failed)
        return true;
    out->size = start;
    return false;
}
