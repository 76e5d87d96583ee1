/*
 * Works out what a selection's `capture` means in its process: the functions that match, their
 * keys, and the plans that the producer will follow.
 */
#pragma once

#include "daemon/analysis/captures.h"
#include "daemon/base/throttle.h"
#include "daemon/ingest/observer.h"

struct process;
struct registry;
struct selection;

struct planning {
    struct process *process;
    struct consent_grant grant; /* Of its terms. */
    struct buffer specs;        /* Terminated strings, end to end. */
    struct captures captures;
    struct buffer plans;
    size_t charged_bytes;

    bool is_waiting;        /* For the next object to be read. */
    unsigned planned_count; /* Of the process's objects. */
    bool has_seen_values;
};

/* The specs in `terms` must have been checked. */
void planning_begin(struct selection *selection, struct process *process,
                    const struct trace_terms *terms);
/* Takes in the objects that the process has gained, as far as their plans are ready. */
void planning_advance(struct selection *selection);
void planning_note_records(struct selection *selection, const struct record_batch *records);
/* A replay needs no plans, so its functions are matched as they turn up, from the ordinal `first`
 * on.
 */
void planning_add_ordinals(struct selection *selection, size_t first, struct throttle *throttle);
/* The process has ended. */
void planning_end(struct selection *selection);
void planning_release(struct selection *selection);

/* Takes the body of a CONSENT message. Returns NULL, or what is wrong with it. */
const char *planning_take_consent(struct process *process, const void *body, size_t size);
/* Tells the process to end the grants whose subscriptions have gone. */
void planning_review_consent(struct process *process);
/* A subscription with these specs has ended. The next one sees debug files that have come since. */
void planning_forget(struct registry *registry, const struct buffer *specs);

/* Appends the plans of all the process's selections, as the body of a CAPTURE message. */
void planning_unite(const struct process *process, struct buffer *out);
/* Whether a selection is still being planned. With `or_patched`, or its plans are on their way. */
bool planning_is_pending(const struct process *process, bool or_patched);
