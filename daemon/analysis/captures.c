#include "daemon/analysis/captures.h"

#include "proto/base/pack.h"

enum { KEYS_MAX = 255, AT_ENTRY = 1, AT_EXIT = 2 };

struct key {
    bool at_exit;
    uint8_t size;
    char text[CAPTURED_KEY_MAX_BYTES];
};

struct key_list {
    bool takes_all;
    size_t count;
    struct key keys[];
};

void captures_release(struct captures *captures)
{
    quota_map_release(captures->quota, &captures->functions);
}

static bool is_key(const struct captured *value, const char *text, size_t size)
{
    return value->key_bytes == size && memcmp(value->key, text, size) == 0;
}

bool captures_add(struct captures *captures, uint32_t id, struct text text, bool at_exit)
{
    struct key_list *old = id_map_get(&captures->functions, id);
    size_t count = old ? old->count : 0;
    for (size_t i = 0; i < count; i++)
        if (old->keys[i].size == text.size && memcmp(old->keys[i].text, text.data, text.size) == 0)
            return false;
    if (count == KEYS_MAX)
        return false;
    struct key_list *list =
        quota_alloc(captures->quota, sizeof *list + (count + 1) * sizeof *list->keys);
    if (old)
        memcpy(list, old, sizeof *list + count * sizeof *list->keys);
    quota_free(captures->quota, old);
    quota_map_put(captures->quota, &captures->functions, id, list);
    list->takes_all |= text.size == 0;
    if (text.size > 0) {
        list->keys[count] = (struct key){.at_exit = at_exit, .size = (uint8_t)text.size};
        memcpy(list->keys[list->count++].text, text.data, text.size);
    }
    return true;
}

/* The map so far. Its keys point into the list or the records. */
struct entries {
    size_t count;
    struct captured values[KEYS_MAX];
};

static void entries_fill(struct entries *entries, struct record_extra list, bool takes_all)
{
    for (struct captured value; captured_next(&list, &value);) {
        size_t at = 0;
        while (at < entries->count && !is_key(&entries->values[at], value.key, value.key_bytes))
            at++;
        if (at == entries->count && takes_all && at < KEYS_MAX)
            entries->count++;
        if (at < entries->count)
            entries->values[at] = value;
    }
}

static const struct buffer *map_write(const struct captures *captures, uint32_t id,
                                      unsigned moments, const struct call_values *carried,
                                      struct buffer *out)
{
    const struct key_list *list = id_map_get(&captures->functions, id);
    bool takes_all = captures->takes_all || (list && list->takes_all);
    struct entries entries;
    entries.count = 0;
    for (size_t i = 0; list && i < list->count; i++)
        if (moments & (list->keys[i].at_exit ? AT_EXIT : AT_ENTRY))
            entries.values[entries.count++] =
                (struct captured){.key = list->keys[i].text, .key_bytes = list->keys[i].size};
    if ((entries.count > 0 || takes_all) && !captures->is_forbidden) {
        entries_fill(&entries, carried->at_entry, takes_all);
        entries_fill(&entries, carried->at_exit, takes_all);
    }
    if (entries.count == 0)
        return NULL;
    buffer_clear(out);
    pack_map(out, entries.count);
    for (size_t i = 0; i < entries.count; i++) {
        captured_pack_key(out, &entries.values[i]);
        captured_pack_value(out, &entries.values[i]);
    }
    memory_require(!out->failed);
    return out;
}

const struct buffer *captures_of_record(const struct captures *captures,
                                        const struct record_batch *batch,
                                        const struct record *record, struct buffer *out)
{
    if (!record->has_values)
        return NULL;
    bool is_entry = record->kind == RECORD_ENTER || record->kind == RECORD_ENTER_ARG;
    return map_write(captures, record->id, is_entry ? AT_ENTRY : AT_EXIT,
                     &(struct call_values){.at_entry = batch->values[record->extra]}, out);
}

const struct buffer *captures_of_call(const struct captures *captures,
                                      const struct call_batch *batch, const struct call *call,
                                      uint32_t id, struct buffer *out)
{
    static const struct call_values none;
    bool has_values = batch->starts[call->start].has_values;
    if (!has_values && captures->functions.count == 0)
        return NULL;
    return map_write(captures, id, AT_ENTRY | AT_EXIT,
                     has_values ? &batch->values[call->start] : &none, out);
}

const struct buffer *captures_of_node(const struct captures *captures, const struct call_tree *tree,
                                      const struct tree_node *node, uint32_t id, struct buffer *out)
{
    struct call_values values = {call_tree_values(tree, node, false),
                                 call_tree_values(tree, node, true)};
    return values.at_entry.data || values.at_exit.data
               ? map_write(captures, id, AT_ENTRY | AT_EXIT, &values, out)
               : NULL;
}
