/* Moves a stack's open calls into a batch before it is paired, and back out afterwards. */
#pragma once

#include "daemon/calls/progress.h"

/* Begins a batch. The open calls become its first starts, the outermost at 1. */
struct progress call_stack_load(const struct call_tracker *tracker, struct call_stack *stack);

/* Delivers the calls that have ended, and leaves the stack as it was loaded. */
void call_stack_deliver(const struct call_tracker *tracker, const struct progress *progress);

/*
 * Delivers those too, and keeps the calls that are still open. Returns how many of the outermost
 * there was no room for.
 */
size_t call_stack_save(const struct call_tracker *tracker, struct call_stack *stack,
                       const struct progress *progress, bool has_new_values);

void call_stack_release(struct call_stack *stack, struct quota *quota);
