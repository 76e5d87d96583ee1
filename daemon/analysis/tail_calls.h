/*
 * Whether an entry that follows a tail exit is of the function that was jumped to. The records
 * alone cannot say: after a jump to untraced code, such as free(), the next entry is just the next
 * call that the caller makes. So the jumps in the binary decide.
 */
#pragma once

#include "daemon/analysis/function_set.h"

enum tail_reach {
    TAIL_NEVER,
    TAIL_PERHAPS, /* The jump is through a pointer, or the names did not come from a binary. */
    TAIL_SURELY,
};

/* Whether the tail calls of one slot lead to another, directly or through unselected functions. */
enum tail_reach tail_call_reach(const struct function_set *set, uint32_t from, uint32_t to);
