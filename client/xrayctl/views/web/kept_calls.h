/*
 * Finds single calls among all that the dashboard keeps, whatever range the page shows.
 *
 * A filter's collector sees only the calls that begin after it and match, so the first collector's
 * history is searched too. It has the request around a matching call, and the hang that came before
 * the filter. A call is borrowed from its history, until the next step.
 */
#pragma once

#include "xrayctl/views/web/collector.h"
#include "xrayctl/views/web/range.h"

struct kept_calls {
    struct kept_source {
        struct history *history;
        const struct slices *slices; /* As range_all_slices() gives them. */
    } sources[2];                    /* The first collector's is the last. */
    size_t count;
};

struct kept_calls kept_calls_of(struct collector *first, struct collector *shown,
                                const struct page_query *query);

/* The id of a call that has ended. */
uint64_t kept_call_id(const struct slow_call *call);
/* Those of the latest interval. Never NULL. */
const struct running_calls *kept_calls_running(const struct kept_calls *kept);

/*
 * Finds the call, and keeps it from now on. One that was opened while it ran keeps its id when it
 * has ended. `call` is NULL if there is none.
 */
struct opened_call kept_calls_open(const struct kept_calls *kept, uint64_t id);

/* A time on a thread. */
struct thread_moment {
    const char *host; /* NULL for this machine. */
    uint32_t pid, tid;
    uint64_t from_ns, until_ns;
    uint64_t least_ns; /* A call is *around* it if it was under way for this much of that time. */
};

/* Around it are the call itself, and its callers. */
struct thread_moment thread_moment_of(const struct slow_call *call);
bool slow_call_is_around(const struct slow_call *call, struct thread_moment moment);

/* Offers the ended calls that are around it to a list of the slowest. */
void kept_calls_around(const struct kept_calls *kept, struct thread_moment moment,
                       struct slow_call **list, size_t places);
