#include "xrayctl/formats/rows/otlp.h"

#include <inttypes.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/utf8.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"
#include "xrayctl/model/names.h"

enum { TRACE_ID_DIGITS = 32, SPAN_ID_DIGITS = 16, SPAN_KIND_INTERNAL = 1 };

struct exporter {
    struct buffer *out;
    struct process *process;
    const struct call_row *call;
    /* It follows from the call, so a call that is exported twice has the same spans. */
    uint64_t seed;
    char trace_id[TRACE_ID_DIGITS + 1];
    char parent_id[SPAN_ID_DIGITS + 1]; /* From a traceparent, or empty. */
};

/* Takes the first W3C traceparent in the text, which may be a statement with one in a comment. */
static void traceparent_seek(struct exporter *exporter, const char *text, size_t size)
{
    static regex_t pattern;
    static bool is_compiled;
    if (!is_compiled && regcomp(&pattern,
                                "(^|[^[:alnum:]])([0-9a-e][0-9a-f]|f[0-9a-e])-"
                                "([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}($|[^[:alnum:]])",
                                REG_EXTENDED) != 0)
        message_out_of_memory();
    is_compiled = true;

    char *copy = allocated(calloc(size + 1, 1));
    for (size_t i = 0; i < size; i++)
        copy[i] = (char)(text[i] > 0 ? text[i] : ' ');
    regmatch_t parts[5];
    if (!exporter->parent_id[0] && regexec(&pattern, copy, 5, parts, 0) == 0) {
        const char *trace = copy + parts[3].rm_so, *parent = copy + parts[4].rm_so;
        if (strspn(trace, "0") < TRACE_ID_DIGITS && strspn(parent, "0") < SPAN_ID_DIGITS) {
            memcpy(exporter->trace_id, trace, TRACE_ID_DIGITS);
            memcpy(exporter->parent_id, parent, SPAN_ID_DIGITS);
        }
    }
    free(copy);
}

/* As JSON, since a length in msgpack can look like a letter before the text. */
static void traceparent_seek_in(struct exporter *exporter, const msgpack_object *value)
{
    struct buffer text = {0};
    json_put_value(&text, value);
    traceparent_seek(exporter, (const char *)text.data, text.size);
    buffer_release(&text);
}

static void trace_choose(struct exporter *exporter)
{
    const struct call_row *call = exporter->call;
    snprintf(exporter->trace_id, sizeof exporter->trace_id, "%016" PRIx64 "%016" PRIx64,
             exporter->seed, id_join(exporter->seed, UINT64_MAX));
    if (call->captured)
        traceparent_seek_in(exporter, call->captured);
    for (const struct record_row *event = call->events; event < call->events + call->event_count;
         event++) {
        if (event->value)
            traceparent_seek_in(exporter, event->value);
        else
            traceparent_seek(exporter, (const char *)event->payload, event->size);
    }
}

/* Opens an attribute up to its value, which the caller appends. */
static void attribute_begin(struct buffer *out, const char *key, const char *type)
{
    json_object_begin(out, NULL);
    json_key_string(out, "key", key);
    json_object_begin(out, "value");
    json_key(out, type);
}

static void attribute_end(struct buffer *out)
{
    json_object_end(out);
    json_object_end(out);
}

static void attribute_text(struct buffer *out, const char *key, const char *text)
{
    if (!text)
        return;
    attribute_begin(out, key, "stringValue");
    json_put_string(out, text);
    attribute_end(out);
}

static void attribute_number(struct buffer *out, const char *key, int64_t number)
{
    attribute_begin(out, key, "intValue");
    text_printf(out, "\"%" PRId64 "\"", number);
    attribute_end(out);
}

static void attribute_flag(struct buffer *out, const char *key, bool flag)
{
    if (!flag)
        return;
    attribute_begin(out, key, "boolValue");
    text_put(out, "true");
    attribute_end(out);
}

/* What OTLP has no type for, such as an integer from 2^63 on, goes as its JSON in a string. */
static void attribute_value(struct buffer *out, const char *key, const msgpack_object *value)
{
    struct buffer json = {0};
    json_put_value(&json, value);
    if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
        (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 <= INT64_MAX)) {
        attribute_number(out, key, value->via.i64);
    } else if (strcmp(text_finish(&json), "null") != 0) {
        const char *type = value->type == MSGPACK_OBJECT_STR       ? "stringValue"
                           : value->type == MSGPACK_OBJECT_BOOLEAN ? "boolValue"
                           : value->type == MSGPACK_OBJECT_FLOAT64 ? "doubleValue"
                                                                   : NULL;
        attribute_begin(out, key, type ? type : "stringValue");
        if (type)
            text_put(out, text_finish(&json));
        else
            json_put_string(out, text_finish(&json));
        attribute_end(out);
    }
    buffer_release(&json);
}

