/*
 * Where functions are in their source. Only the `functions` view has that, so this is a second
 * subscription, beside a view's own. Places that cannot be found are left out in silence.
 */
#pragma once

#include "xrayctl/model/stats_table.h"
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

/* Sets the `place` of the table's entries. They are good until places_release(). */
void places_assign(struct places *places, struct stats_table *table);
void places_release(struct places *places);
