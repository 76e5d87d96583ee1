/*
 * How the rest of the daemon hears of processes, which know nothing of subscribers.
 *
 * A *watcher* is told of each process that starts. It may then add an *observer* to the process,
 * which is told all that happens there. While it is being told, an observer may not add or remove
 * any observer, except that it removes itself in `ended`.
 */
#pragma once

#include "daemon/analysis/workspace.h"
#include "daemon/functions/function_set.h"
#include "proto/ingest/consent.h"

struct observer;
struct process;
struct watcher;

/* What an observer wants traced. Observers of one process with equal terms share a selection. */
struct trace_terms {
    struct globs globs;
    /* Whose calls have trees, and follow tail calls. Here none chooses nothing. */
    struct globs explained;
    bool wants_all_trees;       /* Small ones, for every call. */
    struct buffer capture;      /* Specs: terminated strings, end to end. */
    struct consent_grant grant; /* Its id is 0 if the request names none. */
    double budget_percent;      /* 0 if there is no budget. */
    struct globs named;         /* What the budget may not mute. Here none chooses nothing. */
};

static inline bool trace_terms_equal(const struct trace_terms *a, const struct trace_terms *b)
{
    return globs_equal(&a->globs, &b->globs) && globs_equal(&a->explained, &b->explained) &&
           a->wants_all_trees == b->wants_all_trees && buffer_equal(&a->capture, &b->capture) &&
           grants_equal(a->grant, b->grant) && a->budget_percent == b->budget_percent &&
           globs_equal(&a->named, &b->named);
}

/* Counts of those who read an observer's output. */
struct pace {
    size_t keeping_up;
    size_t behind;
    size_t stalled;
};

/* All are required. */
struct observer_events {
    /* For every observer. The catalog has been changed before. */
    void (*clock_changed)(struct observer *observer);
    void (*event_described)(struct observer *observer, uint16_t type,
                            const struct event_type *described);
    void (*thread_named)(struct observer *observer, uint32_t tid, const char *name);
    void (*warned)(struct observer *observer, const char *code, const char *message);
    /* Each comes after the calls that were open there. The thread still has its name. */
    void (*thread_ended)(struct observer *observer, uint32_t tid);
    void (*ended)(struct observer *observer, const char *state);

    /* Only for those that trace. A batch's records come before the calls that end in it. */
    void (*records)(struct observer *observer, const struct numbered_batch *batch);
    void (*calls)(struct observer *observer, const struct call_batch *batch);
    void (*gap)(struct observer *observer, const struct gap *gap);
    void (*muted)(struct observer *observer, const struct muting *muting);
    /* It is shed, and has missed that much. With `lost` 0, it is shed no longer. */
    void (*missed)(struct observer *observer, enum gap_unit unit, uint64_t lost);
    /* Its globs took too much work, and its throttle says so. */
    void (*refused)(struct observer *observer);
    void (*count_pace)(const struct observer *observer, struct pace *pace);
};

/* Embed it, and set the first four fields. */
struct observer {
    const struct observer_events *events;
    struct trace_terms *terms; /* NULL if it traces nothing. */
    struct throttle *throttle; /* Pays for matching the globs. */
    bool wants_calls;

    struct selection *selection; /* NULL if it traces nothing. */
    struct row_context context;
    /* See shedding.h. The observer adds each row that it works on to `work`. */
    uint64_t work;
    uint64_t work_span; /* The process's records in that time. */
    uint64_t shed_until_tick;
    bool is_shed;
    struct list process_link;
    struct list selection_link;
};

/* How much of a process a watcher would trace. */
enum interest { INTEREST_NONE, INTEREST_SOME_FUNCTIONS, INTEREST_ALL_FUNCTIONS };

/* `started` is required. */
struct watcher_events {
    void (*started)(struct watcher *watcher, struct process *process);
    /* A process that has started has loaded a library. */
    void (*object_added)(struct watcher *watcher, struct process *process, unsigned object);
    /* Asked of a process that waits to run, before its names are known. */
    enum interest (*interest)(struct watcher *watcher, const struct process *process);
};

/* Embed it. */
struct watcher {
    const struct watcher_events *events;
    struct list link;
};
