/* A query's tree may have thousands of nodes, which is too much for a page or a collector. */
#pragma once

#include "proto/frames/frame_reader.h"

enum { PRUNED_NODES_MAX = 500 };

/* It points into itself, so it must stay where it is. */
struct pruned_call {
    struct call_row call;
    struct tree_row tree;
    void *copies[4];
};

/*
 * Copies the call with only the nodes that took the most time, and marks its tree as partial if
 * there were others. Their events, waits and samples go to the nearest caller that stays.
 */
void pruned_call_make(struct pruned_call *pruned, const struct call_row *call);
void pruned_call_release(struct pruned_call *pruned);
