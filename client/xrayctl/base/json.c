#include "xrayctl/base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/base/utf8.h"

static size_t plain_length(const uint8_t *bytes, size_t size)
{
    size_t length = 0;
    while (length < size && bytes[length] >= ' ' && bytes[length] <= '~' && bytes[length] != '"' &&
           bytes[length] != '\\')
        length++;
    return length;
}

/* Returns how many bytes it took. */
static size_t put_character(struct buffer *out, const uint8_t *bytes, size_t size)
{
    uint32_t code_point = 0;
    size_t length = utf8_decode(bytes, size, &code_point);
    if (length == 0)
        text_put(out, "\\ufffd");
    else if (code_point == '"' || code_point == '\\')
        buffer_append(out, (char[]){'\\', (char)code_point}, 2);
    else if (code_point == '\n')
        text_put(out, "\\n");
    else if (utf8_is_control(code_point))
        text_printf(out, "\\u%04" PRIx32, code_point);
    else
        buffer_append(out, bytes, length);
    return length > 0 ? length : 1;
}

void json_put_bytes(struct buffer *out, const void *bytes, size_t size)
{
    const uint8_t *text = bytes;
    text_char(out, '"');
    for (size_t at = 0; at < size;) {
        size_t length = plain_length(text + at, size - at);
        buffer_append(out, text + at, length);
        at += length;
        if (at < size)
            at += put_character(out, text + at, size - at);
    }
    text_char(out, '"');
}

void json_put_string(struct buffer *out, const char *string)
{
    if (string)
        json_put_bytes(out, string, strlen(string));
    else
        text_put(out, "null");
}

void json_put_base64(struct buffer *out, const void *bytes, size_t size)
{
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    text_char(out, '"');
    for (size_t at = 0; at < size; at += 3) {
        uint8_t in[3] = {0};
        size_t length = size - at < 3 ? size - at : 3;
        memcpy(in, (const uint8_t *)bytes + at, length);
        char group[] = "====";
        for (size_t i = 0; i <= length; i++)
            group[i] = letters[(in[0] << 16 | in[1] << 8 | in[2]) >> (18 - 6 * i) & 63];
        buffer_append(out, group, 4);
    }
    text_char(out, '"');
}

/* With the fewest digits that read back as the same number. */
static void put_real(struct buffer *out, double value)
{
    char text[32] = "null";
    for (int digits = 15; isfinite(value) && digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    text_put(out, text);
}

/* NOLINTBEGIN(misc-no-recursion): msgpack-c unpacks no more than 32 levels. */
static void put_array(struct buffer *out, const msgpack_object_array *array)
{
    text_char(out, '[');
    for (uint32_t i = 0; i < array->size; i++) {
        json_key(out, NULL);
        json_put_value(out, &array->ptr[i]);
    }
    text_char(out, ']');
}

/* The daemon makes every key a string. Pairs with other keys have no place in JSON. */
static void put_map(struct buffer *out, const msgpack_object_map *map)
{
    text_char(out, '{');
    for (uint32_t i = 0; i < map->size; i++) {
        if (map->ptr[i].key.type != MSGPACK_OBJECT_STR)
            continue;
        json_key_escaped(out, map->ptr[i].key.via.str.ptr, map->ptr[i].key.via.str.size);
        json_put_value(out, &map->ptr[i].val);
    }
    text_char(out, '}');
}

void json_put_value(struct buffer *out, const msgpack_object *value)
{
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        text_put(out, value->via.boolean ? "true" : "false");
        break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        text_u64(out, value->via.u64);
        break;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        text_printf(out, "%" PRId64, value->via.i64);
        break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        put_real(out, value->via.f64);
        break;
    case MSGPACK_OBJECT_STR:
        json_put_bytes(out, value->via.str.ptr, value->via.str.size);
        break;
    case MSGPACK_OBJECT_BIN:
        json_put_base64(out, value->via.bin.ptr, value->via.bin.size);
        break;
    case MSGPACK_OBJECT_EXT:
        json_put_base64(out, value->via.ext.ptr, value->via.ext.size);
        break;
    case MSGPACK_OBJECT_ARRAY:
        put_array(out, &value->via.array);
        break;
    case MSGPACK_OBJECT_MAP:
        put_map(out, &value->via.map);
        break;
    default:
        text_put(out, "null");
    }
}
/* NOLINTEND(misc-no-recursion) */

