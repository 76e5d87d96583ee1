/*
 * How far the daemon knows what a live process has done.
 *
 * A call with no exit need not be running: the exit may still lie in the thread's ring, or in the
 * socket, as after the daemon was held up. So an open call is as old as the process's *last word*:
 * the time up to which all its records have arrived. The ring file tells that, even if the process
 * is stopped. A process that has none is asked with a PATCH, which it answers after its records.
 */
#pragma once

#include "daemon/ingest/process.h"

/* The time of the process's last word. It never steps back. */
uint64_t last_word_tsc(struct process *process);

/* The latest time at which it is known to have been alive. Ask when its connection ends. */
uint64_t last_word_alive_tsc(const struct process *process);
