/* Where one explained call's time went by function, over all the paths of its tree. */
#pragma once

#include "subscriber/catalog.h"

/* What a function took outside its traced callees. */
struct own_time {
    uint32_t func_id;
    uint64_t self_ns;
    struct waits waits;
};

/* The largest first, and at least one. The caller frees the array. */
struct own_time *own_times_of(const struct call_row *call, size_t *count);

/* Most of that time: "running", "blocked", "waiting for a CPU" or "off CPU". NULL if unknown. */
const char *own_time_state(uint64_t self_ns, struct waits waits);
