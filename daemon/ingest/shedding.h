/*
 * When a process's buffer overflows, all who watch it lose records. So when the daemon falls behind
 * a process, it *sheds* the costliest observers: they miss rows, and the cheap ones miss none.
 *
 * Cost is counted in rows worked on for each record of the process, so it is the same on any CPU.
 * The fuller the buffer, the more observers are shed. Those that cost about as little as the
 * cheapest never are.
 */
#pragma once

#include "daemon/ingest/process.h"

/* Sets each observer's `is_shed` for a batch of that many records. */
void shedding_choose(struct process *process, size_t record_count);
