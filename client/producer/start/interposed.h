/*
 * The library defines unshare, setns, prctl and syscall in front of the C library's, to hear of the
 * calls in sandboxes.h. That changes no code, and so works while nobody looks. A program's own
 * definitions win.
 */
#pragma once

/* Finds the definitions that these hide. Until then they call the kernel themselves. */
void interposed_find_next(void);
