#include "subscriber/request.h"

#include "proto/base/pack.h"
#include "proto/base/sockets.h"

/* A map whose keys are counted as they are written. */
struct small_map {
    struct buffer *out;
    uint8_t keys;
};

static struct buffer *key(struct small_map *map, const char *name)
{
    map->keys++;
    pack_text(map->out, name);
    return map->out;
}

static void put_text(struct small_map *map, const char *name, const char *text)
{
    if (text)
        pack_text(key(map, name), text);
}

static void put_list(struct small_map *map, const char *name, struct string_list list)
{
    if (list.count > 0)
        pack_array(key(map, name), list.count);
    for (size_t i = 0; i < list.count; i++)
        pack_text(map->out, list.items[i]);
}

static void put_flag(struct small_map *map, const char *name, bool flag)
{
    if (flag)
        pack_true(key(map, name));
}

void request_encode(const struct request *request, struct buffer *out)
{
    size_t start = out->size;
    struct small_map map = {.out = out};
    buffer_append(out, "\xde\0\0", 3); /* A map16. Its count is set at the end. */

    put_text(&map, "op", request->op ? request->op : "subscribe");
    if (!request->op)
        pack_int(key(&map, "protocol"), SUBSCRIBE_VERSION);
    put_text(&map, "view", request->view);
    put_text(&map, "filter", request->filter);
    if (request->pid > 0)
        pack_uint32(key(&map, "pid"), request->pid);
    put_flag(&map, "children", request->children);
    put_text(&map, "unit", request->unit);
    put_text(&map, "cgroup", request->cgroup);
    put_list(&map, "functions", request->functions);
    put_list(&map, "skip", request->skip);
    put_list(&map, "capture", request->capture);
    if (request->consent > 0)
        pack_uint64(key(&map, "consent"), request->consent);
    if (request->choice > 0)
        pack_uint64(key(&map, "choice"), request->choice);
    if (request->token > 0)
        pack_uint64(key(&map, "token"), request->token);
    if (request->tid > 0) {
        pack_uint32(key(&map, "tid"), request->tid);
        pack_uint64(key(&map, "time_ns"), request->time_ns);
    }
    if (request->budget_percent != 0)
        pack_double(key(&map, "budget"), request->budget_percent);
    if (request->view && strcmp(request->view, "stats") == 0)
        pack_uint64(key(&map, "interval_ms"), request->interval_ms);
    if (request->trace_intervals > 0)
        pack_uint32(key(&map, "trace_intervals"), request->trace_intervals);
    put_flag(&map, "running", request->running);
    put_flag(&map, "matching_events", request->matching_events);
    put_flag(&map, "by_thread", request->by_thread);
    put_flag(&map, "paths", request->paths);
    put_flag(&map, "slowest", request->slowest);
    put_flag(&map, "trees", request->trees);
    put_flag(&map, "states", request->states);
    put_flag(&map, "usual", request->usual);
    put_text(&map, "explain", request->explain);
    if (request->slowest_calls > 0)
        pack_uint32(key(&map, "slowest_calls"), request->slowest_calls);
    else if (request->explain)
        pack_uint64(key(&map, "over_ns"), request->over_ns);
    if (request->events > 0)
        pack_uint32(key(&map, "events"), request->events);
    if (request->last_ms > 0) {
        pack_uint64(key(&map, "last_ms"), request->last_ms);
        pack_uint64(key(&map, "after_ms"), request->after_ms);
    }

    if (!out->failed)
        out->data[start + 2] = map.keys;
}

/* Reads digits with an optional fraction. Returns what follows them, or NULL if there are none. */
static const char *parse_decimal(const char *text, double *value)
{
    double digits = 0;
    double divisor = 1;
    bool fraction = false;
    bool any = false;
    for (; (*text >= '0' && *text <= '9') || (*text == '.' && !fraction); text++) {
        if (*text == '.') {
            fraction = true;
            continue;
        }
        digits = 10 * digits + (*text - '0');
        divisor *= fraction ? 10 : 1;
        any = true;
    }
    *value = digits / divisor;
    return any ? text : NULL;
}

bool request_parse_budget(const char *text, double *percent)
{
    double value = 0;
    if (strcmp(text, "off") != 0) {
        const char *rest = parse_decimal(text, &value);
        if (!rest || (*rest && strcmp(rest, "%") != 0) || !(value > 0 && value <= 100))
            return false;
    }
    *percent = value;
    return true;
}
