/*
 * The one rule by which a pattern selects a function: the pattern is tried on each way in which
 * the name may be written. docs/names.md lists them.
 */
#pragma once

#include "proto/filter/glob.h"

/* Ends the name of the closure that is the body of a Rust `async fn`. */
#define NAME_ASYNC_MARK " [async]"

struct name_pattern {
    struct text source; /* As the user wrote it. */
    bool is_regex;
    bool (*matches)(const void *context, struct text spelling);
    const void *context;
};

bool name_matches(const struct name_pattern *pattern, const char *name);
