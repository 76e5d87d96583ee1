/* Globs on bytes: `*`, `?`, `[a-z]`, `[!a-z]`, and `\` before a character that stands for itself.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes that someone else owns. They need no terminator and may hold NUL. */
struct text {
    const char *data;
    size_t size;
};

/*
 * Whether `glob` matches the whole text. The steps taken come off `*work`; once that is below
 * zero the search stops, and the answer means nothing.
 */
bool glob_match(struct text glob, struct text text, int64_t *work);
