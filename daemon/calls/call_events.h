/*
 * The events that a thread logs inside calls. A batch has them in one array, in order, so the
 * events of a call are a stretch of it. They are copied only if an open call still needs them.
 */
#pragma once

#include "daemon/calls/calls.h"

/* Adds an event that was logged inside the call that began at `start`. */
void call_events_take(struct call_batch *batch, uint32_t start, const struct record_batch *records,
                      const struct record *record);

/* After the stack's open calls have been saved: keeps their events, within the limits. */
void call_events_save(struct call_stack *stack, const struct call_batch *batch,
                      struct quota *quota);

/* The payloads of each call's events, added up over the calls. */
uint64_t call_batch_event_bytes(const struct call_batch *batch);
