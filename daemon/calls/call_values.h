/* The captured values of calls. They are copied only for calls that outlast their batch. */
#pragma once

#include "daemon/calls/calls.h"

/* Gives the call that began at `start` the values and the argument of its entry or exit. */
void call_values_take(struct call_batch *batch, uint32_t start, const struct record_batch *records,
                      const struct record *record);

/* After the stack's open calls have been saved: copies their values into its `value_bytes`. */
void call_values_save(struct call_stack *stack, const struct call_batch *batch,
                      struct quota *quota);
