#include "daemon/publish/request.h"

#include <msgpack.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/base/extent.h"
#include "proto/base/object.h"
#include "proto/base/sockets.h"
#include "proto/base/utf8.h"
#include "proto/filter/capture_spec.h"
#include "proto/filter/guess.h"
#include "proto/frames/frames.h"
#include "proto/ingest/plan.h"

enum { INTERVAL_DEFAULT_MS = 1000, INTERVAL_MAX_MS = 24 * 3600 * 1000 };
enum { LAST_DEFAULT_MS = 10000, AFTER_DEFAULT_MS = 1000, LAST_MAX_MS = 2000000000 };

#define OVER_MAX_NS 1e18
#define TIME_MAX_NS 1e19

const char *const request_view_names[VIEW_COUNT] = {
    [VIEW_RECORDS] = "records",     [VIEW_CALLS] = "calls",       [VIEW_STATS] = "stats",
    [VIEW_FUNCTIONS] = "functions", [VIEW_SNAPSHOT] = "snapshot", [VIEW_EXPLAIN] = "explain",
};

static const char *const op_names[OP_COUNT] = {
    [OP_SUBSCRIBE] = "subscribe", [OP_FINISH] = "finish", [OP_PS] = "ps",
    [OP_FUNCTIONS] = "functions", [OP_STATUS] = "status", [OP_SNAPSHOT] = "snapshot",
    [OP_STACKS] = "stacks",       [OP_RECALL] = "recall",
};

/* Of all ops and views. */
static const char *const key_names[] = {
    "op",        "protocol",    "view",          "filter",          "pid",
    "functions", "skip",        "capture",       "budget",          "decode",
    "states",    "interval_ms", "events",        "by_thread",       "paths",
    "slowest",   "trees",       "running",       "matching_events", "trace_intervals",
    "explain",   "over_ns",     "slowest_calls", "last_ms",         "after_ms",
    "children",  "unit",        "cgroup",        "consent",         "choice",
    "usual",     "token",       "tid",           "time_ns",
};

enum { KEY_COUNT = sizeof key_names / sizeof *key_names, KEY_WARNINGS_MAX = 8 };

/* A request's map. The first fault found stays in `error`, and later keys give their defaults. */
struct fields {
    const msgpack_object_map *map;
    char *error;
};

__attribute__((format(printf, 2, 3))) static void refuse(struct fields *fields, const char *format,
                                                         ...)
{
    if (fields->error[0] != '\0')
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fields->error, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
}

/* NULL if the key is absent or nil. */
static const msgpack_object *field_find(const struct fields *fields, const char *key)
{
    for (uint32_t i = 0; i < fields->map->size; i++) {
        const msgpack_object_kv *pair = &fields->map->ptr[i];
        if (object_is_text(&pair->key, key) && pair->val.type != MSGPACK_OBJECT_NIL)
            return &pair->val;
    }
    return NULL;
}

static const msgpack_object *field_text(struct fields *fields, const char *key)
{
    const msgpack_object *value = field_find(fields, key);
    if (!value || value->type == MSGPACK_OBJECT_STR)
        return value;
    refuse(fields, "\"%s\" must be a string", key);
    return NULL;
}

static unsigned field_choice(struct fields *fields, const char *key, const char *const *names,
                             unsigned count)
{
    const msgpack_object *value = field_text(fields, key);
    if (!value)
        return 0;
    char known[128] = "";
    for (unsigned i = 0; i < count; i++) {
        if (object_is_text(value, names[i]))
            return i;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i > 0 ? ", " : "", names[i]);
    }
    char given[64];
    utf8_copy(given, sizeof given, value->via.str.ptr, value->via.str.size);
    refuse(fields, "unknown %s \"%s\"; it must be one of %s", key, given, known);
    return 0;
}

static double field_number(struct fields *fields, const char *key, double absent, double most)
{
    const msgpack_object *value = field_find(fields, key);
    if (!value)
        return absent;
    double number = -1;
    if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        number = (double)value->via.u64;
    else if (value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64)
        number = value->via.f64;
    if (number >= 0 && number <= most)
        return number;
    refuse(fields, "\"%s\" must be a number from 0 to %.0f", key, most);
    return absent;
}

