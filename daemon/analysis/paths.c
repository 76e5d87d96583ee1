#include "daemon/analysis/paths.h"

static struct path_node *node_find(struct paths *paths, const struct row_context *context,
                                   const struct path_node *parent, uint32_t ordinal)
{
    uint32_t parent_index = parent ? parent->index : PATH_NO_PARENT;
    uint64_t key = (uint64_t)parent_index << 32 | ordinal;
    struct path_node *node = id_map_get(&paths->nodes, key);
    if (node)
        return node;

    node = quota_alloc(paths->quota, sizeof *node);
    node->row.parent = parent_index;
    node->row.func_id = context->catalog->functions.seen[ordinal].id;
    node->index = (uint32_t)paths->nodes.count;
    quota_map_put(paths->quota, &paths->nodes, key, node);
    *(paths->last ? &paths->last->next : &paths->first) = node;
    paths->last = node;
    return node;
}

static struct path_node **starts_begin(struct paths *paths, const struct call_batch *batch)
{
    bool follows = paths->node_of_start && paths->batch_serial + 1 == batch->serial;
    size_t kept = follows ? 1 + batch->steady_depth : 0;
    paths->batch_serial = batch->serial;
    paths->node_of_start = quota_grow(paths->quota, paths->node_of_start, &paths->start_capacity,
                                      batch->start_count, sizeof(struct path_node *));
    memset(paths->node_of_start + kept, 0,
           (batch->start_count - kept) * sizeof(struct path_node *));
    return paths->node_of_start;
}

void paths_add(struct paths *paths, const struct row_context *context,
               const struct call_batch *batch, struct picks picks)
{
    struct path_node **node_of_start = starts_begin(paths, batch);
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        uint32_t unplaced[CALL_STARTS_MAX];
        size_t count = 0;
        uint32_t start = call->start;
        for (; !node_of_start[start] && row_context_sees(context, &batch->starts[start]);
             start = batch->starts[start].parent)
            unplaced[count++] = start;

        struct path_node *node = node_of_start[start];
        while (count-- > 0) {
            node = node_find(paths, context, node, batch->starts[unplaced[count]].ordinal);
            node_of_start[unplaced[count]] = node;
        }
        if (node) {
            node->row.count++;
            node->row.total_ns += call->duration_ns;
            node->row.self_ns += call->self_ns;
        }
    }
}

void paths_clear(struct paths *paths)
{
    quota_map_release(paths->quota, &paths->nodes);
    quota_free(paths->quota, paths->node_of_start);
    *paths = (struct paths){.quota = paths->quota};
}
