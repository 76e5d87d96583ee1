/*
 * The tree of what happened inside a call.
 *
 * Most calls are not slow, so nothing is done for one that begins and ends within a batch, unless
 * its tree is asked for. For the calls that stay open, their stack keeps a *log*: a node for each
 * callee and event, parents first. When the log has doubled, nodes of one path are merged, so its
 * size follows the number of distinct paths and not the length of the call.
 */
#pragma once

#include "daemon/calls/calls.h"

/* Whether the call, of a batch that is being delivered, has a tree. */
bool call_has_tree(const struct call_batch *batch, const struct call *call);
/* Its tree, with one node for each path. The caller releases it, with no quota. */
struct call_tree call_tree_of(const struct call_batch *batch, const struct call *call);

/* The rest is for the tracker. */

/*
 * Leaves in the log what the calls that stay open need, and puts their nodes in the batch's
 * `tree_nodes`. Returns false if they need nothing.
 */
bool call_trees_keep(struct call_batch *batch, const struct open_call *open, size_t depth);
/* Takes back what the log was told of the open calls, when they were shown as running. */
void call_trees_reopen(struct call_stack *stack);
