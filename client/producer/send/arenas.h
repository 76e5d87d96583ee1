/*
 * Maps an arena within the process's cap, and unmaps it once nobody looks.
 *
 * The rings lie in a sealed memfd, the ring file, from which the daemon reads unsent records after
 * the process has ended. Each arena has a new one. Between arenas, its first page alone is
 * kept, to mark an orderly exit.
 */
#pragma once

#include "producer/record/arena.h"
#include "producer/send/link.h"

/* All zeroes is a valid start. */
struct arenas {
    struct arena *current;
    struct arena *ended; /* Those that a thread was still inside. */
    uint64_t serial;
    uint64_t next_position;
    int unsent_fd;
    bool has_file; /* Without one, a crash loses records, and an exit needs a GOODBYE. */
};

/* For a new connection: sends a ring file with no rings. */
void arenas_greet(struct arenas *arenas, struct link *link);

/* Maps `current`, but does not yet show it to the threads. If that works, send its ring file. */
bool arenas_create(struct arenas *arenas, size_t cap_bytes, bool may_lock_memory);
void arenas_send(struct arenas *arenas, struct link *link);

/* After the threads' last records have been sent, up to `end_position` in any ring. */
void arenas_end(struct arenas *arenas, uint64_t end_position);

/* Gives back what memory it can. */
void arenas_tidy(struct arenas *arenas);

/* Tells the daemon that the end of the connection will be an orderly exit. For any thread. */
void arenas_mark_exited(void);

/* In a child process. */
void arenas_forget(struct arenas *arenas);
