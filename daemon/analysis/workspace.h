/*
 * Room for the work on one batch, which is too large for the stack. It belongs to the thread that
 * does the work, and nothing in it outlasts a batch.
 */
#pragma once

#include "daemon/analysis/captures.h"
#include "daemon/analysis/row_groups.h"
#include "daemon/calls/calls.h"
#include "daemon/functions/catalog.h"
#include "proto/filter/filter.h"
#include "proto/trace/expander.h"

/* What a filter can ask about a start and its callers. */
struct stack_summary {
    uint64_t name_bits;
    uint32_t depth;
};

/* By start: see outer_times.h. */
struct outer_link {
    uint64_t previous_mark;
    const struct call *call;
};

/* The callers of the call that was last encoded, outermost first. The next has most of the same. */
struct encoded_callers {
    uint32_t generation; /* Of the observer. */
    size_t depth;
    struct buffer ids; /* In msgpack. */
    uint32_t starts[CALL_STARTS_MAX];
    uint32_t ends[CALL_STARTS_MAX]; /* In `ids`. */
};

struct workspace {
    struct batch_space *records;
    uint32_t ordinals[RECORD_BATCH_MAX];
    struct call_batch calls;

    struct row_groups record_groups;
    struct row_groups call_groups;
    struct pick_space picks;
    struct outer_link outer_links[CALL_STARTS_MAX];
    struct stack_summary stack_summaries[CALL_STARTS_MAX];
    struct filter_event events[CALL_EVENTS_MAX];
    struct buffer decoded_payload;
    struct buffer captured;
    struct encoded_callers callers;
};

struct workspace *workspace_new(void);
void workspace_free(struct workspace *workspace);

/* Whoever brings a new batch of calls forgets what was worked out for the last. */
static inline void workspace_begin_calls(struct workspace *workspace)
{
    workspace->call_groups.is_built = false;
    workspace->callers.depth = 0;
}

/* What it takes to read the rows of one process's batches on behalf of one observer. */
struct row_context {
    const struct catalog *catalog;
    struct workspace *workspace;
    /* Starts of an earlier generation were open before the observer came, and are not its own. */
    uint32_t generation;
    const struct captures *captures;
    bool omits_decoded; /* Events are sent with their payloads alone. */
};

static inline bool row_context_sees(const struct row_context *context,
                                    const struct call_start *start)
{
    return start->generation >= context->generation;
}
