#include "daemon/calls/call_trees.h"

#include "daemon/calls/calls.h"

/* A log is merged once it has doubled, and grown by this many entries more. */
enum { LOG_SLACK = 256 };

static uint32_t entry_add(struct call_tree *tree, struct quota *quota, struct tree_entry entry)
{
    tree->count += tree->count == 0;
    if (tree->count >= tree->capacity)
        tree->entries = quota_grow(quota, tree->entries, &tree->capacity, tree->count + 15,
                                   sizeof *tree->entries);
    tree->entries[tree->count] = entry;
    return (uint32_t)tree->count++;
}

void call_tree_release(struct call_tree *tree, struct quota *quota)
{
    quota_free(quota, tree->entries);
    *tree = (struct call_tree){0};
}

/* Logs the batch's events from `first` up to `end`, and returns the next. */
static size_t events_log(struct call_batch *batch, size_t first, size_t end)
{
    for (; first < end; first++) {
        const struct call_event *event = &batch->events[first];
        struct tree_entry entry = {batch->tree_entries[event->start],
                                   .event_number = event->number};
        if (entry.parent != 0)
            entry_add(&batch->stack->tree, batch->tracker->quota, entry);
    }
    return first;
}

/* Logs what the batch has of the starts from `lowest` on. Starts are in the order of entry. */
static void batch_log(struct call_batch *batch, uint32_t lowest)
{
    struct call_stack *stack = batch->stack;
    uint32_t *entries = batch->tree_entries;
    const bool *roots = batch->tracker->trees.roots;
    if (batch->is_logged)
        return;
    batch->is_logged = true;
    memset(entries, 0, batch->start_count * sizeof *entries);
    for (size_t i = 0; i < stack->depth; i++)
        entries[i + 1] = stack->calls[i].tree_entry;

    size_t event = stack->event_count;
    for (size_t i = lowest > stack->depth ? lowest : stack->depth + 1; i < batch->start_count;
         i++) {
        const struct call_start *start = &batch->starts[i];
        event = events_log(batch, event, start->first_event);
        if (entries[start->parent] != 0 || roots[start->ordinal])
            entries[i] = entry_add(
                &stack->tree, batch->tracker->quota,
                (struct tree_entry){.parent = entries[start->parent], .ordinal = start->ordinal});
    }
    events_log(batch, event, batch->event_count);

    for (size_t i = batch->count; i-- > 0 && batch->calls[i].start >= lowest;) {
        const struct call *call = &batch->calls[i];
        if (entries[call->start] == 0)
            continue;
        struct tree_entry *entry = &stack->tree.entries[entries[call->start]];
        entry->count = 1;
        entry->total_ns = call->duration_ns;
        entry->self_ns = call->self_ns;
        entry->waits = call_waits(batch, call);
    }
}

/* Adds an entry, whose parent is one of `tree`'s, to the one of the same path. */
static uint32_t path_add(struct call_tree *tree, struct quota *quota, struct id_map *paths,
                         const struct tree_entry *entry)
{
    uint64_t key = (uint64_t)entry->parent << 32 | entry->ordinal;
    size_t place = (size_t)id_map_get(paths, key);
    if (place == 0) {
        place = entry_add(tree, quota, *entry);
        memory_require(id_map_put(paths, key, (void *)place));
        return (uint32_t)place;
    }
    struct tree_entry *sum = &tree->entries[place];
    sum->count += entry->count;
    sum->total_ns += entry->total_ns;
    sum->self_ns += entry->self_ns;
    sum->is_partial |= entry->is_partial;
    waits_add(&sum->waits, entry->waits);
    return (uint32_t)place;
}

