/*
 * Subscribes to xrayd from C or C++, and gives named records, calls or statistics one at a time.
 * Link with `pkg-config --cflags --libs xrayd-subscriber`. See xrayd-subscriber(3).
 *
 * One thread at a time may use a subscriber. The library starts no thread and touches no signal.
 * It allocates every struct below, so a later release may add members at their ends, and values
 * to the enums: skip those that you do not know.
 */
#ifndef XRAYD_SUBSCRIBER_H
#define XRAYD_SUBSCRIBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum xrayd_record_kind {
    XRAYD_ENTER,
    XRAYD_EXIT,
    XRAYD_TAIL_EXIT,
    XRAYD_ENTER_ARG,
    XRAYD_CUSTOM_EVENT,
    XRAYD_TYPED_EVENT
};

enum xrayd_value_type {
    XRAYD_VALUE_NULL, /* It could not be read. */
    XRAYD_VALUE_BOOLEAN,
    XRAYD_VALUE_UNSIGNED, /* Any integer that is not negative. */
    XRAYD_VALUE_NEGATIVE,
    XRAYD_VALUE_REAL,
    XRAYD_VALUE_TEXT /* Also an enum's name, and an address. */
};

/* A captured value. The members that its type does not use are zero. */
struct xrayd_value {
    const char *expression;
    enum xrayd_value_type type;
    uint64_t integer; /* 0 or 1 for a boolean. Cast a negative one to int64_t. */
    double real;
    const char *text;
};

struct xrayd_record {
    enum xrayd_record_kind kind;
    uint32_t cpu;
    uint64_t tsc;
    uint64_t time_ns;     /* Unix time, as far as the process's clock allows. */
    const char *function; /* NULL for an event. */
    uint32_t func_id;
    bool unwound; /* An exit that stands for a frame left by an exception or longjmp. */
    const uint64_t *args;
    size_t arg_count;
    const void *data; /* An event's payload. */
    size_t data_size;
    uint32_t event_type;
    const char *event_name; /* NULL unless the program described the type. */
    const struct xrayd_value *const *captured;
    size_t captured_count;
};

enum xrayd_call_end {
    XRAYD_END_RETURN,
    XRAYD_END_TAIL_CALL,
    XRAYD_END_UNWOUND,
    XRAYD_END_OPEN,
    XRAYD_END_RUNNING
};

/* Time off the CPU. The rest was spent running. This struct will not grow. */
struct xrayd_waits {
    bool known;
    uint64_t blocked_ns;   /* With its owner's `unsplit_ns`, which may be of either kind. */
    uint64_t preempted_ns; /* Waiting for a CPU. */
};

/* The calls of one function under one parent, in the tree of an explained call. */
struct xrayd_node {
    const struct xrayd_node *parent; /* An earlier node, or NULL for a callee of the call itself. */
    const char *function;
    uint32_t func_id;
    uint64_t count;
    uint64_t total_ns;
    uint64_t self_ns;
    struct xrayd_waits waits;
    uint64_t unsplit_ns;
};

struct xrayd_call {
    const char *function;
    uint32_t func_id;
    enum xrayd_call_end end;
    uint64_t start_ns;
    uint64_t duration_ns;
    uint64_t self_ns;
    const uint64_t *args;
    size_t arg_count;
    const char *const *stack; /* The callers' names, outermost first. */
    size_t depth;
    const struct xrayd_record *const *events; /* Those logged during the call. */
    size_t event_count;
    uint64_t events_omitted;
    const struct xrayd_value *const *captured;
    size_t captured_count;
    struct xrayd_waits waits;
    const struct xrayd_node *const *nodes; /* Only in the view "explain". */
    size_t node_count;
    const char *const *inside; /* There, what a call that has not ended is in, outermost first. */
    size_t inside_count;
    uint64_t unsplit_ns;
};

/* `count` calls took from `low_ns` to `high_ns`, both included. This struct will not grow. */
struct xrayd_bucket {
    uint64_t low_ns;
    uint64_t high_ns;
    uint64_t count;
};

/* One function's calls that ended in one process, or thread, during one interval. */
struct xrayd_stats {
    const char *function;
    uint32_t func_id;
    bool muted; /* The budget has left out some of its calls, now or earlier. */
    uint64_t count;
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    const struct xrayd_bucket *buckets; /* Those with calls. All histograms have the same edges. */
    size_t bucket_count;
    uint64_t outer_ns;    /* The total, with calls inside a call of the function counted once. */
    uint64_t measured_ns; /* The part of that which `waits` is about. */
    struct xrayd_waits waits;
    uint64_t unsplit_ns;
};

/* In Unix time. */
struct xrayd_interval {
    uint64_t start_ns;
    uint64_t end_ns;
};

