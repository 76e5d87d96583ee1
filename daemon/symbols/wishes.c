#include "daemon/symbols/wishes.h"

#include <stdlib.h>

#include "proto/filter/filter.h"

enum { MATCHING_STEPS_MAX = 1000 * 1000 * 1000 };

bool wishes_next_spec(const struct buffer *specs, size_t *at, struct capture_spec *spec)
{
    char error[CAPTURE_ERROR_BYTES];
    if (*at == specs->size)
        return false;
    const char *text = (const char *)specs->data + *at;
    *at += strlen(text) + 1;
    return capture_spec_parse(text, spec, error);
}

static bool wishes_add(struct buffer *items, uint32_t function, const struct capture_spec *spec)
{
    for (size_t i = 0; i < spec->count || i == 0; i++) {
        struct capture_wish wish = {.function = function};
        if (items->size == SYMBOLS_WISHES_MAX * sizeof wish)
            return false;
        if (spec->count > 0)
            memcpy(wish.expression, spec->expressions[i].data, spec->expressions[i].size);
        buffer_append(items, &wish, sizeof wish);
    }
    return !items->failed;
}

void wishes_list(struct wishes *wishes, const struct buffer *specs, const struct symbols *symbols)
{
    struct capture_spec parsed[CAPTURE_SPECS_MAX];
    char *globs[CAPTURE_SPECS_MAX];
    size_t spec_count = 0, function_count = 0;
    *wishes = (struct wishes){0};
    for (size_t at = 0;
         spec_count < CAPTURE_SPECS_MAX && wishes_next_spec(specs, &at, &parsed[spec_count]);
         spec_count++) {
        globs[spec_count] =
            strndup(parsed[spec_count].function.data, parsed[spec_count].function.size);
        wishes->is_cut |= !globs[spec_count];
    }

    struct buffer items = {0};
    int64_t steps = MATCHING_STEPS_MAX;
    for (uint32_t id = 1; id <= symbols->count && !wishes->is_cut; id++) {
        const struct symbol *function = &symbols->functions[id - 1];
        size_t before = items.size;
        for (size_t i = 0;
             function->name && function->has_calls && i < spec_count && !wishes->is_cut; i++) {
            bool matches = glob_matches_within(globs[i], function->name, &steps);
            wishes->is_cut = steps < 0 || (matches && (function_count == WISHES_FUNCTIONS_MAX ||
                                                       !wishes_add(&items, id, &parsed[i])));
        }
        function_count += items.size > before;
    }
    while (spec_count > 0)
        free(globs[--spec_count]);
    wishes->items = (struct capture_wish *)items.data;
    wishes->count = items.size / sizeof *wishes->items;
}
