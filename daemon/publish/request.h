/* A subscriber's request, checked and in a form that outlives its bytes. */
#pragma once

#include "daemon/ingest/observer.h"
#include "proto/filter/filter.h"

enum {
    REQUEST_MAX_BYTES = 1 << 20,
    REQUEST_GLOBS_MAX = 1024,
    REQUEST_GLOB_MAX_BYTES = 16384,
    REQUEST_EVENTS_MAX = 10000,
    REQUEST_SLOWEST_MAX = 1000,
};

enum request_op {
    OP_SUBSCRIBE,
    OP_FINISH,
    OP_PS,
    OP_FUNCTIONS,
    OP_STATUS,
    OP_SNAPSHOT,
    OP_STACKS,
    OP_RECALL,
    OP_COUNT
};
enum request_view {
    VIEW_RECORDS,
    VIEW_CALLS,
    VIEW_STATS,
    VIEW_FUNCTIONS,
    VIEW_SNAPSHOT,
    VIEW_EXPLAIN,
    VIEW_COUNT
};

extern const char *const request_view_names[VIEW_COUNT];

struct request {
    enum request_op op;
    enum request_view view;
    struct buffer filter;
    struct buffer warnings; /* Frames, about keys that were ignored. */
    struct service service;
    uint64_t token; /* See recall.h. Or 0. */
    uint32_t tid;
    uint64_t time_ns;
    struct trace_terms terms;
    uint64_t interval_ms;
    uint64_t events;
    uint64_t last_ms;
    uint64_t after_ms;
    uint64_t over_ns;
    uint64_t slowest_calls; /* Or 0 for all that are over. */
    bool usual;
    bool omits_decoded;
    bool states;
    bool by_thread;
    bool running;
    bool matching_events;
    uint64_t trace_intervals;
    bool paths;
    bool slowest;
};

enum request_status { REQUEST_INCOMPLETE, REQUEST_PARSED, REQUEST_REFUSED };

/* Takes the first request out of `input`. Release `request` whatever the result. */
enum request_status request_parse(struct request *request, struct buffer *input,
                                  char error[MESSAGE_BYTES]);
/* Adds the functions that the request names in full to those that its budget may not mute. */
void request_find_named(struct request *request, const struct filter *filter);
void request_release(struct request *request);

bool request_equal(const struct request *a, const struct request *b);
