/* Loads the names of a process's executable and libraries, off the event loop. */
#pragma once

#include "daemon/ingest/process.h"

/* Zero it, and set `process`. */
struct objects {
    struct process *process;
    unsigned seen; /* A bit for each object. */
    unsigned loading_count;
    struct object_task *loading[FDR_OBJECTS_MAX];
};

/* Takes the descriptors over. Returns NULL, or why it refuses. */
const char *objects_load(struct objects *objects, uint32_t object, const int *fds, size_t fd_count);
void objects_abandon(struct objects *objects);
void objects_release(struct objects *objects);

static inline bool objects_are_loading(const struct objects *objects)
{
    return objects->loading_count > 0;
}
