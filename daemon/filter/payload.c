#include "filter/payload.h"

#include "filter/json.h"
#include "filter/value.h"
#include "proto/utf8.h"

static int append(void *out, const char *bytes, size_t size)
{
    buffer_append(out, bytes, size);
    return 0;
}

static bool pack_text(msgpack_packer *packer, struct text text)
{
    return utf8_valid(text.data, text.size) && msgpack_pack_str(packer, text.size) == 0 &&
           msgpack_pack_str_body(packer, text.data, text.size) == 0;
}

static bool copy_key(struct text *input, msgpack_packer *packer)
{
    struct value key;
    struct text text;
    char digits[VALUE_DIGITS_BYTES];
    return value_take(input, &key) && value_as_text(&key, digits, &text) && pack_text(packer, text);
}

static bool copy_value(struct text *input, msgpack_packer *packer, unsigned depth)
{
    const char *head = input->data;
    struct value value;
    if (!value_take(input, &value))
        return false;
    if (value.type == VALUE_STRING)
        return pack_text(packer, value.text);
    if (value.type == VALUE_BYTES)
        return msgpack_pack_bin(packer, value.text.size) == 0 &&
               msgpack_pack_bin_body(packer, value.text.data, value.text.size) == 0;
    buffer_append(packer->data, head, (size_t)(input->data - head));
    if (value.type != VALUE_ARRAY && value.type != VALUE_MAP)
        return true;
    if (depth == PAYLOAD_DEPTH_MAX)
        return false;
    for (size_t i = 0; i < value.count; i++) {
        if (value.type == VALUE_MAP && !copy_key(input, packer))
            return false;
        if (!copy_value(input, packer, depth + 1))
            return false;
    }
    return true;
}

static bool transcode(enum event_encoding encoding, struct text payload, msgpack_packer *packer)
{
    switch (encoding) {
    case ENCODING_TEXT:
        return pack_text(packer, payload);
    case ENCODING_JSON:
        return json_transcode(payload, packer);
    case ENCODING_MSGPACK:
        return copy_value(&payload, packer, 0) && payload.size == 0;
    default:
        return false;
    }
}

bool payload_decode(enum event_encoding encoding, const void *data, size_t size, struct buffer *out)
{
    size_t start = out->size;
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, append);
    if (transcode(encoding, (struct text){data, size}, &packer) && !out->failed)
        return true;
    out->size = start;
    return false;
}
