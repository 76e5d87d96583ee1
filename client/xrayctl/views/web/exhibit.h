/* Single calls and events, kept to be shown. Each is one allocation: release it with free(). */
#pragma once

#include "xrayctl/views/web/roster.h"

enum { EXHIBIT_CALLERS_MAX = 64, EXHIBIT_EVENTS_MAX = 16, EXHIBIT_PAYLOAD_MAX_BYTES = 1024 };

struct exhibit {
    uint64_t serial;
    struct member *member;
    uint64_t duration_ns;
    size_t size_bytes;
    const char *keys; /* As JSON, each after a comma: all that the page needs but names. */
    size_t depth;
    struct symbol *stack[]; /* Of a call: its innermost callers, then its function. */
};

struct exhibit *exhibit_from_call(struct roster *roster, struct process *process, uint32_t tid,
                                  const struct call_row *call, uint64_t serial);
struct exhibit *exhibit_from_event(struct roster *roster, struct process *process, uint32_t tid,
                                   const struct record_row *event, uint64_t serial);
/* Keeps what it refers to from the roster's next sweep. */
void exhibit_mark(const struct exhibit *exhibit);

enum { PODIUM_PLACES = 30 };

/* The slowest calls so far, the slowest first. A zeroed struct is empty. */
struct podium {
    struct exhibit *calls[PODIUM_PLACES];
};

static inline bool podium_would_take(const struct podium *podium, uint64_t duration_ns)
{
    const struct exhibit *last = podium->calls[PODIUM_PLACES - 1];
    return !last || duration_ns > last->duration_ns;
}

/* Returns the call that is left without a place, or NULL. */
struct exhibit *podium_offer(struct podium *podium, struct exhibit *call);
