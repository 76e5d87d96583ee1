/*
 * Counts memory against a peer, its user and the whole daemon at once.
 *
 * Allocating never fails for being over a limit. The engine checks the limits between reads,
 * and what one read can add is bounded. If the system itself has no memory left the daemon
 * aborts, which its peers survive as they do any restart.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/id_map.h"

struct quota {
    size_t used_bytes;
    struct quota *parent;
};

/* For memory that someone else allocates: makes `*charged_bytes` become `bytes`. */
void quota_set(struct quota *quota, size_t *charged_bytes, size_t bytes);

/* Zeroed. With a NULL quota, in these and quota_free(), nothing is counted. */
__attribute__((returns_nonnull)) void *quota_alloc(struct quota *quota, size_t size_bytes);
__attribute__((returns_nonnull)) void *quota_copy(struct quota *quota, const void *data,
                                                  size_t size_bytes);
void quota_free(struct quota *quota, void *memory);

/* Returns the array with room for `count` items. New ones are zeroed. */
void *quota_grow(struct quota *quota, void *items, size_t *capacity, size_t count,
                 size_t item_bytes);

void quota_map_put(struct quota *quota, struct id_map *map, uint64_t id, void *value);
/* Empties the map, and leaves its values to the caller. */
void quota_map_forget(struct quota *quota, struct id_map *map);
/* Also frees the values, which came from this quota. */
void quota_map_release(struct quota *quota, struct id_map *map);

_Noreturn void memory_exhausted(void);

/* Aborts unless an allocation made elsewhere has succeeded. */
static inline void memory_require(bool succeeded)
{
    if (!succeeded)
        memory_exhausted();
}
