/* The processes of this host, those who watch for them, and what they all borrow. */
#pragma once

#include "daemon/base/live_clock.h"
#include "daemon/ingest/observer.h"
#include "daemon/ingest/plan_cache.h"
#include "proto/base/service.h"
#include "proto/ingest/ingest.h"

enum { DEPARTED_KEPT = 128 };

/* What is kept of a process that has ended: see kinship.h. */
struct departed {
    uint32_t pid;
    uint32_t uid;
    uint64_t ended_ms;
    struct lineage lineage;
};

struct registry {
    struct list processes; /* Those that have been announced, and have not ended. */
    struct list watchers;
    struct list offers;                      /* See offers.h. */
    struct departed departed[DEPARTED_KEPT]; /* A ring. */
    size_t departed_count;
    uint32_t last_proc;
    /* Rises whenever someone needs to know that processes have caught up: see patching.h. */
    uint64_t serial;

    uint64_t switched_until_ns; /* When the patching that has been asked for should be done. */
    bool has_queue;             /* Some process awaits its turn for that. */
    struct live_clock clocks[INGEST_REPLAY]; /* By enum ingest_source. */
    struct symbols_cache *symbols_cache;
    struct plan_cache plan_cache;
    struct buffer debug_roots;   /* Terminated strings, end to end. */
    struct workspace *workspace; /* Of the one thread that works on records. */
};

void registry_init(struct registry *registry);
void registry_release(struct registry *registry);
void registry_set_debug_roots(struct registry *registry, const char *const *roots, size_t count);

/* A number that no process or snapshot has had. */
static inline uint32_t registry_new_proc(struct registry *registry)
{
    return ++registry->last_proc;
}
