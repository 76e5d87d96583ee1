/*
 * Counts and times for each call path. A zeroed struct is an empty tree.
 *
 * A call graph is kept in the same form, two levels deep: each root is a function, and its
 * children are its calls to others, over all paths.
 */
#pragma once

#include "xrayctl/model/names.h"

enum { CALL_TREE_NODES_MAX = 2 << 20 };

struct tree_node {
    uint64_t id; /* Follows from the process and the path, so it is the same in every tree. */
    struct known_process *process; /* NULL in a tree that adds processes together. */
    struct symbol *symbol;
    uint32_t parent; /* An earlier node's index, or ID_NONE. */
    uint32_t depth;  /* How many callers it has. */
    uint64_t count, total_ns, self_ns;
};

struct call_tree {
    struct tree_node *nodes;
    size_t count;
    bool overflowed; /* It is full, and some paths count as the self time of a caller. */
    size_t capacity;
    struct id_map index; /* From a node's id to its index plus 1. */
};

/*
 * Adds `node`, whose id and depth are ignored, to the one of the same path. Returns what to give
 * as the `parent` of its callees, which is that one's index unless the tree has overflowed.
 */
uint32_t call_tree_add(struct call_tree *tree, struct tree_node node);
/* The index of the node with that id, or ID_NONE. Not for a tree that was shrunk. */
uint32_t call_tree_find(const struct call_tree *tree, uint64_t id);
/* The same for a function's root, in a tree that adds processes together. */
static inline uint32_t call_tree_find_root(const struct call_tree *tree,
                                           const struct symbol *symbol)
{
    return call_tree_find(tree, id_join(0, symbol->id));
}

/* Adds the paths of `only`, or of all if that is NULL. */
void call_tree_merge(struct call_tree *into, const struct call_tree *from,
                     const struct known_process *only, bool keep_processes_apart);

/*
 * For a tree of the calls that passed a filter: counts the time in the callees that did not as
 * their caller's self time, so that each node is at least as wide as its calls took.
 */
void call_tree_absorb_filtered(struct call_tree *tree);
/* For each node, its self time and that of all below it. The caller frees the array. */
uint64_t *call_tree_widths(const struct call_tree *tree);

/* Frees what only adding needs. Adding again rebuilds it. */
void call_tree_shrink(struct call_tree *tree);
size_t call_tree_bytes(const struct call_tree *tree);
void call_tree_release(struct call_tree *tree);
