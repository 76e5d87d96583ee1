/*
 * The frames that say what is known of a process. Each function appends to `out`. `proc` is the
 * number that the frames carry, which is not the process's own in a snapshot.
 */
#pragma once

#include "daemon/ingest/process.h"

/* `state` is "started", "exited" or "died". */
void process_write_state(const struct process *process, uint32_t proc, const char *state,
                         struct buffer *out);
/* `warnings` are the process's own, or those of a selection in it. */
void process_write_warnings(const struct process *process, const struct buffer *warnings,
                            uint32_t proc, struct buffer *out);
/* Its state, clock, event types and thread names. */
void process_write_introduction(const struct process *process, uint32_t proc, struct buffer *out);
/* The names of the chosen functions among the ordinals from `from` up to `to`. */
void process_write_names(const struct function_set *set, size_t from, size_t to, uint32_t proc,
                         struct buffer *out);
/* The functions that are muted now, among the first `ordinal_count`, as of the earliest of them. */
void process_write_mutes(const struct function_set *set, size_t ordinal_count,
                         struct frame_origin origin, struct buffer *out);