static void captured_put(struct buffer *out, const msgpack_object *captured)
{
    struct buffer key = {0};
    for (uint32_t i = 0; captured && i < captured->via.map.size; i++) {
        const msgpack_object_kv *pair = &captured->via.map.ptr[i];
        buffer_clear(&key);
        text_printf(&key, "xrayd.captured.%.*s", (int)pair->key.via.str.size,
                    pair->key.via.str.ptr);
        attribute_value(out, text_finish(&key), &pair->val);
    }
    buffer_release(&key);
}

static void time_put(struct buffer *out, const char *key, uint64_t time_ns)
{
    json_key_printf(out, key, "\"%" PRIu64 "\"", time_ns);
}

static void event_put(const struct exporter *exporter, const struct record_row *event)
{
    struct buffer *out = exporter->out;
    const struct event_type *type =
        event->kind == RECORD_TYPED_EVENT ? process_event_type(exporter->process, event->id) : NULL;
    json_object_begin(out, NULL);
    time_put(out, "timeUnixNano", timebase_time_ns(&exporter->process->clock, event->tsc));
    json_key_string(out, "name", type ? type->name : "event");
    json_array_begin(out, "attributes");
    if (event->value) {
        attribute_value(out, "xrayd.data", event->value);
    } else {
        bool is_text = utf8_valid(event->payload, event->size);
        attribute_begin(out, "xrayd.data", is_text ? "stringValue" : "bytesValue");
        (is_text ? json_put_bytes : json_put_base64)(out, event->payload, event->size);
        attribute_end(out);
    }
    json_array_end(out);
    json_object_end(out);
}

static void span_id_put(const struct exporter *exporter, const char *key, uint32_t node)
{
    json_key_printf(exporter->out, key, "\"%016" PRIx64 "\"", id_join(exporter->seed, node));
}

/* The node's longest wait, and the function in which samples found most of its self time. */
static void causes_put(struct buffer *out, const struct cause_rows *causes, uint32_t node)
{
    const struct wait_row *wait = NULL;
    for (size_t i = causes->wait_count; i-- > 0;)
        wait = causes->waits[i].node == node ? &causes->waits[i] : wait;
    if (wait) {
        const struct other_thread_row *other = wait->holder ? wait->holder : wait->woken_by;
        attribute_text(out, "xrayd.wait.syscall", wait->syscall);
        attribute_text(out, "xrayd.wait.on", wait->on_count > 0 ? wait->on[0] : NULL);
        attribute_number(out, "xrayd.wait.off_cpu_ns", (int64_t)wait->off_cpu_ns);
        attribute_flag(out, "xrayd.wait.is_estimated", wait->is_estimate);
        if (other)
            attribute_number(out, wait->holder ? "xrayd.wait.holder" : "xrayd.wait.woken_by",
                             other->tid);
    }
    const struct sampled_row *most = NULL;
    for (size_t i = 0; i < causes->sampled_count; i++)
        if (causes->sampled[i].node == node &&
            (!most || causes->sampled[i].self_ns > most->self_ns))
            most = &causes->sampled[i];
    attribute_text(out, "xrayd.sampled_in", most ? most->function : NULL);
}

