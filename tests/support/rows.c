#include "rows.h"

#include <stdlib.h>
#include <string.h>

#include "test.h"

static void row_release(void *value)
{
    json_decref(value);
}

json_t *row_keep(json_t *value)
{
    test_defer(row_release, value);
    return value;
}

json_t *row_parse(const char *single_quoted)
{
    char *text = test_alloc(2 * strlen(single_quoted)), *end = text;
    for (const char *next = single_quoted; *next; next++) {
        if (*next == '"')
            *end++ = '\\';
        *end++ = (char)(*next == '\'' ? '"' : *next);
    }
    json_error_t error;
    json_t *value = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!value)
        test_fail("bad JSON in the test (%s): %s", error.text, single_quoted);
    return row_keep(value);
}

const char *row_dump(const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *copy = test_format("%s", text ? text : "(nothing, or not UTF-8)");
    free(text);
    return copy;
}

bool row_matches_value(const json_t *row, const json_t *pattern)
{
    if (json_is_object(row) && json_is_object(pattern)) {
        const char *key;
        json_t *wanted;
        json_object_foreach ((json_t *)pattern, key, wanted)
            if (!row_matches_value(json_object_get(row, key), wanted))
                return false;
        return true;
    }
    if (json_is_array(row) && json_is_array(pattern)) {
        for (size_t i = 0; i < json_array_size(pattern); i++)
            if (!row_matches_value(json_array_get(row, i), json_array_get(pattern, i)))
                return false;
        return json_array_size(row) == json_array_size(pattern);
    }
    return json_equal(row, pattern);
}

bool row_matches(const json_t *row, const char *pattern)
{
    return row_matches_value(row, row_parse(pattern));
}

json_t *rows_matching(const json_t *rows, const char *pattern)
{
    json_t *wanted = row_parse(pattern), *matches = row_keep(json_array());
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (row_matches_value(json_array_get(rows, i), wanted))
            json_array_append(matches, json_array_get(rows, i));
    return matches;
}

size_t rows_count(const json_t *rows, const char *pattern)
{
    return json_array_size(rows_matching(rows, pattern));
}

json_t *rows_only(const json_t *rows, const char *pattern)
{
    json_t *matches = rows_matching(rows, pattern);
    if (json_array_size(matches) != 1)
        test_fail("%zu rows match %s", json_array_size(matches), pattern);
    return json_array_get(matches, 0);
}

int64_t row_int(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    if (!json_is_integer(value))
        test_fail("no integer \"%s\" in %s", key, row_dump(row));
    return json_integer_value(value);
}

const char *row_text(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    if (!json_is_string(value))
        test_fail("no string \"%s\" in %s", key, row_dump(row));
    return json_string_value(value);
}

void row_check(const json_t *row, const char *pattern, const char *file, int line)
{
    if (!row_matches(row, pattern))
        test_fail("%s:%d: expected %s, got %s", file, line, pattern, row_dump(row));
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is. */
json_t *row_without_samples(json_t *value)
{
    json_t *nodes = json_is_array(value) ? value : json_object_get(value, "children");
    for (size_t i = json_array_size(nodes); i-- > 0;)
        if (json_object_get(row_without_samples(json_array_get(nodes, i)), "sampled"))
            json_array_remove(nodes, i);
    return value;
}
