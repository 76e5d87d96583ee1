#include "engine/query.h"

#include <msgpack.h>
#include <stdarg.h>
#include <stdio.h>

#include "proto/base/extent.h"
#include "proto/base/object.h"
#include "proto/base/sockets.h"
#include "proto/base/utf8.h"
#include "proto/filter/filter.h"

enum { INTERVAL_DEFAULT_MS = 1000, INTERVAL_MAX_MS = 24 * 3600 * 1000 };
enum { LAST_DEFAULT_MS = 10000, AFTER_DEFAULT_MS = 1000, LAST_MAX_MS = 2000000000 };

const char *const query_view_names[VIEW_COUNT] = {
    [VIEW_RECORDS] = "records",     [VIEW_CALLS] = "calls",       [VIEW_STATS] = "stats",
    [VIEW_FUNCTIONS] = "functions", [VIEW_SNAPSHOT] = "snapshot",
};

static const char *const op_names[OP_COUNT] = {
    [OP_SUBSCRIBE] = "subscribe", [OP_FINISH] = "finish", [OP_PS] = "ps",
    [OP_FUNCTIONS] = "functions", [OP_STATUS] = "status", [OP_SNAPSHOT] = "snapshot",
};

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
    if (count > QUERY_GLOBS_MAX)
        refuse(fields, "\"%s\" has %u globs; the limit is %d", key, count, QUERY_GLOBS_MAX);

    for (uint32_t i = 0; i < count && fields->error[0] == '\0'; i++) {
        const msgpack_object_str *glob = &items[i].via.str;
        if (items[i].type != MSGPACK_OBJECT_STR || memchr(glob->ptr, '\0', glob->size)) {
            refuse(fields, "\"%s\" must be a glob, or an array of globs", key);
        } else if (glob->size > QUERY_GLOB_MAX_BYTES) {
            refuse(fields, "a glob in \"%s\" has %u bytes; the limit is %d", key, glob->size,
                   QUERY_GLOB_MAX_BYTES);
        } else {
            buffer_append(globs, glob->ptr, glob->size);
            buffer_append(globs, "", 1);
        }
    }
    memory_require(!globs->failed);
}

static void stats_options_read(struct query *query, struct fields *fields)
{
    query->interval_ms =
        (uint64_t)field_number(fields, "interval_ms", INTERVAL_DEFAULT_MS, INTERVAL_MAX_MS);
    query->events = (uint64_t)field_number(fields, "events", 0, QUERY_EVENTS_MAX);
    query->by_thread = field_flag(fields, "by_thread");
    query->paths = field_flag(fields, "paths");
    query->slowest = field_flag(fields, "slowest");
}

static void snapshot_options_read(struct query *query, struct fields *fields)
{
    query->view = VIEW_SNAPSHOT;
    query->last_ms = (uint64_t)field_number(fields, "last_ms", LAST_DEFAULT_MS, LAST_MAX_MS);
    query->after_ms = (uint64_t)field_number(fields, "after_ms", AFTER_DEFAULT_MS, LAST_MAX_MS);
    if (query->op == OP_SNAPSHOT && query_has_globs(query))
        refuse(fields, "the flight recorder keeps all functions: choose among them when you read "
                       "the snapshot");
}

static void query_read(struct query *query, struct fields *fields)
{
    if (field_number(fields, "protocol", SUBSCRIBE_VERSION, UINT32_MAX) > SUBSCRIBE_VERSION)
        refuse(fields, "the client speaks a newer protocol than this daemon's version %d",
               SUBSCRIBE_VERSION);
    if (!field_find(fields, "op"))
        refuse(fields, "the request has no \"op\"; the shortest one is {\"op\": \"subscribe\"}");
    query->op = field_choice(fields, "op", op_names, OP_COUNT);
    query->view = query->op == OP_FUNCTIONS
                      ? VIEW_FUNCTIONS
                      : field_choice(fields, "view", query_view_names, VIEW_COUNT);

    const msgpack_object *filter = field_text(fields, "filter");
    if (filter)
        buffer_append(&query->filter, filter->via.str.ptr, filter->via.str.size);
    memory_require(!query->filter.failed);
    field_globs(fields, "functions", &query->functions);
    field_globs(fields, "skip", &query->skip);
    query->budget_percent = field_number(fields, "budget", 0, 100);
    if (query->view == VIEW_STATS)
        stats_options_read(query, fields);
    if (query->view == VIEW_SNAPSHOT || query->op == OP_SNAPSHOT)
        snapshot_options_read(query, fields);
}

static bool starts_map(uint8_t byte)
{
    return (byte & 0xf0) == 0x80 || byte == 0xde || byte == 0xdf;
}

enum query_status query_parse(struct query *query, struct buffer *input, char error[MESSAGE_BYTES])
{
    *query = (struct query){0};
    error[0] = '\0';
    struct fields fields = {.error = error};
    if (input->size == 0)
        return QUERY_INCOMPLETE;
    if (!starts_map(input->data[0])) {
        refuse(&fields, "a request is a msgpack map, but this one starts with the byte 0x%02x%s",
               input->data[0], input->data[0] == '{' ? ", like JSON" : "");
        return QUERY_REFUSED;
    }

    /* msgpack-c allocates for the counts that it reads, so those are checked first. */
    size_t size = extent_of_value(input->data, input->size);
    if (size > QUERY_MAX_BYTES) {
        refuse(&fields, "the request is longer than the limit of %d bytes", QUERY_MAX_BYTES);
        return QUERY_REFUSED;
    }
    if (size > input->size)
        return QUERY_INCOMPLETE;

    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    if (msgpack_unpack_next(&unpacked, (const char *)input->data, size, NULL) ==
        MSGPACK_UNPACK_SUCCESS) {
        fields.map = &unpacked.data.via.map;
        query_read(query, &fields);
    } else {
        refuse(&fields, "the request is not well-formed msgpack, or is nested too deeply");
    }
    msgpack_unpacked_destroy(&unpacked);
    buffer_consume(input, size);
    return error[0] == '\0' ? QUERY_PARSED : QUERY_REFUSED;
}

void query_release(struct query *query)
{
    buffer_release(&query->filter);
    buffer_release(&query->functions);
    buffer_release(&query->skip);
}

bool query_same_functions(const struct query *a, const struct query *b)
{
    return buffer_equal(&a->functions, &b->functions) && buffer_equal(&a->skip, &b->skip) &&
           a->budget_percent == b->budget_percent;
}

bool query_equal(const struct query *a, const struct query *b)
{
    return a->view == b->view && buffer_equal(&a->filter, &b->filter) &&
           query_same_functions(a, b) && a->interval_ms == b->interval_ms &&
           a->events == b->events && a->by_thread == b->by_thread && a->paths == b->paths &&
           a->slowest == b->slowest;
}

bool query_has_globs(const struct query *query)
{
    return query->functions.size > 0 || query->skip.size > 0;
}

static bool any_matches(const struct buffer *globs, const char *name, int64_t *work_left)
{
    for (size_t at = 0; *work_left > 0 && at < globs->size;) {
        const char *glob = (const char *)globs->data + at;
        if (glob_matches_within(glob, name, work_left))
            return true;
        at += strlen(glob) + 1;
    }
    return false;
}

bool query_chooses(const struct query *query, const char *function, uint64_t *work)
{
    int64_t left = QUERY_NAME_WORK_MAX;
    bool chosen = (query->functions.size == 0 || any_matches(&query->functions, function, &left)) &&
                  !any_matches(&query->skip, function, &left);
    *work += (uint64_t)(QUERY_NAME_WORK_MAX - left);
    return chosen && left > 0;
}
