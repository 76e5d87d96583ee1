/* Gives a forked child a sender of its own. */
#pragma once

#include <stdbool.h>

/* Installs fork handlers. This takes a lock of libc's, so an attached library goes without. */
void forks_follow(void);

/* Whether the calling thread is between the fork handlers. */
bool forks_is_forking(void);

/* Whether a call of clone is the C library's fork, and there are no handlers to see it. */
bool forks_is_unfollowed(const long arguments[6]);

/* Makes that call, and does what the handlers would. Returns what the kernel does. */
long forks_make(const long arguments[6]);
