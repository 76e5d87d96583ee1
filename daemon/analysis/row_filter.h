/*
 * One filter, applied to one process: picks the rows of a batch that are selected and pass.
 *
 * The filter is judged as early as it can be: once for the process, once for each function, and
 * once for each thread's batch. Only what is still undecided is judged row by row.
 */
#pragma once

#include "daemon/analysis/workspace.h"
#include "daemon/functions/function_set.h"

/* What the filter makes of one function. */
struct function_verdict {
    uint64_t name_bits;
    uint64_t stack_bits;
    bool is_candidate[KEYS_PER_ORDINAL];
};

/* Zero it, set the first five fields, and call row_filter_start(). */
struct row_filter {
    struct filter *filter;
    enum filter_scope scope;
    struct throttle *throttle;
    const struct row_context *context;
    const struct function_set *set;

    struct filter_subject subject; /* With the fields of the process. */
    bool passes_all;
    size_t ordinal_count;
    struct function_verdict *verdicts; /* By ordinal, unless it passes all. */
    size_t verdict_capacity;
    uint32_t *candidates; /* The keys of the rows that could pass. */
    size_t candidate_count;
    size_t candidate_capacity;
    uint64_t step_limit; /* Rows are examined until filter_steps() is past this. */
};

/* What a filter can ask about the process. A replay may hold several pids, so its own is left out.
 */
struct filter_subject process_subject(struct filter *filter, const struct catalog *catalog);

void row_filter_start(struct row_filter *rows);
void row_filter_release(struct row_filter *rows);
/* Judges the ordinals that the set has gained. The throttle may refuse. */
void row_filter_add_ordinals(struct row_filter *rows);

/* Both return false if the throttle did not let them finish: the batch's rows are then lost. */
bool row_filter_records(struct row_filter *rows, const struct numbered_batch *batch,
                        struct picks *picks);
bool row_filter_calls(struct row_filter *rows, const struct call_batch *batch, struct picks *picks);
