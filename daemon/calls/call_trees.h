/*
 * The tree of what happened inside a call.
 *
 * Most calls are not slow, so nothing is done for one that begins and ends within a batch, unless
 * its tree is asked for. For the calls that stay open, their stack keeps a *log*: an entry for each
 * callee and event, parents first. When the log has doubled, entries of one path are merged, so its
 * size follows the number of distinct paths and not the length of the call.
 */
#pragma once

#include "daemon/base/quota.h"
#include "proto/trace/record.h"

struct call;
struct call_batch;
struct call_stack;
struct open_call;

struct tree_entry {
    uint32_t parent;
    uint32_t ordinal; /* 0 for an event. */
    union {
        uint64_t count; /* 0 for a call that has not ended, or was forgotten. */
        uint64_t event_number;
    };
    uint64_t total_ns;
    uint64_t self_ns;
    struct waits waits;
    bool is_open;    /* Set only while merging, which leaves such an entry by itself. */
    bool is_partial; /* Some of its callees were left out, for lack of room. */
};

/* Entry 0 stands for none, and the root is entry 1. A zeroed struct is empty. */
struct call_tree {
    struct tree_entry *entries;
    size_t count;
    size_t capacity;
    size_t merged_count; /* What the last merging left. */
};

enum { TREE_ROOT = 1 };

/* A zeroed struct keeps no trees. Beyond either limit, the paths with the least time go. */
struct tree_rules {
    const bool *roots; /* By ordinal: whose calls have trees. */
    size_t kept_max;   /* Of a stack's log, once it is merged. */
    size_t given_max;  /* Of one call's tree. */
};

/* Whether the call, of a batch that is being delivered, has a tree. */
bool call_has_tree(const struct call_batch *batch, const struct call *call);
/* Its tree, with one entry for each path. The caller releases it, with no quota. */
struct call_tree call_tree_of(const struct call_batch *batch, const struct call *call);
void call_tree_release(struct call_tree *tree, struct quota *quota);

/* The rest is for the tracker. */

/*
 * Leaves in the log what the calls that stay open need, and puts their entries in the batch's
 * `tree_entries`. Returns false if they need nothing.
 */
bool call_trees_keep(struct call_batch *batch, const struct open_call *open, size_t depth);
/* Takes back what the log was told of the open calls, when they were shown as running. */
void call_trees_reopen(struct call_stack *stack);
