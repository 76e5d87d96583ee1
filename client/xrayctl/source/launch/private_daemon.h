/* An xrayd of xrayctl's own, in a temporary directory. It ends when xrayctl does, however that is.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct private_daemon {
    pid_t pid;    /* 0 if there is none, or once it has been waited for. */
    int input_fd; /* Closing it ends the daemon. */
    char dir[96]; /* Empty if there is none. */
};

/* Returns once it listens, or false after saying why. */
bool private_daemon_start(struct private_daemon *daemon);
/* Waits for it to end, and removes the directory. Takes a zeroed struct too. */
void private_daemon_stop(struct private_daemon *daemon);

/* The absolute path of `name` in the directory of xrayctl's executable, if that can be read. */
bool path_beside_xrayctl(char path[PATH_MAX], const char *name);