struct xrayd_process {
    uint32_t pid;
    uint32_t uid;
    const char *name;
    const char *state; /* "started", "exited" or "died". */
    bool replayed;
    bool has_unix_time;        /* If not, times count from the tick counter's zero. */
    uint64_t ticks_per_second; /* 0 if unknown: times are then in ticks. */
};

enum xrayd_item_type {
    XRAYD_ITEM_SUBSCRIBED, /* Comes first, once the connected processes are patched. */
    XRAYD_ITEM_PROCESS,    /* `process` has started or ended. */
    XRAYD_ITEM_RECORD,     /* `record` */
    XRAYD_ITEM_CALL,       /* `call` */
    XRAYD_ITEM_GAP,        /* `lost` rows are missing, and `text` is the cause. */
    XRAYD_ITEM_MUTED,      /* From now on the budget leaves out the function named `text`. */
    XRAYD_ITEM_WARNING,    /* `text` */
    XRAYD_ITEM_STATS,      /* `stats` */
    XRAYD_ITEM_INTERVAL,   /* `interval` has ended, and all its statistics have come. */
    XRAYD_ITEM_UNMUTED     /* The function named `text` is traced again. */
};

#define XRAYD_ANY_THREAD UINT32_MAX
#define XRAYD_LOST_UNKNOWN UINT64_MAX

/* The members that its type does not use are zero. */
struct xrayd_item {
    enum xrayd_item_type type;
    uint32_t tid;                        /* Or XRAYD_ANY_THREAD. */
    const struct xrayd_process *process; /* NULL if it is not about one process. */
    const struct xrayd_record *record;
    const struct xrayd_call *call;
    uint64_t lost; /* Or XRAYD_LOST_UNKNOWN. */
    const char *text;
    const struct xrayd_stats *stats;
    const struct xrayd_interval *interval;
};

struct xrayd_subscriber;

#pragma GCC visibility push(default)

/* Returns NULL when out of memory. */
struct xrayd_subscriber *xrayd_subscriber_new(void);
/* Unsubscribes. Takes NULL too. */
void xrayd_subscriber_free(struct xrayd_subscriber *subscriber);

/*
 * Sets an option before connecting, and copies the value. Returns 0 or -1.
 *   "dir"                 The sockets' directory, in place of XRAYD_DIR and the defaults
 *   "view"                "records", the default, "calls", "stats" or "explain"
 *   "explain"             The glob of the functions whose slow calls that view gives
 *   "over"                What is slow for it, such as "20ms". At first every call is
 *   "filter"              An expression, as for xrayctl
 *   "functions", "skip"   A glob of functions to trace, or to leave out. Each use adds one
 *   "capture"             Values to read, such as "handle(request->path)". Each use adds one
 *   "budget"              A percentage of each process's CPU time, such as "2"
 *   "interval"            How often statistics come: "1s", the default, or "0" for at the end
 *   "by"                  Keeps statistics apart by "process", the default, or by "thread"
 */
int xrayd_subscriber_set(struct xrayd_subscriber *subscriber, const char *option,
                         const char *value);

/*
 * Sends the request, and does not wait for the answer. Returns 0 or -1. It may be called again,
 * after the end or an error, for a new subscription.
 */
int xrayd_subscriber_connect(struct xrayd_subscriber *subscriber);

enum xrayd_result { XRAYD_ERROR = -1, XRAYD_AGAIN, XRAYD_GOT_ITEM, XRAYD_FINISHED };

/*
 * Waits for the next item: `timeout_ms` at most, or for ever if that is negative. XRAYD_AGAIN
 * means that none came in time, or that a signal did. The item, and all that it points to, lasts
 * until the next call of this function, xrayd_subscriber_connect() or xrayd_subscriber_free().
 */
enum xrayd_result xrayd_subscriber_next(struct xrayd_subscriber *subscriber, int timeout_ms,
                                        const struct xrayd_item **item);

/* For your own poll loop: wait on it only after XRAYD_AGAIN. -1 when not connected. */
int xrayd_subscriber_fd(const struct xrayd_subscriber *subscriber);

/* Asks for what has been recorded so far, after which comes XRAYD_FINISHED. Returns 0 or -1. */
int xrayd_subscriber_finish(struct xrayd_subscriber *subscriber);

/* Why the last call that failed did so. */
const char *xrayd_subscriber_error(const struct xrayd_subscriber *subscriber);

/*
 * The duration that `percent` of the calls, from 0 to 100, stay within, as xrayctl works it out.
 * It is within 1.6% of the true one. `stats` may also be your own sum of several.
 */
uint64_t xrayd_stats_percentile_ns(const struct xrayd_stats *stats, unsigned percent);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
