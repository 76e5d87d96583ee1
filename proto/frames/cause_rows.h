/* The `causes` of a call: what it waited for, and what samples of its stack found in it. */
#pragma once

#include <msgpack.h>
#include <stdint.h>

/* Where `causes` stands in a `calls` row. */
enum { CALL_ROW_CAUSES = 13 };
enum { SAMPLED_ROWS_MAX = 1024 };

/* A thread that held a lock, or ended a wait. */
struct other_thread_row {
    uint32_t pid, tid;
    const char *name;
    const char *const *stack; /* Outermost first. */
    size_t depth;
    const msgpack_object *captured; /* Of the traced call that it was in, or NULL. */
};

struct wait_row {
    uint32_t node; /* An index into the call's tree, or ID_NONE for the call itself. */
    const char *syscall;
    const char *const *on; /* None, one, or for a wait on several the likeliest first. */
    size_t on_count;
    uint64_t count, off_cpu_ns;
    const struct other_thread_row *holder, *woken_by; /* Either may be NULL. */
    bool is_estimate; /* Then it is sure to have lasted only `seen_ns`. */
    uint64_t seen_ns;
};

/* A function that ran or waited within a node's self time. Its times are estimates. */
struct sampled_row {
    uint32_t node;   /* As above. */
    uint32_t parent; /* An earlier row's index, or ID_NONE. */
    const char *function;
    const char *library; /* NULL in the executable. */
    uint64_t total_ns, self_ns;
};

struct cause_rows {
    const struct wait_row *waits; /* The longest first. */
    size_t wait_count;
    const struct sampled_row *sampled;
    size_t sampled_count;
};
