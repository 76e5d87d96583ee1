/*
 * Keeps a live process patched with the union of what its selections want.
 *
 * Each request takes the registry's next serial, and is *settled* once the process has answered a
 * PATCH at least that new, or is known to need none. Only one PATCH is under way at a time, so
 * requests merge, and a process that does not read has nothing pile up.
 *
 * A hundred workers that all began or ended tracing at once would hold their server up for half a
 * second, so they take turns.
 */
#pragma once

#include "daemon/ingest/process.h"

/* The work is done by patching_update(), which runs in the producer's next turn. */
void patching_request(struct process *process, bool must_send);
void patching_answer_ready(struct process *process);
void patching_update(struct process *process);
void patching_release(struct process *process);

/*
 * Answers a starting process before its names are known, so that it can run. Returns false if a
 * watcher needs the names to choose, unless `urgent`: everything is then patched for the while.
 */
bool patching_answer_early(struct process *process, bool urgent);

void patching_take_answer(struct process *process, const struct ingest_patched *answer,
                          const void *text, size_t text_size);

static inline bool patching_is_settled(const struct patch_state *patch, uint64_t serial)
{
    return patch->settled_serial >= serial || patch->settled_serial == patch->requested_serial;
}

/*
 * Stands for the functions that are explained in the process, or is 0. It depends only on the
 * requests, so a forked child's is its parent's.
 */
uint32_t patching_named_digest(const struct process *process);

/* Whether the last PATCH covers the function. */
bool patching_covers(const struct patch_state *patch, uint32_t id);
