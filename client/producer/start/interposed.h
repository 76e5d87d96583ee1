/*
 * The library defines unshare, setns, prctl and syscall in front of the C library's, to hear of the
 * calls in sandboxes.h. That changes no code, and so works while nobody looks. A program's own
 * definitions win.
 */
#pragma once

#include "producer/sleds/imports.h"

/* An attached library comes too late for that. Between views it puts these in the program's GOT. */
extern const struct stand_in INTERPOSED_STAND_INS[STAND_INS];

/* Finds the definitions that these hide. Until then they call the kernel themselves. */
void interposed_find_next(void);
