/* Single calls and events, kept after their frame and their process are gone. */
#pragma once

#include "xrayctl/base/describe.h"
#include "xrayctl/model/names.h"
#include "xrayctl/model/saved_causes.h"

enum { SLOW_CALL_CALLERS_MAX = 64, SLOW_CALL_EVENTS_MAX = 16, SAVED_PAYLOAD_MAX_BYTES = 1024 };

/* Its strings are escaped. */
struct saved_event {
    uint64_t time_ns;
    char *type;               /* NULL for a custom event. */
    char *payload;            /* As JSON if it is structured, or else as text. */
    size_t omitted_bytes;     /* From the end of the payload. */
    char *line;               /* The type and the payload, as describe_event() gives them. */
    struct event_place place; /* In its call's tree. */
};

struct saved_event saved_event_make(const struct process *process, const struct record_row *event);
void saved_event_release(struct saved_event *event);

/* The calls of one function under one parent, within a slow call. */
struct callee {
    struct symbol *symbol;
    struct path_row row; /* With no `captured`. */
    bool is_muted;
    char *captured; /* The slowest call's, each as `  name = value`. Or NULL. */
};

/* It never changes, so models share it. Each holder releases it. */
struct slow_call {
    uint64_t start_ns, duration_ns, self_ns;
    struct waits waits;
    uint64_t events_omitted;
    struct callee *callees; /* Its tree, parents first. NULL if it came with none. */
    size_t callee_count;
    size_t inside_count; /* After the tree: the calls that an open one is in, with their ages. */
    bool is_partial;     /* The tree lacks some paths. */
    bool at_least;       /* It may have lasted longer than could be seen. */
    struct saved_causes causes;
    struct known_process *process;
    const char *thread; /* Its name, or NULL. */
    const uint64_t *args;
    char *captured; /* A line of `name = value` for each, escaped. */
    struct saved_event *events;
    uint32_t tid;
    uint32_t holders;
    uint32_t callers_omitted;
    uint16_t event_count;
    uint8_t caller_count, arg_count;
    uint8_t end; /* enum call_end, or CALL_END_COUNT for a newer one. */
    enum time_form time_form;
    uint32_t size_bytes;
    struct symbol *stack[]; /* Its innermost callers, outermost first, and then its function. */
};

/* The caller is its one holder. It uses names_process(). */
struct slow_call *slow_call_make(struct names *names, struct process *process, uint32_t tid,
                                 const struct call_row *row, uint16_t events_max);
/* Takes NULL too. */
void slow_call_release(struct slow_call *call);
/* Keeps what it refers to from the name table's next sweep. */
void slow_call_mark(const struct slow_call *call);

static inline struct symbol *slow_call_function(const struct slow_call *call)
{
    return call->stack[call->caller_count];
}

/* A list of the slowest calls is an array of `places` pointers: the slowest first, then NULLs. */

static inline bool slowest_would_take(struct slow_call *const *list, size_t places,
                                      uint64_t duration_ns)
{
    return places > 0 && (!list[places - 1] || duration_ns > list[places - 1]->duration_ns);
}

/* If the call is slow enough, the list holds it too, and releases the one that it pushes out. */
void slowest_offer(struct slow_call **list, size_t places, struct slow_call *call);
/* Releases the calls that ended before `time_ns`. */
void slowest_retire(struct slow_call **list, size_t places, uint64_t time_ns);
void slowest_release(struct slow_call **list, size_t places);
