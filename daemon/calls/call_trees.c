#include "daemon/calls/call_trees.h"

#include "daemon/calls/tail_calls.h"

/* A log is merged once it has doubled, and grown by this many nodes more. */
enum { LOG_SLACK = 256 };

/* Logs the batch's events from `first` up to `end`, and returns the next. */
static size_t events_log(struct call_batch *batch, size_t first, size_t end)
{
    for (; first < end; first++) {
        const struct call_event *event = &batch->events[first];
        struct tree_node node = {batch->tree_nodes[event->start], .event_number = event->number};
        if (node.parent != 0)
            call_tree_add(&batch->stack->tree, batch->tracker->quota, node);
    }
    return first;
}

/* Logs what the batch has of the starts from `lowest` on. Starts are in the order of entry. */
static void batch_log(struct call_batch *batch, uint32_t lowest)
{
    struct call_stack *stack = batch->stack;
    uint32_t *nodes = batch->tree_nodes;
    const bool *roots = batch->tracker->trees.roots;
    if (batch->is_logged)
        return;
    batch->is_logged = true;
    memset(nodes, 0, batch->start_count * sizeof *nodes);
    for (size_t i = 0; i < stack->depth; i++)
        nodes[i + 1] = stack->calls[i].tree_node;

    size_t event = stack->event_count;
    for (size_t i = lowest > stack->depth ? lowest : stack->depth + 1; i < batch->start_count;
         i++) {
        const struct call_start *start = &batch->starts[i];
        event = events_log(batch, event, start->first_event);
        if (nodes[start->parent] != 0 || roots[start->ordinal])
            nodes[i] = call_tree_add(
                &stack->tree, batch->tracker->quota,
                (struct tree_node){.parent = nodes[start->parent], .ordinal = start->ordinal});
    }
    events_log(batch, event, batch->event_count);

    for (size_t i = batch->count; i-- > 0 && batch->calls[i].start >= lowest;) {
        const struct call *call = &batch->calls[i];
        if (nodes[call->start] == 0)
            continue;
        struct tree_node *node = &stack->tree.nodes[nodes[call->start]];
        node->count = 1;
        node->total_ns = call->duration_ns;
        node->self_ns = call->self_ns;
        node->waits = call_waits(batch, call);
        node->at_least = call_is_at_least(batch, call);
        node->values.duration_ns = call->duration_ns;
        if (batch->starts[call->start].has_values && node->parent != 0)
            call_tree_set_values(&stack->tree, batch->tracker->quota, nodes[call->start],
                                 batch->values[call->start].at_entry,
                                 batch->values[call->start].at_exit);
    }
}

/* Adds a node, whose parent is one of `tree`'s, to the node of the same path. */
static uint32_t path_add(struct call_tree *tree, struct quota *quota, struct id_map *paths,
                         const struct tree_node *node)
{
    uint32_t place = call_tree_enter(tree, quota, paths, node->parent, node->ordinal);
    struct tree_node *sum = &tree->nodes[place];
    if (sum->count == 0) {
        *sum = *node;
        return place;
    }
    if (node->values.duration_ns > sum->values.duration_ns)
        sum->values = node->values;
    sum->count += node->count;
    sum->total_ns += node->total_ns;
    sum->self_ns += node->self_ns;
    sum->at_least |= node->at_least;
    sum->is_partial |= node->is_partial;
    waits_add(&sum->waits, node->waits);
    return place;
}

/* Merges `root` and all under it, which follows it in the log. Open nodes keep their order. */
static struct call_tree log_merge(const struct call_tree *log, uint32_t root, struct quota *quota)
{
    struct call_tree tree = {0};
    struct id_map paths = {0};
    size_t end = root + 1;
    while (end < log->count && log->nodes[end].parent >= root)
        end++;
    uint32_t *places = quota_alloc(NULL, (end - root) * sizeof *places);
    places[0] = call_tree_add(&tree, quota, log->nodes[root]);
    tree.nodes[TREE_ROOT].parent = 0;

    for (size_t i = root + 1, events = 0; i < end; i++) {
        struct tree_node node = log->nodes[i];
        node.parent = places[node.parent - root];
        events = node.is_open ? 0 : events + (node.ordinal == 0);
        if (node.is_open || (node.ordinal == 0 && events <= CALL_EVENTS_MAX))
            places[i - root] = call_tree_add(&tree, quota, node);
        else if (node.ordinal == 0 || node.count == 0)
            places[i - root] = node.parent;
        else
            places[i - root] = path_add(&tree, quota, &paths, &node);
    }
    for (uint32_t i = TREE_ROOT; log->values && i < tree.count; i++)
        call_tree_set_values(&tree, quota, i, call_tree_values(log, &tree.nodes[i], false),
                             call_tree_values(log, &tree.nodes[i], true));
    quota_free(NULL, places);
    quota_map_forget(quota, &paths);
    return tree;
}

bool call_has_tree(const struct call_batch *batch, const struct call *call)
{
    const bool *roots = batch->tracker->trees.roots;
    return roots && roots[call->ordinal];
}

struct call_tree call_tree_of(const struct call_batch *batch, const struct call *call)
{
    batch_log(batch->tracker->batch, 0);
    struct call_tree tree = log_merge(&batch->stack->tree, batch->tree_nodes[call->start], NULL);
    call_tree_trim(&tree, batch->tracker->trees.given_max);
    return tree;
}

bool call_trees_keep(struct call_batch *batch, const struct open_call *open, size_t depth)
{
    const struct call_tracker *tracker = batch->tracker;
    struct call_tree *log = &batch->stack->tree;
    if (!tracker->trees.roots)
        return false;
    const struct open_call *root = open, *end = open + depth;
    while (root < end && !tracker->trees.roots[root->ordinal])
        root++;
    if (root == end) {
        call_tree_release(log, tracker->quota);
        return false;
    }
    uint32_t *nodes = batch->tree_nodes;
    batch_log(batch, root->start);
    if (nodes[root->start] == TREE_ROOT && log->count < 2 * log->merged_count + LOG_SLACK)
        return true;

    for (const struct open_call *call = root; call < end; call++)
        log->nodes[nodes[call->start]].is_open = true;
    struct call_tree merged = log_merge(log, nodes[root->start], tracker->quota);
    call_tree_trim(&merged, tracker->trees.kept_max);
    merged.merged_count = merged.count;
    call_tree_release(log, tracker->quota);
    *log = merged;

    for (const struct open_call *call = open; call < end; call++)
        nodes[call->start] = 0;
    for (uint32_t i = TREE_ROOT; i < log->count; i++) {
        if (log->nodes[i].is_open)
            nodes[root++->start] = i;
        log->nodes[i].is_open = false;
    }
    return true;
}

void call_trees_reopen(struct call_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (stack->calls[i].tree_node == 0)
            continue;
        struct tree_node *node = &stack->tree.nodes[stack->calls[i].tree_node];
        node->count = node->total_ns = 0;
    }
}
