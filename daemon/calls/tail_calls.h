/*
 * Whether an entry that follows a tail exit is of the function that was jumped to. The records
 * alone cannot say: after a jump to untraced code, such as free(), the next entry is just the next
 * call that the caller makes. So the jumps in the binary decide.
 */
#pragma once

#include "daemon/functions/function_set.h"

enum tail_reach {
    TAIL_NEVER,
    TAIL_PERHAPS, /* The jump is through a pointer, or the names did not come from a binary. */
    TAIL_SURELY,
};

/* Whether the tail calls of one ordinal lead to another, directly or through unselected functions.
 */
enum tail_reach tail_call_reach(const struct function_set *set, uint32_t from, uint32_t to);

enum { TAIL_CALLEES_MAX = 64 };

/* The functions that some others go on in, by tail calls. A zeroed struct has none. */
struct tail_callees {
    uint32_t ids[TAIL_CALLEES_MAX];
    size_t count;
    size_t object_count; /* How many objects have been looked at. */
};

/*
 * Keeps the budget from muting the tail callees of the functions of `callers`, since their calls
 * would then seem to end at the jump. Call it whenever `set` has new ordinals.
 */
void tail_callees_spare(struct tail_callees *callees, const struct function_set *callers,
                        struct function_set *set);