static char last_byte(const struct buffer *out)
{
    return out->size > 0 ? (char)out->data[out->size - 1] : '\n';
}

void json_key(struct buffer *out, const char *key)
{
    char last = last_byte(out);
    if (last != '{' && last != '[' && last != ':' && last != '\n')
        text_char(out, ',');
    if (!key)
        return;
    text_char(out, '"');
    text_put(out, key);
    text_put(out, "\":");
}

void json_key_escaped(struct buffer *out, const void *key, size_t size)
{
    json_key(out, NULL);
    json_put_bytes(out, key, size);
    text_char(out, ':');
}

void json_object_begin(struct buffer *out, const char *key)
{
    json_key(out, key);
    text_char(out, '{');
}

void json_object_end(struct buffer *out)
{
    text_char(out, '}');
}

size_t json_array_begin(struct buffer *out, const char *key)
{
    size_t start = out->size;
    json_key(out, key);
    text_char(out, '[');
    return start;
}

void json_array_end(struct buffer *out)
{
    text_char(out, ']');
}

void json_array_end_or_omit(struct buffer *out, size_t start)
{
    if (last_byte(out) == '[')
        out->size = start;
    else
        json_array_end(out);
}

void json_keys_waits(struct buffer *out, struct waits waits, uint64_t duration_ns)
{
    if (!waits.is_known)
        return;
    waits = waits_within(waits, duration_ns);
    json_key_u64(out, "cpu_ns", waits_cpu_ns(waits, duration_ns));
    json_key_u64(out, "off_cpu_ns", waits_off_cpu_ns(waits));
    if (waits.unsplit_ns > 0)
        return;
    json_key_u64(out, "blocked_ns", waits.blocked_ns);
    json_key_u64(out, "preempted_ns", waits.preempted_ns);
}

void json_key_captured(struct buffer *out, const msgpack_object *captured)
{
    if (!captured)
        return;
    json_key(out, "captured");
    json_put_value(out, captured);
}

void json_key_string(struct buffer *out, const char *key, const char *string)
{
    json_key(out, key);
    json_put_string(out, string);
}

void json_key_u64(struct buffer *out, const char *key, uint64_t value)
{
    json_key(out, key);
    text_u64(out, value);
}

void json_key_bool(struct buffer *out, const char *key, bool value)
{
    json_key(out, key);
    text_put(out, value ? "true" : "false");
}

void json_key_flag(struct buffer *out, const char *key, bool value)
{
    if (value)
        json_key_bool(out, key, true);
}

void json_key_optional(struct buffer *out, const char *key, bool is_known, uint64_t value)
{
    if (is_known)
        json_key_u64(out, key, value);
    else
        json_key_string(out, key, NULL);
}

void json_key_printf(struct buffer *out, const char *key, const char *format, ...)
{
    json_key(out, key);
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(out, format, arguments);
    va_end(arguments);
}

void json_row_begin(struct buffer *out, const char *type, const struct process *process)
{
    text_char(out, '{');
    json_key_string(out, "type", type);
    if (process && process->host)
        json_key_string(out, "host", process->host);
    if (process)
        json_key_u64(out, "pid", process->pid);
}

void json_row_end(struct buffer *out)
{
    text_put(out, "}\n");
}

void json_keys_event(struct buffer *out, const struct process *process,
                     const struct record_row *event)
{
    if (event->kind == RECORD_TYPED_EVENT) {
        const struct event_type *type = process_event_type(process, event->id);
        json_key_u64(out, "event_type", event->id);
        if (type)
            json_key_string(out, "event_name", type->name);
    }
    if (utf8_valid(event->payload, event->size)) {
        json_key(out, "data");
        json_put_bytes(out, event->payload, event->size);
    } else {
        json_key(out, "data_base64");
        json_put_base64(out, event->payload, event->size);
    }
    if (event->value) {
        json_key(out, "value");
        json_put_value(out, event->value);
    }
}
