/* Time for each call path: a tree in which calls with the same callers are one node. */
#pragma once

#include "daemon/analysis/workspace.h"
#include "proto/frames/rows.h"

struct path_node {
    struct row_path row;
    uint32_t index;
    struct path_node *next; /* In the order of `index`, so a parent comes before its children. */
};

/* Zero it, and set `quota`. */
struct paths {
    struct quota *quota;
    struct id_map nodes; /* By parent and ordinal. */
    struct path_node *first;
    struct path_node *last;
    /* Of the latest batch, so that a deep stack is not gone through again for the next. */
    uint64_t batch_serial;
    struct path_node **node_of_start;
    size_t start_capacity;
};

void paths_add(struct paths *paths, const struct row_context *context,
               const struct call_batch *batch, struct picks picks);
/* Frees the tree, and leaves it ready for use. */
void paths_clear(struct paths *paths);