static bool field_flag(struct fields *fields, const char *key)
{
    const msgpack_object *value = field_find(fields, key);
    if (value && value->type != MSGPACK_OBJECT_BOOLEAN)
        refuse(fields, "\"%s\" must be true or false", key);
    return value && value->type == MSGPACK_OBJECT_BOOLEAN && value->via.boolean;
}

static void field_globs(struct fields *fields, const char *key, struct buffer *globs)
{
    const msgpack_object *value = field_find(fields, key);
    if (!value)
        return;
    bool is_array = value->type == MSGPACK_OBJECT_ARRAY;
    const msgpack_object *items = is_array ? value->via.array.ptr : value;
    uint32_t count = is_array ? value->via.array.size : 1;
    if (count > REQUEST_GLOBS_MAX)
        refuse(fields, "\"%s\" has %u globs; the limit is %d", key, count, REQUEST_GLOBS_MAX);

    for (uint32_t i = 0; i < count && fields->error[0] == '\0'; i++) {
        const msgpack_object_str *glob = &items[i].via.str;
        if (items[i].type != MSGPACK_OBJECT_STR || memchr(glob->ptr, '\0', glob->size)) {
            refuse(fields, "\"%s\" must be a glob, or an array of globs", key);
        } else if (glob->size > REQUEST_GLOB_MAX_BYTES) {
            refuse(fields, "a glob in \"%s\" has %u bytes; the limit is %d", key, glob->size,
                   REQUEST_GLOB_MAX_BYTES);
        } else {
            buffer_append(globs, glob->ptr, glob->size);
            buffer_append(globs, "", 1);
        }
    }
    memory_require(!globs->failed);
}

static void capture_read(struct fields *fields, struct buffer *specs)
{
    field_globs(fields, "capture", specs);
    for (size_t at = 0, count = 0; at < specs->size; at += strlen((char *)specs->data + at) + 1) {
        struct capture_spec spec;
        char error[CAPTURE_ERROR_BYTES], text[CAPTURE_ERROR_BYTES];
        if (++count > CAPTURE_SPECS_MAX)
            refuse(fields, "\"capture\" has more than the limit of %d items", CAPTURE_SPECS_MAX);
        if (capture_spec_parse((char *)specs->data + at, &spec, error))
            continue;
        utf8_copy(text, sizeof text, error, strlen(error));
        refuse(fields, "%s", text);
    }
}

static void field_name(struct fields *fields, const char *key, char *name, size_t room)
{
    const msgpack_object *value = field_text(fields, key);
    if (value && (value->via.str.size == 0 || value->via.str.size >= room ||
                  memchr(value->via.str.ptr, '\0', value->via.str.size)))
        refuse(fields, "\"%s\" must be a name of 1 to %zu bytes", key, room - 1);
    else if (value)
        utf8_copy(name, room, value->via.str.ptr, value->via.str.size);
}

static void service_read(struct service *service, struct fields *fields)
{
    service->pid = (uint32_t)field_number(fields, "pid", 0, UINT32_MAX);
    service->has_children = field_flag(fields, "children");
    if (service->has_children && service->pid == 0)
        refuse(fields, "\"children\" needs \"pid\"");
    field_name(fields, "unit", service->unit, sizeof service->unit);
    field_name(fields, "cgroup", service->cgroup, sizeof service->cgroup);
}

static void stats_options_read(struct request *request, struct fields *fields)
{
    request->interval_ms =
        (uint64_t)field_number(fields, "interval_ms", INTERVAL_DEFAULT_MS, INTERVAL_MAX_MS);
    request->events = (uint64_t)field_number(fields, "events", 0, REQUEST_EVENTS_MAX);
    request->running = field_flag(fields, "running");
    request->matching_events = field_flag(fields, "matching_events");
    request->trace_intervals = (uint64_t)field_number(fields, "trace_intervals", 0, UINT16_MAX);
    request->by_thread = field_flag(fields, "by_thread");
    request->paths = field_flag(fields, "paths");
    request->slowest = field_flag(fields, "slowest");
    request->terms.wants_all_trees = field_flag(fields, "trees") && request->slowest;
}

