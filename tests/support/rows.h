/*
 * JSON values in tests. They are written with single quotes, so that C needs no backslashes:
 * "{'type':'call','stack':['main']}". A double quote stands for itself inside a string.
 *
 * A value matches a pattern if it has the pattern's keys and those match in turn. Arrays match
 * element by element; all else must be equal.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* These results last until the test ends. */
json_t *row_parse(const char *single_quoted);
json_t *row_keep(json_t *value);
const char *row_dump(const json_t *value);

bool row_matches(const json_t *row, const char *pattern);
bool row_matches_value(const json_t *row, const json_t *pattern);
/* The array of those in `rows` that match. */
json_t *rows_matching(const json_t *rows, const char *pattern);
size_t rows_count(const json_t *rows, const char *pattern);
/* The one that matches. Fails the test if there are none or several. */
json_t *rows_only(const json_t *rows, const char *pattern);

/* Takes the sampled nodes, which may fall anywhere, out of a call or some rows, and returns it. */
json_t *row_without_samples(json_t *value);

/* Both fail the test if the key is absent or of another type. */
int64_t row_int(const json_t *row, const char *key);
const char *row_text(const json_t *row, const char *key);

#define assert_row(row, pattern) row_check(row, pattern, __FILE__, __LINE__)
void row_check(const json_t *row, const char *pattern, const char *file, int line);
