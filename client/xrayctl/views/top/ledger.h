/*
 * All that `top` knows about one process, or about all together. Its size follows the number of
 * functions and of pairs of caller and callee, not the time that it has run.
 */
#pragma once

#include "xrayctl/model/losses.h"
#include "xrayctl/model/stats_table.h"
#include "xrayctl/views/top/slow_call.h"

enum { SLOW_CALLS_MAX = 5, SLOW_CALL_RECENT_S = 60 };

enum side { SIDE_CALLERS, SIDE_CALLEES, SIDE_COUNT };

/* The calls from one function to another. It is among the callers of one, and the other's callees.
 */
struct link {
    const char *functions[SIDE_COUNT]; /* The caller, and the callee. */
    struct link *next[SIDE_COUNT];
    uint64_t count, total_ns;
};

struct function_notes {
    const char *function;
    struct link *links[SIDE_COUNT];
    struct slow_call *slowest[SLOW_CALLS_MAX];
    size_t slow_count;
    bool is_muted;
    uint64_t muted_ns; /* Unix time. */
};

/* A zeroed struct is empty. */
struct ledger {
    struct stats_table overall; /* Since the start. */
    struct stats_table latest;  /* The last whole interval. */
    struct stats_table pending;
    bool has_no_intervals; /* As in a file: `latest` stays empty. */
    struct key_map latest_by_name;
    struct key_map notes;
    struct key_map links; /* By the addresses of both functions' notes. */
    size_t muted_count;
    struct losses losses;
    uint64_t last_loss_ns; /* Unix time. */
};

/* Takes a `stats`, `paths`, `calls` or `muted` frame. */
void ledger_add(struct ledger *ledger, struct process *process, const struct frame *frame,
                struct short_names *labels);
void ledger_end_interval(struct ledger *ledger);
/* `into` must be empty. */
void ledger_copy(struct ledger *into, const struct ledger *from);
/* Forgets all but which functions are muted. */
void ledger_reset(struct ledger *ledger);
void ledger_release(struct ledger *ledger);

/* NULL if there are none. */
const struct function_notes *ledger_notes(const struct ledger *ledger, const char *function);
uint64_t ledger_latest_count(const struct ledger *ledger, const char *function);
