/* Where a parameter is at the entry sled, going by its DW_AT_location and the function's code. */
#pragma once

#include "daemon/planner/flow.h"

enum location_kind {
    LOCATION_NONE,     /* The argument is unused or a constant, and callers may not pass it. */
    LOCATION_TRACKED,  /* An optimiser has said where the parameter is at first. */
    LOCATION_IN_FRAME, /* It has one slot on the stack, as in unoptimised code. */
    LOCATION_CHANGED,  /* The first statement has changed it. `place` is what it is made from. */
};

struct location {
    enum location_kind kind;
    struct place place; /* Of those of its bytes that could be traced back to the entry. */
    bool is_stored;     /* The function has copied it into its own frame. */
};

/* `whole` has been run over the function, with no goal. `parameter` may be zeroed. */
struct location location_read(struct flow *whole, Dwarf_Die *parameter);
/*
 * LLVM may describe a struct's members one by one, as it takes them out of their register. This
 * adds to `place` those that, at any time, are seen to have come from where they were `expected`.
 */
void location_confirm(struct flow *whole, Dwarf_Die *parameter, const struct place *expected,
                      struct place *place);
