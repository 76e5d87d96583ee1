/* Where one explained call's time went by function, over all the paths of its tree. */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"

/* What a function took outside its traced callees. */
struct own_time {
    uint32_t func_id;
    uint64_t self_ns;
    struct waits waits;
};

/* The function of one of the call's nodes, or with ID_NONE its own. */
static inline uint32_t call_node_function(const struct call_row *call, uint32_t node)
{
    return call->tree && node < call->tree->node_count ? call->tree->nodes[node].func_id
                                                       : call->func_id;
}

/* The largest first, and at least one. The caller frees the array. */
struct own_time *own_times_of(const struct call_row *call, size_t *count);

/* Most of that time: "running", "blocked", "waiting for a CPU" or "off CPU". NULL if unknown. */
const char *own_time_state(uint64_t self_ns, struct waits waits);

/*
 * Appends that state, and what else is known of it, as in "blocked in fsync" or "running in
 * strcoll (sampled)". Returns what the wait was on, or NULL.
 */
const char *own_time_put_cause(struct buffer *out, const struct call_row *call,
                               const struct own_time *time);
