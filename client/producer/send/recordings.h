/*
 * Maps the memory of a recording within the process's cap, and unmaps it once nobody looks.
 *
 * The rings lie in a sealed memfd, the ring file, from which the daemon reads unsent records after
 * the process has ended. Each recording has a new one. Between recordings, its first page alone is
 * kept, to mark an orderly exit.
 */
#pragma once

#include "producer/record/recording.h"
#include "producer/send/link.h"

/* All zeroes is a valid start. */
struct recordings {
    struct recording *current;
    struct recording *ended; /* Those that a thread was still inside. */
    uint64_t serial;
    uint64_t next_position;
    int unsent_fd;
    bool has_file; /* Without one, a crash loses records, and an exit needs a GOODBYE. */
};

/* For a new connection: sends a ring file with no rings. */
void recordings_greet(struct recordings *recordings, struct link *link);

/* Maps `current`, but does not yet show it to the threads. If that works, send its ring file. */
bool recordings_create(struct recordings *recordings, size_t cap_bytes, bool may_lock_memory);
void recordings_send(struct recordings *recordings, struct link *link);

/* After the threads' last records have been sent, up to `end_position` in any ring. */
void recordings_end(struct recordings *recordings, uint64_t end_position);

/* Gives back what memory it can. */
void recordings_tidy(struct recordings *recordings);

/* Tells the daemon that the end of the connection will be an orderly exit. For any thread. */
void recordings_mark_exited(void);

/* In a child process. */
void recordings_forget(struct recordings *recordings);
