/* Loads the names of a process's executable and libraries, off the event loop. */
#pragma once

#include "daemon/ingest/process.h"
#include "proto/ingest/ingest_parser.h"

struct objects {
    struct process *process;
    struct id_map seen;  /* By the id that their functions count from. */
    struct list loading; /* They join the process in the order in which they came. */
};

void objects_init(struct objects *objects, struct process *process);
/* Takes the descriptors over. `planned` is empty if it has sleds. Returns NULL, or why it refuses.
 */
const char *objects_load(struct objects *objects, const struct ingest_object *body,
                         struct ingest_input planned, const int *fds, size_t fd_count);
void objects_take_choice(struct objects *objects, const struct ingest_choice *body,
                         struct ingest_input bits);
void objects_abandon(struct objects *objects);
void objects_release(struct objects *objects);

static inline bool objects_are_loading(const struct objects *objects)
{
    return !list_is_empty(&objects->loading);
}
