/*
 * Finds where some functions go on by tail calls, without the work of a whole graph. A call ends
 * only when the last of those has returned, so `explain` needs them traced too.
 */
#pragma once

#include "xrayctl/planner/unwind_table.h"

/*
 * `addresses` holds a uint32_t for each function to start from. It gets those of the code that they
 * jump to, or of its resolver. `imports` gets a `const char *` for each new name in another
 * library.
 */
void onward_find(const struct binary *binary, const struct unwind_table *unwind,
                 struct buffer *addresses, struct buffer *imports);
