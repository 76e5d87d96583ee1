#include "proto/trace/captured.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/pack.h"
#include "proto/base/utf8.h"
#include "proto/trace/record.h"

#define CUT_MARK "…"

enum { X87_BYTES = 10 };

/* The double with the same shortest spelling, so that 0.1f is 0.1, and equals 0.1 in a filter. */
static double widen(float narrow)
{
    char digits[32];
    for (int precision = FLT_DIG; precision <= FLT_DECIMAL_DIG; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, (double)narrow);
        if (strtof(digits, NULL) == narrow)
            return strtod(digits, NULL);
    }
    return narrow;
}

static bool parse_real(const char *bytes, size_t size, double *real)
{
    union {
        float narrow;
        double plain;
        long double wide;
    } number = {.wide = 0};
    if (size != sizeof(float) && size != sizeof(double) &&
        (size != X87_BYTES || LDBL_MANT_DIG != 64))
        return false;
    memcpy(&number, bytes, size);
    *real = size == sizeof(float)    ? widen(number.narrow)
            : size == sizeof(double) ? number.plain
                                     : (double)number.wide;
    return true;
}

static bool parse_variant(struct captured *value, uint8_t *type)
{
    if (value->text_bytes < 2 || (uint8_t)value->text[0] > value->text_bytes - 2)
        return false;
    value->variant = value->text + 1;
    value->variant_bytes = (uint8_t)value->text[0];
    *type = (uint8_t)value->variant[value->variant_bytes];
    value->text += value->variant_bytes + 2;
    value->text_bytes -= value->variant_bytes + 2;
    return true;
}

bool captured_parse(const void *bytes, size_t size, struct captured *value)
{
    const uint8_t *head = bytes;
    if (size < CAPTURED_HEAD_BYTES || size > CAPTURED_MAX_BYTES || head[1] == 0 ||
        head[1] > CAPTURED_KEY_MAX_BYTES || head[1] > size - CAPTURED_HEAD_BYTES)
        return false;
    const char *key = (const char *)head + CAPTURED_HEAD_BYTES;
    *value = (struct captured){
        .key = key,
        .key_bytes = head[1],
        .text = key + head[1],
        .text_bytes = size - CAPTURED_HEAD_BYTES - head[1],
    };
    uint8_t type = head[0];
    if (type == CAPTURED_IN_VARIANT && !parse_variant(value, &type))
        return false;
    value->type = type <= CAPTURED_CUT_TEXT || (type == CAPTURED_LABEL && value->variant_bytes > 0)
                      ? type
                      : CAPTURED_NULL;
    if (value->type == CAPTURED_FLOAT)
        return parse_real(value->text, value->text_bytes, &value->real);
    if (value->type == CAPTURED_NULL || value->type >= CAPTURED_TEXT)
        return true;
    if (value->text_bytes != sizeof value->number)
        return false;
    memcpy(&value->number, value->text, sizeof value->number);
    return true;
}

bool captured_next(struct record_extra *list, struct captured *value)
{
    uint16_t size;
    if (list->size_bytes == 0)
        return false;
    const uint8_t *bytes = list->data;
    memcpy(&size, bytes, sizeof size);
    *list =
        (struct record_extra){bytes + sizeof size + size, list->size_bytes - sizeof size - size};
    return captured_parse(bytes + sizeof size, size, value);
}

size_t captured_store(const struct captured *value, uint8_t out[CAPTURED_MAX_BYTES])
{
    out[0] = (uint8_t)value->type;
    out[1] = value->key_bytes < CAPTURED_KEY_MAX_BYTES ? (uint8_t)value->key_bytes
                                                       : CAPTURED_KEY_MAX_BYTES;
    uint8_t *end = mempcpy(out + CAPTURED_HEAD_BYTES, value->key, out[1]);
    size_t room = CAPTURED_MAX_BYTES - (size_t)(end - out);
    if (value->type >= CAPTURED_TEXT)
        end = mempcpy(end, value->text, value->text_bytes < room ? value->text_bytes : room);
    else if (value->type == CAPTURED_FLOAT)
        end = mempcpy(end, &value->real, sizeof value->real);
    else if (value->type != CAPTURED_NULL)
        end = mempcpy(end, &value->number, sizeof value->number);
    return (size_t)(end - out);
}

static void pack_escaped(struct buffer *out, const char *bytes, size_t size, const char *ending)
{
    char text[CAPTURED_MAX_BYTES];
    utf8_copy(text, sizeof text, bytes, size);
    pack_str(out, strlen(text) + strlen(ending));
    buffer_append(out, text, strlen(text));
    buffer_append(out, ending, strlen(ending));
}

void captured_pack_key(struct buffer *out, const struct captured *value)
{
    pack_escaped(out, value->key, value->key_bytes, "");
}

static void spell(FILE *text, const struct captured *value)
{
    if (value->type == CAPTURED_UNSIGNED)
        fprintf(text, "%" PRIu64, value->number);
    else if (value->type == CAPTURED_SIGNED)
        fprintf(text, "%" PRId64, (int64_t)value->number);
    else if (value->type == CAPTURED_BOOLEAN)
        fputs(value->number ? "true" : "false", text);
    else if (value->type == CAPTURED_POINTER)
        fprintf(text, "0x%" PRIx64, value->number);
    else if (value->type == CAPTURED_FLOAT)
        fprintf(text, "%.*g", DBL_DIG, value->real);
    else if (value->type == CAPTURED_NULL && value->variant[value->variant_bytes - 1] == '(')
        fputs(CUT_MARK, text);
    else if (value->type == CAPTURED_LABEL)
        fwrite(value->text, 1, value->text_bytes, text);
    if (value->type != CAPTURED_TEXT && value->type != CAPTURED_CUT_TEXT)
        return;
    fputc('"', text);
    fwrite(value->text, 1, value->text_bytes, text);
    fputs(value->type == CAPTURED_CUT_TEXT ? CUT_MARK "\"" : "\"", text);
}

static void pack_in_variant(struct buffer *out, const struct captured *value)
{
    char bytes[CAPTURED_MAX_BYTES];
    FILE *text = fmemopen(bytes, sizeof bytes, "w");
    if (!text) {
        out->failed = true;
        return;
    }
    fwrite(value->variant, 1, value->variant_bytes, text);
    spell(text, value);
    for (size_t i = 0; i < value->variant_bytes; i++)
        if (value->variant[i] == '(')
            fputc(')', text);
    fflush(text);
    pack_escaped(out, bytes, (size_t)ftell(text), "");
    fclose(text);
}

void captured_pack_value(struct buffer *out, const struct captured *value)
{
    char address[sizeof "0xffffffffffffffff"];
    if (value->variant_bytes > 0) {
        pack_in_variant(out, value);
        return;
    }
    switch (value->type) {
    case CAPTURED_NULL:
        pack_nil(out);
        break;
    case CAPTURED_UNSIGNED:
        pack_uint64(out, value->number);
        break;
    case CAPTURED_SIGNED:
        pack_int64(out, (int64_t)value->number);
        break;
    case CAPTURED_BOOLEAN:
        pack_bool(out, value->number != 0);
        break;
    case CAPTURED_POINTER:
        (void)snprintf(address, sizeof address, "0x%" PRIx64, value->number);
        pack_text(out, address);
        break;
    case CAPTURED_FLOAT:
        pack_double(out, value->real);
        break;
    default:
        pack_escaped(out, value->text, value->text_bytes,
                     value->type == CAPTURED_CUT_TEXT ? CUT_MARK : "");
    }
}
