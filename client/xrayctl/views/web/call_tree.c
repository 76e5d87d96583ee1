#include "xrayctl/views/web/call_tree.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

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
    return found ? (uint32_t)(found - 1) : FRAME_NONE;
}

uint32_t call_tree_add(struct call_tree *tree, struct tree_node node)
{
    if (tree->index.count == 0) {
        for (size_t i = 0; i < tree->count; i++)
            index_node(tree, i);
    }
    uint64_t root_id = node.member ? node.member->id : 0;
    node.id =
        id_join(node.parent == FRAME_NONE ? root_id : tree->nodes[node.parent].id, node.symbol->id);
    uint32_t found = call_tree_find(tree, node.id);
    if (found != FRAME_NONE) {
        tree->nodes[found].count += node.count;
        tree->nodes[found].self_ns += node.self_ns;
        return found;
    }
    if (tree->count == tree->capacity)
        resize(tree, tree->capacity + tree->capacity / 2 + 16);
    tree->nodes[tree->count] = node;
    index_node(tree, tree->count);
    return (uint32_t)tree->count++;
}

static void add_all(struct call_tree *into, const struct call_tree *from, const struct member *only,
                    bool keep_members)
{
    uint32_t *places = allocated(calloc(from->count + 1, sizeof *places));
    for (size_t i = 0; i < from->count; i++) {
        struct tree_node node = from->nodes[i];
        if (only && node.member != only)
            continue;
        node.member = keep_members ? node.member : NULL;
        node.parent = node.parent == FRAME_NONE ? FRAME_NONE : places[node.parent];
        places[i] = call_tree_add(into, node);
    }
    free(places);
}

void call_tree_merge(struct call_tree *into, const struct call_tree *from)
{
    add_all(into, from, NULL, true);
}

void call_tree_gather(struct call_tree *into, const struct call_tree *from,
                      const struct member *member)
{
    add_all(into, from, member, false);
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
