/*
 * The functions that are traced in one process on one set of terms. Observers with equal terms
 * share a selection, so their calls are paired once, and one budget is kept for them. A selection
 * lasts as long as it has observers.
 */
#pragma once

#include <stdarg.h>

#include "daemon/calls/tail_calls.h"
#include "daemon/calls/thread_stacks.h"
#include "daemon/functions/budget_share.h"
#include "daemon/ingest/observer.h"
#include "daemon/ingest/planning.h"

struct selection {
    struct list link;
    const struct catalog *catalog;
    struct workspace *workspace;
    struct list observers;
    size_t call_observer_count; /* Calls are paired only if some observer wants them. */
    /* Records count once this request to patch is settled. Earlier ones are for other selections.
     */
    uint64_t serial;

    struct function_set set;
    struct function_set explained; /* Of the terms. Only what it has chosen counts. */
    bool is_refused;               /* Its globs took too much work, so the set is not whole. */
    struct thread_stacks threads;
    struct tail_callees tail_callees; /* Of the explained. */
    struct budget_share share;
    uint32_t explained_digest; /* A hash of the explained globs, or 0 if there are none. */
    struct planning planning;
    uint64_t budget_serial; /* The request to patch that has the budget's last change. */
    struct buffer warnings; /* Each code and text, terminated, for observers that come later. */
};

/* `first` must have its context's catalog and workspace. The caller gives it a budget. */
struct selection *selection_new(struct observer *first);
/* One with muted functions fits nobody: a newcomer may find that they are no longer hot. */
bool selection_fits(const struct selection *selection, const struct trace_terms *terms);
/* Sets the observer's `selection` and its context's generation. */
void selection_join(struct selection *selection, struct observer *observer);
/* Returns true if that was the last observer, and the selection is gone. */
bool selection_leave(struct observer *observer);

void selection_add_object(struct selection *selection, unsigned object);
/* Mutes and unmutes as its budget has decided, and tells nobody. `functions` are its own. */
struct changes selection_follow_budget(struct selection *selection, struct functions *functions,
                                       uint64_t now_ns);
void selection_take_records(struct selection *selection, const struct numbered_batch *batch);
void selection_report_gap(struct selection *selection, const struct gap *gap);
/* Appends a warning's code and text to `kept`, and returns the text. NULL if it was there already.
 */
__attribute__((format(printf, 3, 0))) const char *
warning_keep(struct buffer *kept, const char *code, const char *format, va_list arguments);
/* Tells its observers once, and keeps the warning for later ones. */
__attribute__((format(printf, 3, 4))) void
selection_warn(struct selection *selection, const char *code, const char *format, ...);
/* Tells its observers what the budget has done. Calls that a mute cuts off are forgotten. */
void selection_announce_muting(struct selection *selection, const struct muting *muting);
/* The same for a recording. Records of its functions still count: they are those that were kept. */
void selection_replay_muting(struct selection *selection, const struct muting *muting);
