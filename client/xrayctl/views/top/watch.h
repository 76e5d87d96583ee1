/*
 * What `top` has heard from its source: a model for each process. Its size follows the number of
 * functions and of pairs of caller and callee, not the time that it has run.
 */
#pragma once

#include "xrayctl/model/model.h"
#include "xrayctl/source/open/open.h"

enum {
    ENDED_PROCESSES_MAX = 32,
    WATCH_NOTICE_BYTES = 512,
    SLOW_CALLS_MAX = 5,
    SLOW_CALL_RECENT_S = 60
};

enum period {
    PERIOD_OVERALL, /* Since the start, or the last reset. */
    PERIOD_LATEST,  /* The last whole interval. It has only figures. */
    PERIOD_PENDING, /* The interval that has not ended. */
    PERIOD_COUNT
};

struct watched {
    struct watched *next;
    struct known_process *process;
    struct model models[PERIOD_COUNT];
    struct losses losses;  /* With those that were of no one process. */
    uint64_t last_loss_ns; /* Unix time. */
};

/* It points into itself, so it must not be copied. */
struct watch {
    /* The others follow it, in order of arrival. It has no process: its models hold those that
     * ended long ago, and its losses are those of all. */
    struct watched all;
    struct names names;
    size_t swept_processes; /* How many the last sweep of `names` left. */
    bool has_intervals;
    uint64_t chosen;                 /* The id of the process that is shown, or 0 for all. */
    uint64_t overall_ns, latest_ns;  /* The lengths of those periods. */
    bool has_news;                   /* Something is worth showing at once. The screen clears it. */
    char notice[WATCH_NOTICE_BYTES]; /* The last warning, not escaped. */
    uint64_t notice_age_ns;
};

/* Returns the handlers that fill it. A file has no intervals. */
struct handlers watch_init(struct watch *watch, bool has_intervals);
/* Forgets all but the processes, and which functions are muted. */
void watch_reset(struct watch *watch);
/* Forgets those too. No process of the source may still refer to it. Symbols stay. */
void watch_clear(struct watch *watch);
void watch_release(struct watch *watch);

/* `all` unless a process is chosen. */
const struct watched *watch_chosen(const struct watch *watch);
/* The figures of the chosen processes. They may be in `scratch`, which the caller releases. */
const struct model *watch_figures(const struct watch *watch, const struct watched *chosen,
                                  enum period period, struct model *scratch);
/* Its row in the chosen processes, and the part of the call graph around it. Release it. */
struct model watch_function(const struct watch *watch, const struct symbol *symbol);
