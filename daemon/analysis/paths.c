#include "daemon/analysis/paths.h"

/*
 * Clears `node_of_start` for a new batch, except for the outer calls that have the same path as in
 * the batch before. That spares a deep stack a look-up for each level in each batch.
 */
static uint32_t *starts_begin(struct paths *paths, const struct row_context *context,
                              const struct call_batch *batch)
{
    if (paths->tree.count == 0)
        call_tree_add(&paths->tree, paths->quota, (struct tree_node){0});
    uint32_t *nodes = paths->node_of_start =
        quota_grow(paths->quota, paths->node_of_start, &paths->start_capacity, batch->start_count,
                   sizeof *nodes);
    size_t kept = 1;
    for (nodes[0] = TREE_ROOT; kept < paths->start_count && kept < batch->start_count; kept++) {
        const struct call_start *start = &batch->starts[kept];
        const struct tree_node *node = &paths->tree.nodes[nodes[kept]];
        if (!row_context_sees(context, start) || node->ordinal != start->ordinal ||
            node->parent != nodes[start->parent])
            break;
    }
    memset(nodes + kept, 0, (batch->start_count - kept) * sizeof *nodes);
    paths->start_count = batch->start_count;
    return nodes;
}

void paths_add(struct paths *paths, const struct row_context *context,
               const struct call_batch *batch, struct picks picks)
{
    uint32_t *node_of_start = starts_begin(paths, context, batch);
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        uint32_t unplaced[CALL_STARTS_MAX];
        size_t count = 0;
        uint32_t start = call->start;
        for (; !node_of_start[start] && row_context_sees(context, &batch->starts[start]);
             start = batch->starts[start].parent)
            unplaced[count++] = start;

        uint32_t place = node_of_start[start] ? node_of_start[start] : TREE_ROOT;
        while (count-- > 0) {
            place = call_tree_enter(&paths->tree, paths->quota, &paths->places, place,
                                    batch->starts[unplaced[count]].ordinal);
            node_of_start[unplaced[count]] = place;
        }
        struct tree_node *node = &paths->tree.nodes[place];
        node->count++;
        node->total_ns += call->duration_ns;
        node->self_ns += call->self_ns;
    }
}

void paths_clear(struct paths *paths)
{
    call_tree_release(&paths->tree, paths->quota);
    quota_map_forget(paths->quota, &paths->places);
    quota_free(paths->quota, paths->node_of_start);
    *paths = (struct paths){.quota = paths->quota};
}
