/* Matches the specs of --capture against a table's functions. It may take a second. */
#pragma once

#include "daemon/symbols/symbols.h"
#include "proto/base/buffer.h"
#include "proto/filter/capture_spec.h"

enum { WISHES_FUNCTIONS_MAX = 256 };

struct wishes {
    struct capture_wish *items; /* The caller frees it. */
    size_t count;
    bool is_cut; /* A limit was reached. */
};

/* `specs` holds terminated strings, end to end, that have been checked. `at` starts at 0. */
bool wishes_next_spec(const struct buffer *specs, size_t *at, struct capture_spec *spec);
void wishes_list(struct wishes *wishes, const struct buffer *specs, const struct symbols *symbols);
