/*
 * Shorter spellings of long C++ names, for text views. Two names never get the same spelling:
 * the later one keeps as much as tells it apart. A zeroed struct is ready for use.
 */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/base/key_map.h"

struct short_names {
    struct key_map by_name;
    struct key_map by_label;
};

/* The result lasts until short_names_release(). It still needs escaping. */
const char *short_names_get(struct short_names *names, const char *name);
void short_names_release(struct short_names *names);

/* The same, remembered in the function. */
static inline const char *short_names_label(struct short_names *names, struct function *function)
{
    if (!function->label)
        function->label = short_names_get(names, function->name);
    return function->label;
}
