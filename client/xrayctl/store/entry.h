/* One call in a store: how it is written, and how it is read back. */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/store/store.h"

/*
 * Adds one row of a `calls` frame, in place of any that says that the same call is still running.
 * `introduction` is the process's `process` frame.
 */
void entry_insert(struct store *store, const char *host, const struct buffer *introduction,
                  struct process *process, const struct frame *frame, size_t index);

/* A stored call, as its frames were when it was live. Zeroed, it is ready to be opened. */
struct entry {
    char *host;
    struct catalog catalog;
    struct frame_reader *reader;
    struct process *process;
    struct frame frame; /* The latest. The last is a `calls` frame of one row. */
};

/* Replaces `entry`. One whose call has been deleted has no frames. */
void entry_open(struct entry *entry, struct store *store, uint64_t id);
/* Takes in its next frame. Returns false after the last, and on an error. */
bool entry_next(struct entry *entry, struct store *store);
/* Opens it, and takes in all its frames. Returns entry_is_whole(). */
bool entry_load(struct entry *entry, struct store *store, uint64_t id);
void entry_release(struct entry *entry);

static inline bool entry_is_whole(const struct entry *entry)
{
    return entry->frame.type == FRAME_CALLS;
}
