#include "xrayctl/model/path_tree.h"

#include "xrayctl/base/message.h"

/* A name's entry and a child's slot each point to a number, which they own. */
static uint32_t *number_new(size_t value)
{
    uint32_t *number = allocated(malloc(sizeof *number));
    *number = (uint32_t)value;
    return number;
}

static uint32_t node_add(struct path_tree *tree, uint32_t parent, const char *function)
{
    if (tree->count == tree->capacity) {
        tree->capacity = tree->capacity ? 2 * tree->capacity : 64;
        tree->nodes = allocated(reallocarray(tree->nodes, tree->capacity, sizeof *tree->nodes));
    }
    uint32_t index = (uint32_t)tree->count++;
    struct path_node *node = &tree->nodes[index];
    *node = (struct path_node){.function = function,
                               .parent = parent,
                               .first_child = FRAME_NONE,
                               .next_sibling = FRAME_NONE};
    if (parent != FRAME_NONE) {
        node->depth = tree->nodes[parent].depth + 1;
        node->next_sibling = tree->nodes[parent].first_child;
        tree->nodes[parent].first_child = index;
    }
    return index;
}

static uint32_t node_for(struct path_tree *tree, uint32_t parent, const struct function *function)
{
    struct key_entry *name = key_map_enter(&tree->names, function->name, function->name_bytes);
    /* The first node with a name gives it its number. */
    if (!name->value)
        name->value = number_new(tree->count);

    uint64_t edge = (uint64_t)parent << 32 | *(uint32_t *)name->value;
    uint32_t *child = id_map_get(&tree->children, edge);
    if (!child) {
        child = number_new(node_add(tree, parent, name->key));
        if (!id_map_put(&tree->children, edge, child))
            message_out_of_memory();
    }
    return *child;
}

void path_tree_add(struct path_tree *tree, struct process *process, const struct frame *frame)
{
    uint32_t *indexes = allocated(calloc(frame->count + 1, sizeof *indexes));
    for (size_t i = 0; i < frame->count; i++) {
        const struct path_row *row = &frame->paths[i];
        uint32_t parent = row->parent == FRAME_NONE ? FRAME_NONE : indexes[row->parent];
        indexes[i] = node_for(tree, parent, process_function(process, row->func_id));

        struct path_node *node = &tree->nodes[indexes[i]];
        node->count += row->count;
        node->total_ns += row->total_ns;
        node->self_ns += row->self_ns;
    }
    tree->ticks |= process->clock.ticks_per_second == 0;
    free(indexes);
}

void path_tree_release(struct path_tree *tree)
{
    key_map_release(&tree->names, free);
    id_map_release(&tree->children, free);
    free(tree->nodes);
    *tree = (struct path_tree){0};
}
