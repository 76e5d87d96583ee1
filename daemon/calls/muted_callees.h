/*
 * Which muted functions a tree lacks. They make no records, so this remembers who called each
 * function while it was still traced.
 */
#pragma once

#include "daemon/calls/calls.h"
#include "daemon/functions/function_set.h"

enum { CALLERS_KEPT = 4, MUTED_CALLEES_MAX = 64 };

/* Zero it, and set `set`. */
struct muted_callees {
    const struct function_set *set;
    uint32_t (*callers)[CALLERS_KEPT]; /* By ordinal: its latest callers' ordinals. */
    size_t capacity;
};

struct muted_callee {
    uint32_t node; /* In the tree: where its time is. */
    uint32_t ordinal;
};

/* Looks at a few calls of the batch only. A function that gets muted is in most of them. */
void muted_callees_learn(struct muted_callees *muted, const struct call_batch *batch);
/* Those of the nodes whose self time is 1% of the call or more. Returns how many. */
size_t muted_callees_find(const struct muted_callees *muted, const struct call_tree *tree,
                          struct muted_callee found[MUTED_CALLEES_MAX]);
void muted_callees_release(struct muted_callees *muted);
