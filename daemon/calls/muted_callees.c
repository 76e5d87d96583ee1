#include "daemon/calls/muted_callees.h"

enum { CALLS_SAMPLED = 128, SELF_SHARE = 100 };

void muted_callees_learn(struct muted_callees *muted, const struct call_batch *batch)
{
    muted->callers = quota_grow(muted->set->functions->quota, muted->callers, &muted->capacity,
                                muted->set->ordinal_count, sizeof *muted->callers);
    for (size_t i = 0; i < batch->count && i < CALLS_SAMPLED; i++) {
        const struct call *call = &batch->calls[i];
        uint32_t *callers = muted->callers[call->ordinal];
        uint32_t caller = batch->starts[batch->starts[call->start].parent].ordinal;
        bool is_known = caller == 0;
        for (size_t at = 0; at < CALLERS_KEPT; at++)
            is_known |= callers[at] == caller;
        if (is_known)
            continue;
        memmove(callers + 1, callers, (CALLERS_KEPT - 1) * sizeof *callers);
        callers[0] = caller;
    }
}

size_t muted_callees_find(const struct muted_callees *muted, const struct call_tree *tree,
                          struct muted_callee found[MUTED_CALLEES_MAX])
{
    if (muted->set->muted_count == 0)
        return 0;
    struct id_map heaviest = {0}; /* By ordinal: its node with the most self time. */
    for (struct tree_node *node = &tree->nodes[TREE_ROOT]; node < tree->nodes + tree->count;
         node++) {
        const struct tree_node *known = id_map_get(&heaviest, node->ordinal);
        if (node->ordinal != 0 && node->self_ns > tree->nodes[TREE_ROOT].total_ns / SELF_SHARE &&
            (!known || node->self_ns > known->self_ns))
            memory_require(id_map_put(&heaviest, node->ordinal, node));
    }
    size_t count = 0;
    for (uint32_t ordinal = 1; ordinal < muted->set->ordinal_count && ordinal < muted->capacity;
         ordinal++) {
        for (size_t at = 0; at < CALLERS_KEPT && function_set_is_muted(muted->set, ordinal); at++) {
            const struct tree_node *node = id_map_get(&heaviest, muted->callers[ordinal][at]);
            if (node && count < MUTED_CALLEES_MAX)
                found[count++] = (struct muted_callee){(uint32_t)(node - tree->nodes), ordinal};
        }
    }
    id_map_release(&heaviest, NULL);
    return count;
}

void muted_callees_release(struct muted_callees *muted)
{
    quota_free(muted->set->functions->quota, muted->callers);
}
