#include "engine/paths.h"

#include "engine/feed.h"
#include "proto/frames/rows.h"

enum { NODES_FULL = 16384 };

struct path_node {
    struct row_path row;
    uint32_t index;
    struct path_node *next;
};

static struct path_node *node_find(struct paths *paths, struct quota *quota, const struct tap *tap,
                                   const struct path_node *parent, uint32_t slot)
{
    uint32_t parent_index = parent ? parent->index : PATH_NO_PARENT;
    uint64_t key = (uint64_t)parent_index << 32 | slot;
    struct path_node *node = id_map_get(&paths->nodes, key);
    if (node)
        return node;

    node = quota_alloc(quota, sizeof *node);
    node->row.parent = parent_index;
    node->row.func_id = tap->process->functions.slots[slot].id;
    node->index = (uint32_t)paths->nodes.count;
    quota_map_put(quota, &paths->nodes, key, node);
    *(paths->last ? &paths->last->next : &paths->first) = node;
    paths->last = node;
    return node;
}

void paths_add(struct paths *paths, struct quota *quota, struct tap *tap,
               const struct call_batch *batch, struct picks picks)
{
    struct path_node *node_of_frame[CALL_FRAMES_MAX];
    memset(node_of_frame, 0, batch->frame_count * sizeof(struct path_node *));

    for (size_t i = 0; i < picks.count; i++) {
        const struct call *call = &batch->calls[picks.indices[i]];
        uint32_t unplaced[CALL_FRAMES_MAX];
        size_t count = 0;
        uint32_t frame = call->frame;
        for (; !node_of_frame[frame] && tap_sees_frame(tap, &batch->frames[frame]);
             frame = batch->frames[frame].parent)
            unplaced[count++] = frame;

        struct path_node *node = node_of_frame[frame];
        while (count-- > 0) {
            node = node_find(paths, quota, tap, node, batch->frames[unplaced[count]].slot);
            node_of_frame[unplaced[count]] = node;
        }
        if (node) {
            node->row.count++;
            node->row.total_ns += call->duration_ns;
            node->row.self_ns += call->self_ns;
        }
    }
    if (paths->nodes.count >= NODES_FULL)
        paths_report(paths, quota, tap);
}

void paths_report(struct paths *paths, struct quota *quota, struct tap *tap)
{
    if (!paths->first)
        return;
    struct buffer *out = &tap->feed->engine->scratch.frame;
    struct open_frame frame = frame_begin_paths(out, tap->process->origin);
    for (const struct path_node *node = paths->first; node; node = node->next, frame.row_count++)
        row_write_path(out, &node->row);
    frame_end(out, &frame);
    feed_send_rows(tap->feed, tap->process->origin, GAP_ANY_THREAD, GAP_LOST_UNKNOWN);

    quota_map_release(quota, &paths->nodes);
    *paths = (struct paths){0};
}
