/*
 * Adds up `paths` frames into one call tree, by function name. It copies what it needs.
 * A zeroed struct is an empty tree. Exits when out of memory.
 */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/base/key_map.h"

/* The links are indexes into the tree's nodes, or FRAME_NONE. */
struct path_node {
    const char *function; /* Equal names are equal pointers. */
    uint32_t parent, first_child, next_sibling;
    uint32_t depth; /* Of its callers. */
    uint64_t count, total_ns, self_ns;
};

struct path_tree {
    struct path_node *nodes; /* A parent comes before its children. Roots have no parent. */
    size_t count;
    bool ticks; /* Some times are in ticks, since their rate is unknown. */

    size_t capacity;
    struct key_map names;
    struct id_map children;
};

void path_tree_add(struct path_tree *tree, struct process *process, const struct frame *frame);
/* Leaves the tree empty, and ready for use. */
void path_tree_release(struct path_tree *tree);
