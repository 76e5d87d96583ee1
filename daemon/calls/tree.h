/*
 * A tree of calls, as an array in which a parent comes before its children. It holds what happened
 * inside one call (call_trees.h), or the time of every call path in an interval (paths.h).
 */
#pragma once

#include "daemon/base/quota.h"
#include "proto/trace/record.h"

/* The captured values of the slowest of a node's calls: those of its entry, then of its exit. */
struct node_values {
    uint64_t duration_ns;
    uint32_t offset; /* In the tree's `values`. */
    uint16_t entry_bytes, exit_bytes;
};

struct tree_node {
    uint32_t parent;
    uint32_t ordinal; /* 0 for an event. */
    union {
        uint64_t count; /* 0 for a call that has not ended, or was forgotten. */
        uint64_t event_number;
    };
    uint64_t total_ns;
    uint64_t self_ns;
    struct waits waits;
    struct node_values values;
    bool is_open;    /* Set only while merging, which leaves such a node by itself. */
    bool at_least;   /* One of its calls may have lasted longer than could be seen. */
    bool is_partial; /* Some of its callees were left out, for lack of room. */
};

/* Node 0 stands for none, and the root is node 1. A zeroed struct is empty. */
struct call_tree {
    struct tree_node *nodes;
    size_t count;
    size_t capacity;
    size_t merged_count; /* What the last merging left. */
    uint8_t *values;
    size_t values_bytes, values_capacity;
};

enum { TREE_ROOT = 1 };

/* Appends the node, and returns its place. */
uint32_t call_tree_add(struct call_tree *tree, struct quota *quota, struct tree_node node);
/*
 * The place of the node with this parent and function, which is appended if there is none. `paths`
 * finds such nodes; free it with quota_map_forget().
 */
uint32_t call_tree_enter(struct call_tree *tree, struct quota *quota, struct id_map *paths,
                         uint32_t parent, uint32_t ordinal);
/* Copies values into the tree for one of its nodes, unless it holds too many already. */
void call_tree_set_values(struct call_tree *tree, struct quota *quota, uint32_t node,
                          struct record_extra at_entry, struct record_extra at_exit);
struct record_extra call_tree_values(const struct call_tree *tree, const struct tree_node *node,
                                     bool at_exit);
/* Keeps the `most` paths that have the most time. Events move up to a caller that is kept. */
void call_tree_trim(struct call_tree *tree, size_t most);
void call_tree_release(struct call_tree *tree, struct quota *quota);
