/*
 * Works out what a selection's `capture` means in its process: the functions that match, their
 * keys, and the plans that the producer will follow. Debug information is read off the event loop.
 */
#pragma once

#include "daemon/analysis/captures.h"
#include "daemon/base/throttle.h"
#include "daemon/functions/functions.h"

struct process;
struct selection;

struct planning {
    struct process *process;
    struct buffer specs; /* Terminated strings, end to end. */
    struct captures captures;
    struct buffer plans;
    size_t charged_bytes;

    struct planning_task *task; /* NULL unless one is under way. */
    unsigned planned_count;     /* Of the process's objects. */
    bool has_seen_values;
};

/* `specs` must have been checked. */
void planning_begin(struct selection *selection, struct process *process,
                    const struct buffer *specs);
/* Takes in the objects that the process has gained. */
void planning_advance(struct selection *selection);
/* A replay needs no plans, so its functions are matched as they turn up, from the ordinal `first`
 * on.
 */
void planning_add_ordinals(struct selection *selection, size_t first, struct throttle *throttle);
/* The process has ended. */
void planning_end(struct selection *selection);
void planning_release(struct selection *selection);

/* Appends the plans of all the process's selections, as the body of a CAPTURE message. */
void planning_unite(const struct process *process, struct buffer *out);
/* Whether a selection is still being planned. With `or_patched`, or its plans are on their way. */
bool planning_is_pending(const struct process *process, bool or_patched);
