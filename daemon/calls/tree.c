#include "daemon/calls/tree.h"

#include <string.h>

enum { VALUES_MAX_BYTES = 1 << 20 };

uint32_t call_tree_add(struct call_tree *tree, struct quota *quota, struct tree_node node)
{
    tree->count += tree->count == 0;
    if (tree->count >= tree->capacity)
        tree->nodes =
            quota_grow(quota, tree->nodes, &tree->capacity, tree->count + 15, sizeof *tree->nodes);
    tree->nodes[tree->count] = node;
    return (uint32_t)tree->count++;
}

void call_tree_release(struct call_tree *tree, struct quota *quota)
{
    quota_free(quota, tree->nodes);
    quota_free(quota, tree->values);
    *tree = (struct call_tree){0};
}

void call_tree_set_values(struct call_tree *tree, struct quota *quota, uint32_t node,
                          struct record_extra at_entry, struct record_extra at_exit)
{
    struct node_values *values = &tree->nodes[node].values;
    size_t size = at_entry.size_bytes + at_exit.size_bytes;
    *values = (struct node_values){.duration_ns = values->duration_ns};
    if (size == 0 || tree->values_bytes + size > VALUES_MAX_BYTES)
        return;
    tree->values =
        quota_grow(quota, tree->values, &tree->values_capacity, tree->values_bytes + size, 1);
    *values = (struct node_values){values->duration_ns, (uint32_t)tree->values_bytes,
                                   (uint16_t)at_entry.size_bytes, (uint16_t)at_exit.size_bytes};
    if (at_entry.size_bytes > 0)
        memcpy(tree->values + values->offset, at_entry.data, at_entry.size_bytes);
    if (at_exit.size_bytes > 0)
        memcpy(tree->values + values->offset + values->entry_bytes, at_exit.data,
               at_exit.size_bytes);
    tree->values_bytes += size;
}

struct record_extra call_tree_values(const struct call_tree *tree, const struct tree_node *node,
                                     bool at_exit)
{
    size_t size = at_exit ? node->values.exit_bytes : node->values.entry_bytes;
    size_t offset = node->values.offset + (at_exit ? node->values.entry_bytes : 0);
    return (struct record_extra){size > 0 ? tree->values + offset : NULL, size};
}

uint32_t call_tree_enter(struct call_tree *tree, struct quota *quota, struct id_map *paths,
                         uint32_t parent, uint32_t ordinal)
{
    uint64_t key = (uint64_t)parent << 32 | ordinal;
    size_t place = (size_t)id_map_get(paths, key);
    if (place == 0) {
        place = call_tree_add(tree, quota, (struct tree_node){parent, .ordinal = ordinal});
        quota_map_put(quota, paths, key, (void *)place);
    }
    return (uint32_t)place;
}

/*
 * For each path, how many times its total can be doubled within the time of the call that it is
 * part of: the nearest open one, or the root. Events and open calls have 0.
 */
static uint8_t *ranks_find(const struct call_tree *tree)
{
    uint8_t *ranks = quota_alloc(NULL, tree->count);
    uint64_t *wholes_ns = quota_alloc(NULL, tree->count * sizeof *wholes_ns);
    for (size_t i = TREE_ROOT + 1; i < tree->count; i++)
        wholes_ns[tree->nodes[i].parent] += tree->nodes[i].total_ns;
    for (size_t i = TREE_ROOT + 1; i < tree->count; i++) {
        const struct tree_node *node = &tree->nodes[i];
        if (node->is_open || node->ordinal == 0)
            continue;
        wholes_ns[i] = wholes_ns[node->parent];
        int rank = 1 + __builtin_clzll(node->total_ns | 1) - __builtin_clzll(wholes_ns[i] | 1);
        ranks[i] = (uint8_t)(rank > ranks[node->parent] ? rank : ranks[node->parent]);
    }
    quota_free(NULL, wholes_ns);
    return ranks;
}

void call_tree_trim(struct call_tree *tree, size_t most)
{
    if (tree->count <= most)
        return;
    uint8_t *ranks = ranks_find(tree);
    size_t counts[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < tree->count; i++)
        counts[ranks[i]]++;
    unsigned last = 1;
    for (; last < UINT8_MAX && counts[last] <= most; last++)
        most -= counts[last];

    uint32_t *places = quota_alloc(NULL, tree->count * sizeof *places);
    size_t kept = TREE_ROOT;
    for (size_t i = TREE_ROOT; i < tree->count; i++) {
        struct tree_node node = tree->nodes[i];
        node.parent = places[node.parent];
        if (ranks[i] < last || (ranks[i] == last && most > 0)) {
            most -= ranks[i] == last;
            places[i] = (uint32_t)kept;
            tree->nodes[kept++] = node;
        } else {
            places[i] = node.parent;
            tree->nodes[node.parent].is_partial = true;
        }
    }
    tree->count = kept;
    quota_free(NULL, places);
    quota_free(NULL, ranks);
}
