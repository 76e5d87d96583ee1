#include "xrayctl/model/call_tree.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

/* Marks a parent that stands in for a path that had no room. */
#define FOLDED (UINT32_C(1) << 31)

static void index_node(struct call_tree *tree, size_t index)
{
    id_map_keep(&tree->index, tree->nodes[index].id, (void *)(index + 1));
}

static void resize(struct call_tree *tree, size_t capacity)
{
    tree->nodes = allocated(reallocarray(tree->nodes, capacity, sizeof *tree->nodes));
    tree->capacity = capacity;
}

uint32_t call_tree_find(const struct call_tree *tree, uint64_t id)
{
    size_t found = (size_t)id_map_get(&tree->index, id);
    return found ? (uint32_t)(found - 1) : ID_NONE;
}

static uint32_t fold(struct call_tree *tree, const struct tree_node *node)
{
    tree->overflowed = true;
    tree->nodes[node->parent & ~FOLDED].self_ns += node->self_ns;
    return node->parent | FOLDED;
}

uint32_t call_tree_add(struct call_tree *tree, struct tree_node node)
{
    bool is_root = node.parent == ID_NONE;
    if (!is_root && (node.parent & FOLDED))
        return fold(tree, &node);
    if (tree->index.count == 0) {
        for (size_t i = 0; i < tree->count; i++)
            index_node(tree, i);
    }

    uint64_t root_id = node.process ? node.process->id : 0;
    node.id = id_join(is_root ? root_id : tree->nodes[node.parent].id, node.symbol->id);
    uint32_t found = call_tree_find(tree, node.id);
    if (found != ID_NONE) {
        tree->nodes[found].count += node.count;
        tree->nodes[found].total_ns += node.total_ns;
        tree->nodes[found].self_ns += node.self_ns;
        return found;
    }

    /* Roots are no more than the functions, which the name table bounds. */
    if (!is_root && tree->count >= CALL_TREE_NODES_MAX)
        return fold(tree, &node);
    if (tree->count == tree->capacity)
        resize(tree, tree->capacity + tree->capacity / 2 + 16);
    node.depth = is_root ? 0 : tree->nodes[node.parent].depth + 1;
    tree->nodes[tree->count] = node;
    index_node(tree, tree->count);
    return (uint32_t)tree->count++;
}

void call_tree_merge(struct call_tree *into, const struct call_tree *from,
                     const struct known_process *only, bool keep_processes_apart)
{
    uint32_t *places = allocated(calloc(from->count + 1, sizeof *places));
    for (size_t i = 0; i < from->count; i++) {
        struct tree_node node = from->nodes[i];
        if (only && node.process != only)
            continue;
        node.process = keep_processes_apart ? node.process : NULL;
        node.parent = node.parent == ID_NONE ? ID_NONE : places[node.parent];
        places[i] = call_tree_add(into, node);
    }
    into->overflowed |= from->overflowed;
    free(places);
}

void call_tree_absorb_filtered(struct call_tree *tree)
{
    uint64_t *below_ns = allocated(calloc(tree->count + 1, sizeof *below_ns));
    for (size_t i = tree->count; i-- > 0;) {
        struct tree_node *node = &tree->nodes[i];
        if (node->total_ns > node->self_ns + below_ns[i])
            node->self_ns = node->total_ns - below_ns[i];
        if (node->parent != ID_NONE)
            below_ns[node->parent] += node->self_ns + below_ns[i];
    }
    free(below_ns);
}

uint64_t *call_tree_widths(const struct call_tree *tree)
{
    uint64_t *widths = allocated(calloc(tree->count + 1, sizeof *widths));
    for (size_t i = tree->count; i-- > 0;) {
        widths[i] += tree->nodes[i].self_ns;
        if (tree->nodes[i].parent != ID_NONE)
            widths[tree->nodes[i].parent] += widths[i];
    }
    return widths;
}

void call_tree_shrink(struct call_tree *tree)
{
    id_map_release(&tree->index, NULL);
    if (tree->count > 0)
        resize(tree, tree->count);
}

size_t call_tree_bytes(const struct call_tree *tree)
{
    return tree->capacity * sizeof *tree->nodes + tree->index.capacity * sizeof(struct id_slot);
}

void call_tree_release(struct call_tree *tree)
{
    id_map_release(&tree->index, NULL);
    free(tree->nodes);
    *tree = (struct call_tree){0};
}
