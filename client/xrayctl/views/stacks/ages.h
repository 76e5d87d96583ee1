/* How long the calls on a stack have run. The daemon knows that of those that some view is tracing.
 */
#pragma once

#include "xrayctl/source/process/stacks.h"

/* Asks the daemon in `dir`, or the running one, and sets `age_ns` where there is no doubt. */
void ages_fill(const char *dir, pid_t pid, struct thread_stack *stacks, size_t count);
