#include "daemon/analysis/paths.h"

static struct path_node *node_find(struct paths *paths, const struct row_context *context,
                                   const struct path_node *parent, uint32_t slot)
{
    uint32_t parent_index = parent ? parent->index : PATH_NO_PARENT;
    uint64_t key = (uint64_t)parent_index << 32 | slot;
    struct path_node *node = id_map_get(&paths->nodes, key);
    if (node)
        return node;

    node = quota_alloc(paths->quota, sizeof *node);
    node->row.parent = parent_index;
    node->row.func_id = context->catalog->functions.slots[slot].id;
    node->index = (uint32_t)paths->nodes.count;
    quota_map_put(paths->quota, &paths->nodes, key, node);
    *(paths->last ? &paths->last->next : &paths->first) = node;
    paths->last = node;
    return node;
}

static struct path_node **frames_begin(struct paths *paths, const struct call_batch *batch)
{
    bool follows = paths->node_of_frame && paths->batch_serial + 1 == batch->serial;
    size_t kept = follows ? 1 + batch->steady_depth : 0;
    paths->batch_serial = batch->serial;
    paths->node_of_frame = quota_grow(paths->quota, paths->node_of_frame, &paths->frame_capacity,
                                      batch->frame_count, sizeof(struct path_node *));
    memset(paths->node_of_frame + kept, 0,
           (batch->frame_count - kept) * sizeof(struct path_node *));
    return paths->node_of_frame;
}

void paths_add(struct paths *paths, const struct row_context *context,
               const struct call_batch *batch, struct picks picks)
{
    struct path_node **node_of_frame = frames_begin(paths, batch);
    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        uint32_t unplaced[CALL_FRAMES_MAX];
        size_t count = 0;
        uint32_t frame = call->frame;
        for (; !node_of_frame[frame] && row_context_sees(context, &batch->frames[frame]);
             frame = batch->frames[frame].parent)
            unplaced[count++] = frame;

        struct path_node *node = node_of_frame[frame];
        while (count-- > 0) {
            node = node_find(paths, context, node, batch->frames[unplaced[count]].slot);
            node_of_frame[unplaced[count]] = node;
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
    quota_free(paths->quota, paths->node_of_frame);
    *paths = (struct paths){.quota = paths->quota};
}
