/*
 * Where functions are in their source. Only the `functions` view has that, so this is a second
 * subscription, beside a view's own. Places that cannot be found are left out in silence.
 */
#pragma once

#include "xrayctl/base/key_map.h"
#include "xrayctl/source/open/open.h"

struct places {
    struct options options;
    struct handlers handlers;
    struct source *source;
    struct key_map texts; /* By function id and name. */
    struct buffer key;
};

/* As source_run(), and meanwhile fills `places`, which must start as zeroes. */
int places_run_beside(struct places *places, const struct options *options,
                      const struct request *request, const struct handlers *handlers);

/* Such as "main.c:12:0", or "" if it is unknown. It lasts until places_release(). */
const char *places_find(struct places *places, uint32_t func_id, const char *name);
void places_release(struct places *places);
