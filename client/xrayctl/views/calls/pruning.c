#include "xrayctl/views/calls/pruning.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"

static int longer_first(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* That of the longest node for which there is no room. */
static uint64_t left_out_ns(const struct tree_row *tree)
{
    uint64_t *totals_ns = allocated(calloc(tree->node_count, sizeof *totals_ns));
    for (size_t i = 0; i < tree->node_count; i++)
        totals_ns[i] = tree->nodes[i].total_ns;
    qsort(totals_ns, tree->node_count, sizeof *totals_ns, longer_first);
    uint64_t ns = totals_ns[PRUNED_NODES_MAX];
    free(totals_ns);
    return ns;
}

static void *copy_of(const void *items, size_t count, size_t size)
{
    void *copy = allocated(calloc(count + 1, size));
    return count > 0 ? memcpy(copy, items, count * size) : copy;
}

/* For an old node: what stands for it now, and how many before it have stayed. */
struct move {
    uint32_t node, kept_before;
};

static uint32_t node_moved(const struct move *moves, size_t count, uint32_t node)
{
    return node < count ? moves[node].node : ID_NONE;
}

void pruned_call_make(struct pruned_call *pruned, const struct call_row *call)
{
    const struct tree_row *tree = call->tree;
    *pruned = (struct pruned_call){.call = *call};
    if (!tree || tree->node_count <= PRUNED_NODES_MAX)
        return;
    const struct cause_rows *causes = &call->causes;
    size_t count = tree->node_count;
    struct path_row *nodes = copy_of(tree->nodes, count, sizeof *nodes);
    struct event_place *places =
        copy_of(tree->event_places, tree->event_place_count, sizeof *places);
    struct wait_row *waits = copy_of(causes->waits, causes->wait_count, sizeof *waits);
    struct sampled_row *sampled = copy_of(causes->sampled, causes->sampled_count, sizeof *sampled);

    struct move *moves = allocated(calloc(count + 1, sizeof *moves));
    uint64_t least_ns = left_out_ns(tree);
    uint32_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct path_row node = nodes[i];
        node.parent = node_moved(moves, i, node.parent);
        moves[i] = (struct move){node.total_ns > least_ns ? kept : node.parent, kept};
        if (node.total_ns > least_ns)
            nodes[kept++] = node;
    }
    moves[count].kept_before = kept;
    for (size_t i = 0; i < tree->event_place_count; i++)
        places[i] = (struct event_place){node_moved(moves, count, places[i].node),
                                         moves[MIN(places[i].nodes_before, count)].kept_before};
    for (size_t i = 0; i < causes->wait_count; i++)
        waits[i].node = node_moved(moves, count, waits[i].node);
    for (size_t i = 0; i < causes->sampled_count; i++)
        sampled[i].node = node_moved(moves, count, sampled[i].node);
    free(moves);

    *pruned = (struct pruned_call){*call, *tree, {nodes, places, waits, sampled}};
    pruned->tree.nodes = nodes;
    pruned->tree.node_count = kept;
    pruned->tree.event_places = places;
    pruned->tree.is_partial = true;
    pruned->call.tree = &pruned->tree;
    pruned->call.causes.waits = waits;
    pruned->call.causes.sampled = sampled;
}

void pruned_call_release(struct pruned_call *pruned)
{
    for (size_t i = 0; i < COUNT_OF(pruned->copies); i++)
        free(pruned->copies[i]);
}
