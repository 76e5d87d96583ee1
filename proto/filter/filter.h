/*
 * The filter language of docs/filters.md. A filter is compiled once, and then evaluated with no
 * allocation. It can judge a subject of which only some fields are known, so that a whole
 * process or function is settled once and not for each record.
 */
#pragma once

#include "proto/filter/glob.h"
#include "proto/trace/record.h"

enum {
    FILTER_TEXT_MAX_BYTES = 4096,
    FILTER_NESTING_MAX = 32,
    FILTER_TERMS_MAX = 256,
    FILTER_NAME_TERMS_MAX = 64,
    FILTER_DATA_TERMS_MAX = 32,
};

enum filter_field {
    FILTER_PID = 1 << 0,
    FILTER_UID = 1 << 1,
    FILTER_PROCESS = 1 << 2,
    FILTER_TID = 1 << 3,
    FILTER_CPU = 1 << 4,
    FILTER_FUNCTION = 1 << 5,
    FILTER_FUNC_ID = 1 << 6,
    FILTER_KIND = 1 << 7,
    FILTER_ARG0 = 1 << 8,
    FILTER_DATA = 1 << 9, /* Also data.KEY. */
    FILTER_EVENT_TYPE = 1 << 10,
    FILTER_DURATION = 1 << 11,
    FILTER_SELF = 1 << 12,
    FILTER_DEPTH = 1 << 13,
    FILTER_STACK = 1 << 14,
    FILTER_END = 1 << 15,
    FILTER_CAPTURED = 1 << 16,
    FILTER_CPU_TIME = 1 << 17,
    FILTER_BLOCKED = 1 << 18,
    FILTER_PREEMPTED = 1 << 19,
    FILTER_OFF_CPU = 1 << 20,
    FILTER_PPID = 1 << 21,
    FILTER_CGROUP = 1 << 22,
    FILTER_ALL_FIELDS = (1 << 23) - 1,
    FILTER_LINEAGE = FILTER_PPID | FILTER_CGROUP,
    /* Only xrayctl knows these, so the daemon passes a call that they may let through. */
    FILTER_SYSCALL = 1 << 23,
    FILTER_ON = 1 << 24,
    FILTER_CAUSES = FILTER_SYSCALL | FILTER_ON,
    FILTER_WAITS = FILTER_CPU_TIME | FILTER_OFF_CPU | FILTER_BLOCKED | FILTER_PREEMPTED,
    FILTER_PROCESS_FIELDS = FILTER_PID | FILTER_UID | FILTER_PROCESS | FILTER_LINEAGE,
};

/* What the filter is applied to, which decides the fields that it may use. */
enum filter_scope { FILTER_RECORDS, FILTER_CALLS, FILTER_FUNCTIONS };

enum verdict { VERDICT_NO, VERDICT_YES, VERDICT_MAYBE };

struct filter_event {
    const void *data;
    size_t size_bytes;
    bool typed;
    uint16_t type;
    const char *type_name;        /* NULL if the type is not described. */
    enum event_encoding encoding; /* ENCODING_BYTES if it is not. */
};

struct filter_subject {
    unsigned known;  /* The fields that are settled: those given below, and those in `absent`. */
    unsigned absent; /* Fields that it lacks, such as an event's function or an exit's arg0. */
    /* The union of filter_match_name() over its process, its function and each of its callers. */
    uint64_t name_bits;
    uint32_t pid, ppid, uid, tid, cpu, func_id, depth;
    enum record_kind kind;
    enum call_end end;
    uint64_t arg0, duration_ns, self_ns, blocked_ns, preempted_ns;
    const struct filter_event *events; /* The record if it is an event, or the call's events. */
    size_t event_count;
    const void *captured; /* A map in msgpack, or NULL. */
    size_t captured_bytes;
};

/* After its duration, and after `absent`. */
static inline void filter_subject_add_waits(struct filter_subject *subject, struct waits waits)
{
    waits = waits_within(waits, subject->duration_ns);
    subject->blocked_ns = waits.blocked_ns;
    subject->preempted_ns = waits.preempted_ns;
    subject->absent |= waits.is_known ? 0 : FILTER_WAITS;
    subject->absent |= waits.unsplit_ns == 0 ? 0 : FILTER_BLOCKED | FILTER_PREEMPTED;
}

struct filter_error {
    size_t column; /* From 1, in characters. */
    char message[384];
};

struct filter;

/*
 * Returns NULL and fills `error` if the text is not a filter for that scope. A blank text is
 * the filter that matches everything.
 */
struct filter *filter_compile(const char *text, size_t size, enum filter_scope scope,
                              struct filter_error *error);
void filter_free(struct filter *filter);

/* The fields that it mentions. */
unsigned filter_fields(const struct filter *filter);
/* The key of each term on `captured`, by `index` from 0 on. False after the last. */
bool filter_captured_key(const struct filter *filter, size_t index, struct text *key);
/*
 * Calls `take` with each text that a call's function or callers are asked to match: not those that
 * rule a call out. A regular expression gives its alternatives, so `^(a|b)$` gives a and b.
 */
void filter_list_functions(const struct filter *filter,
                           void (*take)(void *context, struct text name, bool is_glob),
                           void *context);
/* A comparison of a process, a function or the callers with some text. */
struct filter_name {
    enum filter_field field;
    struct text text;
    bool is_exact;
    uint64_t bit; /* As filter_match_name() gives it. */
};

/* Each of those, by `index` from 0 on. False after the last. */
bool filter_name_at(const struct filter *filter, size_t index, struct filter_name *name);
/* No shorter call can match. */
uint64_t filter_min_duration_ns(const struct filter *filter);

/*
 * One bit for each of the filter's terms on `field` that `name` satisfies. `field` is
 * FILTER_PROCESS, FILTER_CGROUP, FILTER_FUNCTION, FILTER_STACK or one of FILTER_CAUSES. Callers
 * keep the result.
 */
uint64_t filter_match_name(struct filter *filter, enum filter_field field, const char *name);

/* Gives a subject its process's parent and control group. 0 and "" stand for unknown ones. */
void filter_subject_add_lineage(struct filter_subject *subject, struct filter *filter,
                                uint32_t ppid, const char *cgroup);

/* VERDICT_MAYBE only if the answer may depend on a field that is not known. */
enum verdict filter_evaluate(struct filter *filter, const struct filter_subject *subject);

/* The work that it has done so far on names and events. A step takes roughly a nanosecond. */
uint64_t filter_steps(const struct filter *filter);

/* NULL, or why some answer so far cannot be trusted: a pattern went beyond its limit on work. */
const char *filter_failure(const struct filter *filter);

/* The rule of `~` on a function's name, and of `functions` and `skip` in a request. */
bool glob_matches(const char *pattern, const char *text);
/* The same, taking its work, in about ns, from `*work`. Below 0 the answer cannot be trusted. */
bool glob_matches_within(const char *pattern, const char *text, int64_t *work);
