/*
 * Linux lets only a process with one thread enter a user or mount namespace. So the library defines
 * unshare, setns and syscall in front of the C library's, and the sender steps aside for them. That
 * changes no code, and so works while nobody looks. A program's own definitions win.
 */
#pragma once

/* Finds the definitions that these hide. Until then they call the kernel themselves. */
void namespaces_find_next(void);
