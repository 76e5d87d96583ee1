/*
 * Linux keeps users, groups and capabilities for each thread, and libc does not know of the sender.
 * So the sender copies them from the program. Both arguments are a thread's /proc/PID/status.
 */
#pragma once

#include <stdbool.h>

/* Whether the thread has any privilege that it could give up. */
bool credentials_are_privileged(const char *status);

/* Whether the sender holds a user, group or capability that the program does not. */
bool credentials_exceed(const char *own, const char *program);

/* Gives the sender the program's, as far as it may. */
void credentials_copy(const char *own, const char *program);
