/*
 * A traced process or a replayed trace. Its producer tells it what happens. It keeps what is
 * needed later, and announces the rest to its observers.
 */
#pragma once

#include "daemon/base/peer.h"
#include "daemon/ingest/consent.h"
#include "daemon/ingest/namespaces.h"
#include "daemon/ingest/registry.h"
#include "daemon/ingest/selection.h"
#include "daemon/ingest/shedding.h"

/* What has been asked of a live process, and what it has answered: see patching.h. */
struct patch_state {
    uint64_t requested_serial;
    uint64_t sent_serial;
    uint64_t settled_serial;
    uint64_t sent_tick;
    bool must_send;     /* Even if nothing has changed, since the answer is what is wanted. */
    bool answers_ready; /* The next PATCH does, and so lets the program go on. */
    bool awaits_turn;
    enum ingest_patch_mode mode;
    uint32_t pace_flags;
    struct buffer ids;
    struct buffer named; /* The body of the last NAMED. */
    struct buffer plans;
    size_t charged_bytes;
    uint32_t patched_count;
};

struct process {
    struct peer *peer; /* Its producer's. */
    struct registry *registry;
    struct workspace *workspace; /* Of the thread that works on its records. */
    struct list link;
    struct quota quota;
    bool announced;
    uint32_t hello_flags;
    struct consents consents;

    struct catalog catalog;
    struct live_clock *clock; /* NULL for a replay. */
    struct namespaces namespaces;
    bool is_cut_off;        /* Its connection has ended before it did. */
    struct buffer warnings; /* Each code and text, terminated, for observers that come later. */
    bool misfit_reported;
    uint64_t last_tsc;
    uint64_t lasted_ns; /* If its trace says how far it reaches. */

    struct list observers;
    struct list selections;
    struct patch_state patch;
    struct usage usage; /* The latest that it has reported. */
    struct pressure pressure;
};

void process_init(struct process *process, struct peer *peer, struct registry *registry);
/* It must have ended, if it was announced. */
void process_release(struct process *process);

/* The live process with that pid, or NULL. */
struct process *process_find(const struct registry *registry, uint32_t pid);

/* The connected process that has forked this one, or NULL. */
static inline struct process *process_parent(const struct process *process)
{
    return process_find(process->registry, process->catalog.lineage.ancestors[0]);
}

static inline uint64_t process_now_ns(const struct process *process)
{
    return timebase_time_ns(&process->catalog.timebase, live_clock_ticks(process->clock));
}

/* For observers. Either may change what the process has to patch. */
void process_add_observer(struct process *process, struct observer *observer);
void process_remove_observer(struct process *process, struct observer *observer);

/* Corrects the drift of the clocks that live processes use. */
void processes_update_clocks(struct registry *registry);

/* The rest is for its producer. */

/* Tells the watchers of it. Until then it only collects names and warnings. */
void process_announce(struct process *process);
/* Ends its open calls at `last_tsc`, and then its observers. `state` is "exited" or "died". */
void process_end(struct process *process, const char *state);

/* Takes the table over. */
void process_add_object(struct process *process, struct object added);
void process_set_timebase(struct process *process, const struct timebase *timebase);
void process_name_thread(struct process *process, uint32_t tid, const void *name, size_t size);
void process_describe_event(struct process *process, uint16_t type, enum event_encoding encoding,
                            const void *name, size_t size);
__attribute__((format(printf, 3, 4))) void process_warn(struct process *process, const char *code,
                                                        const char *format, ...);

void process_take_records(struct process *process, const struct record_batch *batch);
/* What the budget did while a replayed trace was recorded. */
void process_replay_muting(struct process *process, const struct muting *muting);
/* No call spans a gap that is taken. One that is only reported leaves the calls open. */
void process_report_gap(struct process *process, const struct gap *gap);
void process_take_gap(struct process *process, const struct gap *gap);
/* Calls that the thread still has open were unwound. */
void process_end_thread(struct process *process, uint32_t tid);
/* Nothing is known of the calls that the thread had open. */
void process_forget_calls(struct process *process, uint32_t pid, uint32_t tid);

/* Whether its producer should not be read, until those who read its observers have caught up. */
bool process_is_congested(const struct process *process);
/* `peer_memory` for each observer that traces it, so that adding one cannot disconnect it. */
size_t process_memory_cap_bytes(const struct process *process);