static void explain_options_read(struct request *request, struct fields *fields)
{
    struct buffer *explained = &request->terms.explained.functions;
    struct buffer *traced = &request->terms.globs.functions;
    field_globs(fields, "explain", explained);
    if (explained->size == 0)
        refuse(fields,
               "the view \"explain\" needs \"explain\": a glob of the functions to explain");
    if (traced->size > 0)
        buffer_append(traced, explained->data, explained->size);
    buffer_append(&request->terms.named.functions, explained->data, explained->size);
    memory_require(!traced->failed && !request->terms.named.functions.failed);
    request->usual = field_flag(fields, "usual");
    request->running = field_flag(fields, "running");
    request->over_ns = (uint64_t)field_number(fields, "over_ns", 0, OVER_MAX_NS);
    request->slowest_calls = (uint64_t)field_number(
        fields, "slowest_calls", field_find(fields, "over_ns") ? 0 : 1, REQUEST_SLOWEST_MAX);
}

static void snapshot_options_read(struct request *request, struct fields *fields)
{
    request->view = VIEW_SNAPSHOT;
    request->last_ms = (uint64_t)field_number(fields, "last_ms", LAST_DEFAULT_MS, LAST_MAX_MS);
    request->after_ms = (uint64_t)field_number(fields, "after_ms", AFTER_DEFAULT_MS, LAST_MAX_MS);
    if (request->op == OP_SNAPSHOT && !globs_are_empty(&request->terms.globs))
        refuse(fields, "xrayd.conf says which functions the flight recorder keeps: choose among "
                       "them when you read the snapshot");
}

/* Returns whether the key is unknown. */
static bool key_check(const msgpack_object *key, struct buffer *warnings)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        if (object_is_text(key, key_names[i]))
            return false;
    char given[WORD_MAX] = "", text[MESSAGE_BYTES];
    if (key->type == MSGPACK_OBJECT_STR)
        utf8_copy(given, sizeof given, key->via.str.ptr, key->via.str.size);
    struct guess guess = guess_start((struct text){given, strlen(given)});
    for (size_t i = 0; i < KEY_COUNT; i++)
        guess_offer(&guess, key_names[i]);
    int size =
        snprintf(text, sizeof text, "the request's key \"%s\" is unknown, and was ignored", given);
    if (guess.nearest[0])
        snprintf(text + size, sizeof text - (size_t)size, ": did you mean \"%s\"?",
                 guess.nearest[0]);
    frame_write_notice(warnings, "request",
                       key->type == MSGPACK_OBJECT_STR
                           ? text
                           : "a key of the request is not a string, and was ignored");
    return true;
}

static void request_read(struct request *request, struct fields *fields)
{
    if (field_number(fields, "protocol", SUBSCRIBE_VERSION, UINT32_MAX) > SUBSCRIBE_VERSION)
        refuse(fields, "the client speaks a newer protocol than this daemon's version %d",
               SUBSCRIBE_VERSION);
    if (!field_find(fields, "op"))
        refuse(fields, "the request has no \"op\"; the shortest one is {\"op\": \"subscribe\"}");
    request->op = field_choice(fields, "op", op_names, OP_COUNT);
    request->view = request->op == OP_FUNCTIONS
                        ? VIEW_FUNCTIONS
                        : field_choice(fields, "view", request_view_names, VIEW_COUNT);

    const msgpack_object *filter = field_text(fields, "filter");
    if (filter)
        buffer_append(&request->filter, filter->via.str.ptr, filter->via.str.size);
    memory_require(!request->filter.failed);
    service_read(&request->service, fields);
    request->token = (uint64_t)field_number(fields, "token", 0, CONSENT_ID_MAX);
    request->tid = (uint32_t)field_number(fields, "tid", 0, UINT32_MAX);
    request->time_ns = (uint64_t)field_number(fields, "time_ns", 0, TIME_MAX_NS);
    field_globs(fields, "functions", &request->terms.globs.functions);
    field_globs(fields, "skip", &request->terms.globs.skip);
    capture_read(fields, &request->terms.capture);
    request->terms.grant.id = (uint64_t)field_number(fields, "consent", 0, CONSENT_ID_MAX);
    request->terms.globs.choice_token = request->terms.explained.choice_token =
        (uint64_t)field_number(fields, "choice", 0, PLAN_TOKEN_MAX);
    request->terms.budget_percent = field_number(fields, "budget", 0, 100);
    request->omits_decoded = field_find(fields, "decode") && !field_flag(fields, "decode");
    for (size_t i = 0, unknown = 0; i < fields->map->size && unknown < KEY_WARNINGS_MAX; i++)
        unknown += key_check(&fields->map->ptr[i].key, &request->warnings);
    request->states = field_flag(fields, "states");
    if (request->view == VIEW_EXPLAIN)
        explain_options_read(request, fields);
    if (request->view == VIEW_STATS)
        stats_options_read(request, fields);
    if (request->view == VIEW_SNAPSHOT || request->op == OP_SNAPSHOT)
        snapshot_options_read(request, fields);
}

