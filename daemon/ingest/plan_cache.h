/*
 * What the specs of --capture mean in one executable or library. That is worked out once, on a
 * worker thread, for all processes that have the file. So a server's new worker gets its plans with
 * its first PATCH, and debug information is not read again for it.
 */
#pragma once

#include "daemon/base/user.h"
#include "daemon/symbols/wishes.h"

struct plan_cache {
    struct list entries; /* The least recently used comes first. */
};

struct object_plans {
    struct wishes wishes;
    struct planned_value *values; /* NULL if they were not wanted, or could not be made. */
    char message[SYMBOLS_MESSAGE_BYTES];
};

struct plan_query {
    const struct symbols *symbols;
    const struct buffer *specs;
    bool wants_values; /* Otherwise the functions are only matched. */
    void (*on_ready)(struct plan_cache *cache);
};

/*
 * The answer lasts until the engine's next turn. NULL means that the work is under way, at the cost
 * of `user`: ask again in `on_ready`.
 */
const struct object_plans *plan_cache_get(struct plan_cache *cache, struct plan_query query,
                                          struct user *user);
/* With no `specs`, it forgets everything. */
void plan_cache_forget(struct plan_cache *cache, const struct buffer *specs);
