/* A subscriber's request, checked and in a form that outlives its bytes. */
#pragma once

#include "engine/state.h"

enum {
    QUERY_MAX_BYTES = 1 << 20,
    QUERY_GLOBS_MAX = 1024,
    QUERY_GLOB_MAX_BYTES = 16384,
    QUERY_NAME_WORK_MAX = 20 * 1000 * 1000,
    QUERY_EVENTS_MAX = 10000,
};

enum query_op { OP_SUBSCRIBE, OP_FINISH, OP_PS, OP_FUNCTIONS, OP_STATUS, OP_SNAPSHOT, OP_COUNT };
enum query_view { VIEW_RECORDS, VIEW_CALLS, VIEW_STATS, VIEW_FUNCTIONS, VIEW_SNAPSHOT, VIEW_COUNT };

extern const char *const query_view_names[VIEW_COUNT];

struct query {
    enum query_op op;
    enum query_view view;
    struct buffer filter;
    struct buffer functions; /* Globs: terminated strings, end to end. So is `skip`. */
    struct buffer skip;
    double budget_percent; /* 0 if there is none. */
    uint64_t interval_ms;
    uint64_t events;
    uint64_t last_ms;
    uint64_t after_ms;
    bool by_thread;
    bool paths;
    bool slowest;
};

enum query_status { QUERY_INCOMPLETE, QUERY_PARSED, QUERY_REFUSED };

/* Takes the first request out of `input`. Release `query` whatever the result. */
enum query_status query_parse(struct query *query, struct buffer *input, char error[MESSAGE_BYTES]);
void query_release(struct query *query);

bool query_equal(const struct query *a, const struct query *b);
/* Whether both trace the same functions of a process, now and as the budget mutes them. */
bool query_same_functions(const struct query *a, const struct query *b);

bool query_has_globs(const struct query *query);
/* Adds its work, in about ns, to `*work`. A name that takes QUERY_NAME_WORK_MAX is not chosen. */
bool query_chooses(const struct query *query, const char *function, uint64_t *work);
