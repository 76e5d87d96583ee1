/*
 * A program can put a seccomp filter on all of its threads at once, the sender included, and the
 * filter may kill the process for a call that it does not list. So the sender looks for a new
 * filter each time that it has woken, before it makes any but its everyday calls. Only the sender
 * uses this.
 */
#pragma once

#include "producer/base/memory.h"

/* Notes the filters that the sender was born with, which have let it come this far. */
void confinement_open(void);

/* The next question is put to the kernel again. */
void confinement_doubt(void);

/* False for good, once a filter has been added. */
bool confinement_is_unchanged(void);

/* The sender's /proc/thread-self/status when it last looked. "" without /proc. */
const char *confinement_status(void);

/* Whether a thread with that status has a filter that the sender was not born with. */
bool confinement_is_tighter(const char *status);

bool confinement_began_filtered(void);
/* How many more filters such a thread has. UINT64_MAX if the kernel does not say, as before 5.9. */
uint64_t confinement_added_filters(const char *status);

/* Opens a file for reading. Negative if that fails, or if a filter has been added. */
int confinement_open_file(const char *path);

/* All of a file, or NULL. */
const char *confinement_read_file(struct region *region, const char *path);
/* The same for /proc/self/task/TID/NAME. */
const char *confinement_read_thread_file(struct region *region, int tid, const char *name);

/* Calls `visit` for each of the program's threads until it gives false. False without /proc. */
bool confinement_visit_threads(bool (*visit)(int tid, void *context), void *context);