static bool starts_map(uint8_t byte)
{
    return (byte & 0xf0) == 0x80 || byte == 0xde || byte == 0xdf;
}

enum request_status request_parse(struct request *request, struct buffer *input,
                                  char error[MESSAGE_BYTES])
{
    *request = (struct request){0};
    error[0] = '\0';
    struct fields fields = {.error = error};
    if (input->size == 0)
        return REQUEST_INCOMPLETE;
    if (!starts_map(input->data[0])) {
        refuse(&fields, "a request is a msgpack map, but this one starts with the byte 0x%02x%s",
               input->data[0], input->data[0] == '{' ? ", like JSON" : "");
        return REQUEST_REFUSED;
    }

    /* msgpack-c allocates for the counts that it reads, so those are checked first. */
    size_t size = extent_of_value(input->data, input->size);
    if (size > REQUEST_MAX_BYTES) {
        refuse(&fields, "the request is longer than the limit of %d bytes", REQUEST_MAX_BYTES);
        return REQUEST_REFUSED;
    }
    if (size > input->size)
        return REQUEST_INCOMPLETE;

    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    if (msgpack_unpack_next(&unpacked, (const char *)input->data, size, NULL) ==
        MSGPACK_UNPACK_SUCCESS) {
        fields.map = &unpacked.data.via.map;
        request_read(request, &fields);
    } else {
        refuse(&fields, "the request is not well-formed msgpack, or is nested too deeply");
    }
    msgpack_unpacked_destroy(&unpacked);
    buffer_consume(input, size);
    return error[0] == '\0' ? REQUEST_PARSED : REQUEST_REFUSED;
}

/* As a glob that matches only itself. `handle*` then names nothing, and `operator*` does. */
static void name_add(void *context, struct text name, bool is_glob)
{
    struct buffer *globs = context;
    for (size_t i = 0; i < name.size && name.data[i]; i++) {
        if (is_glob && name.data[i] == '\\' && i + 1 < name.size)
            i++;
        if (strchr("*?[\\", name.data[i]))
            buffer_append(globs, "\\", 1);
        buffer_append(globs, &name.data[i], 1);
    }
    buffer_append(globs, "", 1);
    memory_require(!globs->failed);
}

void request_find_named(struct request *request, const struct filter *filter)
{
    struct trace_terms *terms = &request->terms;
    struct buffer *named = &terms->named.functions;
    if (terms->budget_percent == 0)
        return;
    for (size_t at = 0, size; at < terms->globs.functions.size; at += size + 1) {
        const char *glob = (const char *)terms->globs.functions.data + at;
        size = strlen(glob);
        name_add(named, (struct text){glob, size}, true);
    }
    for (size_t at = 0; at < terms->capture.size;
         at += strlen((char *)terms->capture.data + at) + 1) {
        struct capture_spec spec;
        char error[CAPTURE_ERROR_BYTES];
        if (capture_spec_parse((char *)terms->capture.data + at, &spec, error))
            name_add(named, spec.function, true);
    }
    filter_list_functions(filter, name_add, named);
}

void request_release(struct request *request)
{
    buffer_release(&request->filter);
    buffer_release(&request->warnings);
    globs_release(&request->terms.globs);
    globs_release(&request->terms.named);
    globs_release(&request->terms.explained);
    buffer_release(&request->terms.capture);
}

bool request_equal(const struct request *a, const struct request *b)
{
    if (a->omits_decoded != b->omits_decoded || a->token != b->token)
        return false;
    return a->view == b->view && service_equal(&a->service, &b->service) &&
           buffer_equal(&a->filter, &b->filter) && trace_terms_equal(&a->terms, &b->terms) &&
           a->interval_ms == b->interval_ms && a->events == b->events &&
           a->matching_events == b->matching_events && a->trace_intervals == b->trace_intervals &&
           a->by_thread == b->by_thread && a->paths == b->paths && a->states == b->states &&
           a->running == b->running && a->slowest == b->slowest;
}
