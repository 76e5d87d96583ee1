/* Self time for each call path. A zeroed struct is an empty tree. */
#pragma once

#include "xrayctl/views/web/roster.h"

struct tree_node {
    uint64_t id;           /* Follows from the member and the path, so it is alike in every tree. */
    struct member *member; /* NULL in a tree that adds processes together. */
    struct symbol *symbol;
    uint32_t parent; /* An earlier node's index, or FRAME_NONE. */
    uint64_t count, self_ns;
};

struct call_tree {
    struct tree_node *nodes;
    size_t count;
    size_t capacity;
    struct id_map index; /* From a node's id to its index plus 1. */
};

/* Adds `node`, whose id is ignored, to the one of the same path. Returns that one's index. */
uint32_t call_tree_add(struct call_tree *tree, struct tree_node node);

/* The index of the node with that id, or FRAME_NONE. Not for a tree that was shrunk. */
uint32_t call_tree_find(const struct call_tree *tree, uint64_t id);

/* Adds each member's paths to that member's. */
void call_tree_merge(struct call_tree *into, const struct call_tree *from);
/* Adds the paths of `member`, or of all if that is NULL, as those of no member. */
void call_tree_gather(struct call_tree *into, const struct call_tree *from,
                      const struct member *member);

/* Frees what only adding needs. Adding again rebuilds it. */
void call_tree_shrink(struct call_tree *tree);
size_t call_tree_bytes(const struct call_tree *tree);
void call_tree_release(struct call_tree *tree);
