/* Time for each call path: a tree in which calls with the same callers are one node. */
#pragma once

#include "daemon/analysis/workspace.h"

/* Zero it, and set `quota`. */
struct paths {
    struct quota *quota;
    struct call_tree tree; /* Its root stands for no call. */
    struct id_map places;  /* See call_tree_enter(). */
    uint32_t *node_of_start;
    size_t start_count; /* Of the latest batch. */
    size_t start_capacity;
};

void paths_add(struct paths *paths, const struct row_context *context,
               const struct call_batch *batch, struct picks picks);
/* Frees the tree, and leaves it ready for use. */
void paths_clear(struct paths *paths);
