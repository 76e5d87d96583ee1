/* The command of `-- CMD`: finding it, and telling why it cannot be traced. */
#pragma once

#include "xrayctl/base/files.h"
#include "xrayctl/base/options.h"

#include <limits.h>

/* In the private daemon's directory: where the command's programs ask xrayctl for plans. */
#define LAUNCH_PLANS_SOCKET "plans.sock"

bool launch_find_preload(char path[PATH_MAX]);

/* Whether execvp() would find a file to run. */
bool launch_is_command(const char *command);

/* As a shell has them. */
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNALLED = 128 };

struct launch_advice {
    char path[PATH_MAX]; /* Of the command. */
    char text[1024];     /* What to say if nothing gets traced. */
    bool certain;        /* The program itself is instrumented, and out of reach. */
};

/* Returns 0, or an exit status after saying why the command cannot be run. */
int launch_inspect(const char *command, struct launch_advice *advice);

/* Becomes the command of `-- CMD`, traced by the daemon in `dir`. If that fails, says why and
 * returns the exit status. */
int launch_become_command(const struct options *options, const char *dir);
