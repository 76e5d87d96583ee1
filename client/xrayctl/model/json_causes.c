#include "xrayctl/model/json_causes.h"

static void put_strings(struct buffer *out, const char *const *strings, size_t first, size_t count)
{
    for (size_t i = first; i < count; i++)
        json_key_string(out, NULL, strings[i]);
}

static void put_other(struct buffer *out, const char *key, const struct other_thread_row *other)
{
    if (!other)
        return;
    json_object_begin(out, key);
    json_key_u64(out, "pid", other->pid);
    json_key_u64(out, "tid", other->tid);
    json_key_string(out, "thread", other->name);
    json_array_begin(out, "stack");
    put_strings(out, other->stack, 0, other->depth);
    json_array_end(out);
    json_key_captured(out, other->captured);
    json_object_end(out);
}

void json_key_named_waits(struct buffer *out, const struct cause_rows *causes, uint32_t node)
{
    size_t start = json_array_begin(out, "waits");
    for (size_t i = 0; i < causes->wait_count; i++) {
        const struct wait_row *wait = &causes->waits[i];
        if (wait->node != node)
            continue;
        json_object_begin(out, NULL);
        json_key_string(out, "syscall", wait->syscall);
        json_key_string(out, "on", wait->on_count > 0 ? wait->on[0] : NULL);
        size_t others = json_array_begin(out, "also_on");
        put_strings(out, wait->on, 1, wait->on_count);
        json_array_end_or_omit(out, others);
        json_key_u64(out, "count", wait->count);
        json_key_u64(out, "off_cpu_ns", wait->off_cpu_ns);
        if (wait->is_estimate)
            json_key_u64(out, "seen_ns", wait->seen_ns);
        put_other(out, "holder", wait->holder);
        put_other(out, "woken_by", wait->woken_by);
        json_object_end(out);
    }
    json_array_end_or_omit(out, start);
}

/* NOLINTNEXTLINE(misc-no-recursion): a call has SAMPLED_ROWS_MAX at most. */
static void put_callees(struct buffer *out, const struct cause_rows *causes, uint32_t node,
                        uint32_t parent)
{
    for (uint32_t i = parent == ID_NONE ? 0 : parent + 1; i < causes->sampled_count; i++) {
        const struct sampled_row *row = &causes->sampled[i];
        if (row->node != node || row->parent != parent)
            continue;
        json_object_begin(out, NULL);
        json_key_string(out, "function", row->function);
        json_key_bool(out, "sampled", true);
        if (row->library)
            json_key_string(out, "library", row->library);
        json_key_u64(out, "total_ns", row->total_ns);
        json_key_u64(out, "self_ns", row->self_ns);
        json_array_begin(out, "children");
        put_callees(out, causes, node, i);
        json_array_end(out);
        json_object_end(out);
    }
}

void json_put_sampled(struct buffer *out, const struct cause_rows *causes, uint32_t node)
{
    put_callees(out, causes, node, ID_NONE);
}