/* Opens the span of a node, or with ID_NONE of the call, and leaves its attributes open. */
static void span_begin(const struct exporter *exporter, uint32_t node, const struct path_row *row,
                       uint64_t start_ns)
{
    struct buffer *out = exporter->out;
    const struct call_row *call = exporter->call;
    json_object_begin(out, NULL);
    json_key_string(out, "traceId", exporter->trace_id);
    span_id_put(exporter, "spanId", node);
    if (node != ID_NONE)
        span_id_put(exporter, "parentSpanId", row->parent);
    else if (exporter->parent_id[0])
        json_key_string(out, "parentSpanId", exporter->parent_id);
    json_key_string(out, "name", process_function(exporter->process, row->func_id)->name);
    json_key_u64(out, "kind", SPAN_KIND_INTERNAL);
    time_put(out, "startTimeUnixNano", start_ns);
    time_put(out, "endTimeUnixNano", start_ns + row->total_ns);

    size_t events = json_array_begin(out, "events");
    for (size_t i = 0; i < call->event_count; i++) {
        bool is_placed = call->tree && i < call->tree->event_place_count;
        if ((is_placed ? call->tree->event_places[i].node : ID_NONE) == node)
            event_put(exporter, &call->events[i]);
    }
    json_array_end_or_omit(out, events);

    json_array_begin(out, "attributes");
    attribute_number(out, "xrayd.self_ns", (int64_t)row->self_ns);
    if (row->waits.is_known)
        attribute_number(out, "xrayd.cpu_ns", (int64_t)waits_cpu_ns(row->waits, row->total_ns));
    causes_put(out, &call->causes, node);
}

static void span_end(struct buffer *out)
{
    json_array_end(out);
    json_object_end(out);
}

/* A node adds up its calls, so it has no start of its own. Siblings are laid end to end. */
static void nodes_put(const struct exporter *exporter, const struct tree_row *tree)
{
    struct buffer *out = exporter->out;
    uint64_t *next_ns = allocated(calloc(tree->node_count + 1, sizeof *next_ns));
    next_ns[tree->node_count] = exporter->call->start_ns;
    for (uint32_t i = 0; i < tree->node_count; i++) {
        const struct path_row *node = &tree->nodes[i];
        uint64_t *start_ns = &next_ns[node->parent == ID_NONE ? tree->node_count : node->parent];
        next_ns[i] = *start_ns;
        *start_ns += node->total_ns;
        span_begin(exporter, i, node, next_ns[i]);
        attribute_number(out, "xrayd.count", (int64_t)node->count);
        attribute_flag(out, "xrayd.at_least", node->at_least);
        attribute_flag(out, "xrayd.start_is_estimated", true);
        span_end(out);
    }
    free(next_ns);
}

static void resource_put(struct buffer *out, const struct process *process, const char *host,
                         uint32_t pid)
{
    json_object_begin(out, "resource");
    json_array_begin(out, "attributes");
    attribute_text(out, "service.name", process->facts.name);
    attribute_text(out, "host.name", host);
    attribute_number(out, "process.pid", pid);
    json_array_end(out);
    json_object_end(out);
}

void otlp_put_call(struct buffer *out, struct process *process, const struct frame *frame,
                   const struct call_row *call)
{
    char own_host[HOST_NAME_MAX + 1] = "";
    gethostname(own_host, sizeof own_host - 1);
    const char *host = process->host ? process->host : own_host;
    struct exporter exporter = {.out = out, .process = process, .call = call};
    exporter.seed = id_join(id_join(key_map_hash(host, strlen(host)), frame->tid),
                            id_join(call->start_ns, call->duration_ns));
    trace_choose(&exporter);

    json_object_begin(out, NULL);
    json_array_begin(out, "resourceSpans");
    json_object_begin(out, NULL);
    resource_put(out, process, process->host || !process->facts.replayed ? host : NULL, frame->pid);
    json_array_begin(out, "scopeSpans");
    json_object_begin(out, NULL);
    json_key_printf(out, "scope", "{\"name\":\"xrayd\",\"version\":\"%s\"}", XRAYD_VERSION);
    json_array_begin(out, "spans");

    struct path_row root = {.func_id = call->func_id,
                            .total_ns = call->duration_ns,
                            .self_ns = call->self_ns,
                            .waits = call->waits};
    span_begin(&exporter, ID_NONE, &root, call->start_ns);
    attribute_number(out, "thread.id", frame->tid);
    attribute_text(out, "thread.name", process_thread_name(process, frame->tid));
    attribute_text(out, "xrayd.end", call->end < CALL_END_COUNT ? call_end_names[call->end] : NULL);
    attribute_flag(out, "xrayd.at_least", call->at_least);
    attribute_flag(out, "xrayd.partial", call->tree && call->tree->is_partial);
    captured_put(out, call->captured);
    span_end(out);
    if (call->tree)
        nodes_put(&exporter, call->tree);

    for (int level = 0; level < 2; level++) {
        json_array_end(out);
        json_object_end(out);
    }
    json_array_end(out);
    json_row_end(out);
}
