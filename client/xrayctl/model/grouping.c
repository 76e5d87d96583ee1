#include "xrayctl/model/grouping.h"

#include <stdlib.h>

#include "proto/base/object.h"
#include "proto/filter/payload.h"
#include "xrayctl/base/json.h"

enum { CALL_GROUPS_MAX = 256, INNER_CALLS_MAX = 4096 };

static const char OTHER[] = "\"" NAME_OTHER "\"";

static const char *text_past(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* A key may be in quotes, as in a filter. An expression needs none, since it is the only key. */
bool grouping_init(struct grouping *grouping, const char *name)
{
    const char *rest = text_past(name, "captured.");
    *grouping = (struct grouping){.name = name, .is_captured = rest};
    for (rest = rest ? rest : text_past(name, "data."); rest; rest++) {
        bool is_quoted = *rest == '"';
        size_t size = strcspn(rest += is_quoted, is_quoted || grouping->is_captured ? "\"" : "\".");
        if (size == 0 || (rest[size] == '"') != is_quoted)
            return false;
        buffer_append(&grouping->keys, rest, size);
        text_char(&grouping->keys, '\0');
        rest += size + is_quoted;
        if (*rest != '.' || grouping->is_captured)
            return *rest == '\0';
    }
    return false;
}

static const char *key_next(const struct grouping *grouping, const char *key)
{
    const char *first = (const char *)grouping->keys.data;
    key = key ? key + strlen(key) + 1 : first;
    return key < first + grouping->keys.size ? key : NULL;
}

void grouping_put_filter(const struct grouping *grouping, struct buffer *out)
{
    for (int side = 0; side < 2; side++) {
        text_printf(out, "%s%s", side ? " || " : "(", grouping->is_captured ? "captured" : "data");
        for (const char *key = NULL; (key = key_next(grouping, key));) {
            text_char(out, '.');
            text_quoted(out, key, strlen(key));
        }
        text_put(out, side ? " != null)" : " == null");
    }
}

/* As in a filter, a number picks from an array. NULL if there is no such value. */
static const msgpack_object *value_find(const struct grouping *grouping,
                                        const msgpack_object *value)
{
    for (const char *key = NULL; value && (key = key_next(grouping, key));) {
        char *end;
        unsigned long index = strtoul(key, &end, 10);
        if (value->type == MSGPACK_OBJECT_ARRAY)
            value = !*end && index < value->via.array.size ? &value->via.array.ptr[index] : NULL;
        else
            value = object_find(value, key);
    }
    return value;
}

/* The result lasts until grouping_clear(). NULL if `whole` lacks the value. */
static const char *group_of(struct grouping *grouping, const msgpack_object *whole)
{
    const msgpack_object *value = value_find(grouping, whole);
    if (!value)
        return NULL;
    struct buffer json = {0};
    json_put_value(&json, value);
    struct key_entry *entry = key_map_find(&grouping->groups, json.data, json.size);
    if (!entry && grouping->count < GROUPS_MAX && json.size <= GROUP_MAX_BYTES) {
        entry = key_map_enter(&grouping->groups, json.data, json.size);
        grouping->count++;
    }
    buffer_release(&json);
    grouping->is_full |= !entry;
    return entry ? entry->key : OTHER;
}

/* A payload that was not described is tried as JSON. */
static const char *group_of_event(struct grouping *grouping, const struct record_row *event)
{
    if (event->value)
        return group_of(grouping, event->value);
    struct buffer packed = {0};
    msgpack_unpacked decoded;
    msgpack_unpacked_init(&decoded);
    bool is_json = payload_decode(ENCODING_JSON, event->payload, event->size, &packed) &&
                   msgpack_unpack_next(&decoded, (const char *)packed.data, packed.size,
                                       &(size_t){0}) == MSGPACK_UNPACK_SUCCESS;
    const char *group = is_json ? group_of(grouping, &decoded.data) : NULL;
    msgpack_unpacked_destroy(&decoded);
    buffer_release(&packed);
    return group;
}

struct inner_call_time {
    uint64_t start_ns, duration_ns;
};

static void inner_calls_free(void *calls)
{
    buffer_release(calls);
    free(calls);
}

/*
 * How much of the call's time its row has counted already, for calls within it. Those came first,
 * and were kept because their own function was among their callers.
 */
static uint64_t nested_take(struct grouping *grouping, uint64_t id, const struct call_row *call)
{
    struct buffer *calls = id_map_get(&grouping->inner_calls, id);
    uint64_t nested_ns = 0;
    struct inner_call_time inner;
    for (; calls && calls->size > 0; calls->size -= sizeof inner) {
        memcpy(&inner, calls->data + calls->size - sizeof inner, sizeof inner);
        if (inner.start_ns < call->start_ns)
            break;
        nested_ns += inner.duration_ns;
    }
    bool is_inner = false;
    for (size_t i = 0; i < call->depth; i++)
        is_inner |= call->stack[i] == call->func_id;
    if (is_inner && (calls || grouping->inner_calls.count < GROUPS_MAX)) {
        calls = id_map_enter(&grouping->inner_calls, id, sizeof *calls);
        inner = (struct inner_call_time){call->start_ns, call->duration_ns};
        buffer_append(calls, &inner,
                      calls->size < INNER_CALLS_MAX * sizeof inner ? sizeof inner : 0);
    } else if (calls) {
        id_map_remove(&grouping->inner_calls, id);
        inner_calls_free(calls);
    }
    return nested_ns < call->duration_ns ? nested_ns : call->duration_ns;
}

static void call_add(struct grouping *grouping, struct model *model, struct process *process,
                     uint32_t tid, const struct call_row *call, const char *group)
{
    /* Each of many functions may have logged each value. */
    if (model_bytes(model) > MODEL_LIMIT_BYTES) {
        grouping->is_full = true;
        group = OTHER;
    }
    uint64_t id =
        id_join(id_join((uintptr_t)group, call->func_id), (uint64_t)process->pid << 32 | tid);
    model_add_call(model, process, call, group, nested_take(grouping, id, call));
}

void grouping_add_calls(struct grouping *grouping, struct model *model, struct process *process,
                        const struct frame *frame)
{
    for (const struct call_row *call = frame->calls; call < frame->calls + frame->count; call++) {
        const char *groups[CALL_GROUPS_MAX];
        size_t count = 0, source_count = grouping->is_captured ? 1 : call->event_count;
        for (size_t i = 0; i < source_count && count < CALL_GROUPS_MAX && call->end < CALL_OPEN;
             i++) {
            groups[count] = grouping->is_captured ? group_of(grouping, call->captured)
                                                  : group_of_event(grouping, &call->events[i]);
            size_t first = 0;
            while (groups[first] != groups[count])
                first++;
            if (groups[count] && first == count)
                call_add(grouping, model, process, frame->tid, call, groups[count++]);
        }
    }
}

void grouping_clear(struct grouping *grouping)
{
    key_map_release(&grouping->groups, NULL);
    id_map_release(&grouping->inner_calls, inner_calls_free);
    grouping->count = 0;
    grouping->is_full = false;
}

void grouping_release(struct grouping *grouping)
{
    grouping_clear(grouping);
    buffer_release(&grouping->keys);
}
