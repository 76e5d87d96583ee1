#include "xrayctl/formats/rows/yaml_scalar.h"

#include <ctype.h>

#include "proto/base/utf8.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/text.h"

enum quoting { QUOTING_NONE, QUOTING_SINGLE, QUOTING_DOUBLE };

struct text_left {
    const uint8_t *at;
    const uint8_t *end;
};

/* Passes over `limit` characters of `set` at most, and returns how many there were. */
static size_t pass_over(struct text_left *text, const char *set, size_t limit)
{
    size_t count = 0;
    for (; count < limit && text->at < text->end && *text->at && strchr(set, *text->at); count++)
        text->at++;
    return count;
}

static bool is_number(struct text_left text)
{
    static const char digits[] = "0123456789";
    if (text.end - text.at > 2 && text.at[0] == '0' && (text.at[1] == 'x' || text.at[1] == 'o')) {
        text.at += 2;
        pass_over(&text, text.at[-1] == 'x' ? "0123456789abcdefABCDEF" : "01234567", SIZE_MAX);
        return text.at == text.end;
    }
    size_t count = pass_over(&text, digits, SIZE_MAX);
    if (pass_over(&text, ".", 1))
        count += pass_over(&text, digits, SIZE_MAX);
    if (pass_over(&text, "eE", 1)) {
        pass_over(&text, "+-", 1);
        if (pass_over(&text, digits, SIZE_MAX) == 0)
            return false;
    }
    return count > 0 && text.at == text.end;
}

static bool is_keyword(const uint8_t *bytes, size_t size)
{
    static const char keywords[][6] = {"null", "Null", "NULL",  "true",  "True",
                                       "TRUE", ".nan", ".NaN",  ".NAN",  ".inf",
                                       ".Inf", ".INF", "false", "False", "FALSE"};
    if (size != 4 && size != 5)
        return false;
    for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++)
        if (strlen(keywords[i]) == size && memcmp(keywords[i], bytes, size) == 0)
            return true;
    return false;
}

static enum quoting quoting_for(const uint8_t *bytes, size_t size, enum yaml_use use)
{
    bool plain = size > 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = bytes[i];
        if (byte > '~' || (byte < ' ' && (byte != '\t' || use != YAML_LIKE_LLVM)))
            return QUOTING_DOUBLE;
        plain = plain && (isalnum(byte) || strchr(use == YAML_STRICT ? "_-^. " : "_-^. ,\t", byte));
    }
    plain = plain && !strchr("-, \t", bytes[0]) && !isspace(bytes[size - 1]) &&
            !is_keyword(bytes, size) && !is_number((struct text_left){bytes, bytes + size});
    return plain ? QUOTING_NONE : QUOTING_SINGLE;
}

static void write_single_quoted(struct buffer *out, const uint8_t *bytes, size_t size)
{
    text_char(out, '\'');
    for (const uint8_t *quote; size > 0 && (quote = memchr(bytes, '\'', size));) {
        size_t length = (size_t)(quote - bytes) + 1;
        buffer_append(out, bytes, length);
        text_char(out, '\'');
        bytes += length;
        size -= length;
    }
    buffer_append(out, bytes, size);
    text_char(out, '\'');
}

/* The letter that follows a backslash to stand for the character, or 0. */
static char escape_letter(uint32_t character)
{
    static const struct {
        uint32_t character;
        char letter;
    } letters[] = {{'\\', '\\'}, {'"', '"'},  {0, '0'},    {'\a', 'a'},   {'\b', 'b'},
                   {'\t', 't'},  {'\n', 'n'}, {'\v', 'v'}, {'\f', 'f'},   {'\r', 'r'},
                   {0x1b, 'e'},  {0x85, 'N'}, {0xa0, '_'}, {0x2028, 'L'}, {0x2029, 'P'}};
    for (size_t i = 0; i < sizeof letters / sizeof *letters; i++)
        if (letters[i].character == character)
            return letters[i].letter;
    return 0;
}

/* Unicode's controls, format characters, private use areas and non-characters. */
static bool is_invisible(uint32_t character)
{
    static const uint32_t ranges[][2] = {
        {0, 0x1f},          {0x80, 0x9f},       {0x600, 0x605},     {0x61c, 0x61c},
        {0x6dd, 0x6dd},     {0x70f, 0x70f},     {0x890, 0x891},     {0x8e2, 0x8e2},
        {0x180e, 0x180e},   {0x200b, 0x200f},   {0x202a, 0x202e},   {0x2060, 0x206f},
        {0xe000, 0xf8ff},   {0xfdd0, 0xfdef},   {0xfeff, 0xfeff},   {0xfff0, 0xfffb},
        {0xfffe, 0xffff},   {0x110bd, 0x110bd}, {0x110cd, 0x110cd}, {0x13430, 0x1343f},
        {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0x323b0, 0xe00ff}, {0xe01f0, 0x10ffff},
    };
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges && character >= ranges[i][0]; i++)
        if (character <= ranges[i][1])
            return true;
    return false;
}

static void write_double_quoted(struct buffer *out, const uint8_t *bytes, size_t size,
                                enum yaml_use use)
{
    text_char(out, '"');
    for (size_t at = 0, length = 0; at < size; at += length) {
        uint32_t character = 0;
        length = utf8_decode(bytes + at, size - at, &character);
        char letter = escape_letter(character);
        if (letter)
            buffer_append(out, (char[]){'\\', letter}, 2);
        else if (!is_invisible(character) && (use == YAML_LIKE_LLVM || !utf8_is_control(character)))
            buffer_append(out, bytes + at, length);
        else if (character <= 0xff)
            text_printf(out, "\\x%02X", character);
        else if (character <= 0xffff)
            text_printf(out, "\\u%04X", character);
        else
            text_printf(out, "\\U%08X", character);
    }
    text_char(out, '"');
}

void yaml_scalar(struct buffer *out, const void *bytes, size_t size, enum yaml_use use)
{
    enum quoting quoting = quoting_for(bytes, size, use);
    if (quoting == QUOTING_NONE) {
        buffer_append(out, bytes, size);
    } else if (quoting == QUOTING_SINGLE) {
        write_single_quoted(out, bytes, size);
    } else if (utf8_valid(bytes, size)) {
        write_double_quoted(out, bytes, size, use);
    } else {
        text_put(out, "!!binary ");
        json_put_base64(out, bytes, size);
    }
}
