/*
 * Keeps a live process patched with the union of what its lenses want.
 *
 * Each request takes the engine's next serial, and is *settled* once the process has answered a
 * PATCH at least that new, or is known to need none. Only one PATCH is under way at a time, so
 * requests merge, and a process that does not read has nothing pile up.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/ingest/ingest.h"

struct process;

struct patching {
    uint64_t requested_serial;
    uint64_t sent_serial;
    uint64_t settled_serial;
    uint64_t sent_tick;
    bool must_send; /* Even if nothing has changed, since the answer is what is wanted. */
    enum ingest_patch_mode mode;
    struct buffer ids;
    size_t charged_bytes;
    uint32_t patched_count;
};

/* The work is done by patching_update(), which the engine calls when it settles. */
void patching_request(struct process *process, bool must_send);
void patching_update(struct process *process);
void patching_release(struct process *process);

/*
 * Answers a starting process before its names are known, so that it can run. Returns false if a
 * feed needs the names to choose, unless `urgent`: everything is then patched for the while.
 */
bool patching_answer_early(struct process *process, bool urgent);

void patching_take_answer(struct process *process, const struct ingest_patched *answer,
                          const void *text, size_t text_size);

static inline bool patching_is_settled(const struct patching *patching, uint64_t serial)
{
    return patching->settled_serial >= serial ||
           patching->settled_serial == patching->requested_serial;
}

/* Whether the last PATCH covers the function. */
bool patching_covers(const struct patching *patching, uint32_t id);