/* Merges `root` and all under it, which follows it in the log. Open entries keep their order. */
static struct call_tree log_merge(const struct call_tree *log, uint32_t root, struct quota *quota)
{
    struct call_tree tree = {0};
    struct id_map paths = {0};
    size_t end = root + 1;
    while (end < log->count && log->entries[end].parent >= root)
        end++;
    uint32_t *places = quota_alloc(NULL, (end - root) * sizeof *places);
    places[0] = entry_add(&tree, quota, log->entries[root]);
    tree.entries[TREE_ROOT].parent = 0;

    for (size_t i = root + 1, events = 0; i < end; i++) {
        struct tree_entry entry = log->entries[i];
        entry.parent = places[entry.parent - root];
        events = entry.is_open ? 0 : events + (entry.ordinal == 0);
        if (entry.is_open || (entry.ordinal == 0 && events <= CALL_EVENTS_MAX))
            places[i - root] = entry_add(&tree, quota, entry);
        else if (entry.ordinal == 0 || entry.count == 0)
            places[i - root] = entry.parent;
        else
            places[i - root] = path_add(&tree, quota, &paths, &entry);
    }
    quota_free(NULL, places);
    id_map_release(&paths, NULL);
    return tree;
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
        wholes_ns[tree->entries[i].parent] += tree->entries[i].total_ns;
    for (size_t i = TREE_ROOT + 1; i < tree->count; i++) {
        const struct tree_entry *entry = &tree->entries[i];
        if (entry->is_open || entry->ordinal == 0)
            continue;
        wholes_ns[i] = wholes_ns[entry->parent];
        int rank = 1 + __builtin_clzll(entry->total_ns | 1) - __builtin_clzll(wholes_ns[i] | 1);
        ranks[i] = (uint8_t)(rank > ranks[entry->parent] ? rank : ranks[entry->parent]);
    }
    quota_free(NULL, wholes_ns);
    return ranks;
}

/* Keeps the `most` paths that have the most time. Events move up to a caller that is kept. */
static void tree_trim(struct call_tree *tree, size_t most)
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
        struct tree_entry entry = tree->entries[i];
        entry.parent = places[entry.parent];
        if (ranks[i] < last || (ranks[i] == last && most > 0)) {
            most -= ranks[i] == last;
            places[i] = (uint32_t)kept;
            tree->entries[kept++] = entry;
        } else {
            places[i] = entry.parent;
            tree->entries[entry.parent].is_partial = true;
        }
    }
    tree->count = kept;
    quota_free(NULL, places);
    quota_free(NULL, ranks);
}

bool call_has_tree(const struct call_batch *batch, const struct call *call)
{
    const bool *roots = batch->tracker->trees.roots;
    return roots && roots[call->ordinal];
}

struct call_tree call_tree_of(const struct call_batch *batch, const struct call *call)
{
    batch_log(batch->tracker->batch, 0);
    struct call_tree tree = log_merge(&batch->stack->tree, batch->tree_entries[call->start], NULL);
    tree_trim(&tree, batch->tracker->trees.given_max);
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
    uint32_t *entries = batch->tree_entries;
    batch_log(batch, root->start);
    if (entries[root->start] == TREE_ROOT && log->count < 2 * log->merged_count + LOG_SLACK)
        return true;

    for (const struct open_call *call = root; call < end; call++)
        log->entries[entries[call->start]].is_open = true;
    struct call_tree merged = log_merge(log, entries[root->start], tracker->quota);
    tree_trim(&merged, tracker->trees.kept_max);
    merged.merged_count = merged.count;
    call_tree_release(log, tracker->quota);
    *log = merged;

    for (const struct open_call *call = open; call < end; call++)
        entries[call->start] = 0;
    for (uint32_t i = TREE_ROOT; i < log->count; i++) {
        if (log->entries[i].is_open)
            entries[root++->start] = i;
        log->entries[i].is_open = false;
    }
    return true;
}

void call_trees_reopen(struct call_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        if (stack->calls[i].tree_entry == 0)
            continue;
        struct tree_entry *entry = &stack->tree.entries[stack->calls[i].tree_entry];
        entry->count = entry->total_ns = 0;
    }
}
