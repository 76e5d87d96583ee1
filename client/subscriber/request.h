/* A request on subscribe.sock. docs/protocol.md says what each key means. */
#pragma once

#include "proto/base/buffer.h"

struct string_list {
    const char *const *items;
    size_t count;
};

/* Its strings are borrowed. What is zero or NULL is left to the daemon's default. */
struct request {
    const char *op; /* NULL is `subscribe`. */
    const char *view;
    const char *filter;
    uint32_t pid;
    bool children;
    const char *unit;
    const char *cgroup;
    struct string_list functions;
    struct string_list skip;
    struct string_list capture;
    uint64_t consent;
    uint64_t token;
    uint32_t tid; /* With `time_ns`, for the op `recall`. */
    uint64_t time_ns;
    uint64_t choice;
    double budget_percent;
    uint64_t interval_ms; /* Always sent with the `stats` view, where 0 means at the end. */
    uint32_t trace_intervals;
    bool running;
    bool matching_events;
    bool by_thread;
    bool paths;
    bool slowest;
    bool trees;
    bool states;
    uint32_t events;
    const char
        *explain; /* With it goes `over_ns`, even if that is 0, unless `slowest_calls` does. */
    uint64_t over_ns;
    uint32_t slowest_calls;
    bool usual;
    uint64_t last_ms; /* With it goes `after_ms`, even if that is 0. */
    uint64_t after_ms;
};

void request_encode(const struct request *request, struct buffer *out);

/* Reads "2", "0.5%" or "off", which is 0, whatever the locale. */
bool request_parse_budget(const char *text, double *percent);
