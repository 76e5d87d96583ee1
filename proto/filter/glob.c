#include "proto/filter/glob.h"

#include <string.h>

#include "proto/base/utf8.h"

enum { NOT_A_CHARACTER = 0x110000, WORK_PER_STEP = 4 };

static void skip(struct text *text, size_t size)
{
    text->data += size;
    text->size -= size;
}

/* A byte that is not UTF-8 counts as one character, which only the same byte equals. */
static uint32_t take_character(struct text *text)
{
    uint32_t character = (uint8_t)text->data[0];
    size_t size = 1;
    if (character >= 0x80) {
        uint32_t decoded;
        size = utf8_decode((const uint8_t *)text->data, text->size, &decoded);
        character = size ? decoded : NOT_A_CHARACTER + character;
    }
    skip(text, size ? size : 1);
    return character;
}

static uint32_t take_literal(struct text *glob)
{
    if (glob->size > 1 && glob->data[0] == '\\')
        skip(glob, 1);
    return take_character(glob);
}

/* Returns false if the set is never closed, as in `operator[]`: the bracket is then itself. */
static bool take_set(struct text *glob, uint32_t character, bool *matches)
{
    struct text rest = *glob;
    skip(&rest, 1);
    bool negated = rest.size > 0 && (rest.data[0] == '!' || rest.data[0] == '^');
    skip(&rest, negated);
    bool found = false;
    for (bool first = true; rest.size > 0 && (first || rest.data[0] != ']'); first = false) {
        uint32_t low = take_literal(&rest);
        uint32_t high = low;
        if (rest.size > 1 && rest.data[0] == '-' && rest.data[1] != ']') {
            skip(&rest, 1);
            high = take_literal(&rest);
        }
        found |= low <= character && character <= high;
    }
    if (rest.size == 0)
        return false;
    skip(&rest, 1);
    *glob = rest;
    *matches = found != negated;
    return true;
}

/* Takes one element that is not a star, and one character. */
static bool take_pair(struct text *glob, struct text *text, int64_t *work)
{
    uint32_t character = take_character(text);
    *work -= WORK_PER_STEP;
    if (glob->data[0] == '?') {
        skip(glob, 1);
        return true;
    }
    if (glob->data[0] == '[') {
        bool matches = false;
        size_t before = glob->size;
        bool closed = take_set(glob, character, &matches);
        *work -= WORK_PER_STEP * (int64_t)(closed ? before - glob->size : before);
        if (closed)
            return matches;
    }
    return take_literal(glob) == character;
}

/* Matches up to the next star, or else to the end of both. Moves on only if it matches. */
static bool take_segment(struct text *glob, struct text *text, int64_t *work)
{
    struct text glob_rest = *glob;
    struct text text_rest = *text;
    while (glob_rest.size > 0 && glob_rest.data[0] != '*') {
        if (text_rest.size == 0 || !take_pair(&glob_rest, &text_rest, work))
            return false;
    }
    if (glob_rest.size == 0 && text_rest.size > 0)
        return false;
    *glob = glob_rest;
    *text = text_rest;
    return true;
}

static size_t plain_prefix_size(struct text glob)
{
    size_t size = 0;
    while (size < glob.size && glob.data[size] != '*' && glob.data[size] != '?' &&
           glob.data[size] != '[' && glob.data[size] != '\\')
        size++;
    return size;
}

static bool ends_with(struct text text, struct text end)
{
    return text.size >= end.size &&
           memcmp(text.data + text.size - end.size, end.data, end.size) == 0;
}

/* A segment's first match leaves the most text for the others, so no choice is ever undone. */
static bool find_segment(struct text *glob, struct text *text, int64_t *work)
{
    size_t plain = plain_prefix_size(*glob);
    if (plain == glob->size) {
        bool found = ends_with(*text, *glob);
        skip(glob, plain);
        return found;
    }
    while (text->size > 0 && *work >= 0) {
        const char *start = plain ? memmem(text->data, text->size, glob->data, plain) : text->data;
        if (!start)
            return false;
        skip(text, (size_t)(start - text->data));
        if (take_segment(glob, text, work))
            return true;
        *work -= (int64_t)plain;
        take_character(text);
    }
    return false;
}

bool glob_match(struct text glob, struct text text, int64_t *work)
{
    if (!take_segment(&glob, &text, work))
        return false;
    while (glob.size > 0) {
        while (glob.size > 0 && glob.data[0] == '*')
            skip(&glob, 1);
        if (glob.size > 0 && !find_segment(&glob, &text, work))
            return false;
    }
    return true;
}
