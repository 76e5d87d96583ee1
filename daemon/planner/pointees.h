/*
 * Whether what an argument points to is in memory when the function is entered.
 *
 * A compiler that sees both a call and its callee leaves out the caller's stores to what the callee
 * never reads. The source then says `order.customer = 4711`, and memory holds something else. gcc
 * does this for each member, and LLVM for each argument. So the bytes count as stored only if no
 * caller could see the callee, or the callee's code shows that it may read them.
 */
#pragma once

#include "daemon/planner/flow.h"

/* `path` is one of a plan for the entry of an optimised function. `size` is as in flow.h. */
bool pointee_is_stored(const struct subject *subject, struct capture_path path, uint64_t size);
