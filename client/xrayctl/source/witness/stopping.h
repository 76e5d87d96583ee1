/*
 * Samples running threads for a user who is denied perf events. The only other way to learn where a
 * thread runs is to stop it for a moment, as `stacks` does. So that is done seldom, and only to a
 * thread that is in a slow call now, or holds a mutex that another has long waited for.
 */
#pragma once

#include "xrayctl/source/witness/lookout.h"
#include "xrayctl/source/witness/recall.h"

enum { STOPPING_EVERY_MS = 15 };

/* Samples a few threads at most. It takes the lookout's lock as it needs it. */
void stopping_sample(struct lookout *lookout, const struct recall_address *address,
                     uint64_t over_ns);
