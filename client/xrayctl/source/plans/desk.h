/*
 * Answers the programs of `-- CMD` as they start, or load a library, with the plans for them. The
 * command may be a script or a wrapper, so nothing can be planned before it runs.
 *
 * Only the command's own process is traced as a whole, unless it is a shell or a launcher such as
 * env. Other programs are traced if they have a function that the view names.
 */
#pragma once

#include "xrayctl/source/plans/plans.h"

struct desk {
    struct source *source; /* NULL while it is closed. */
    struct wishes wishes;
    int fd;
    char path[108];
    struct buffer said;
    bool has_refused; /* It has said why the command cannot be traced. */
};

/* Listens in `dir`. Returns false after saying why. */
bool desk_open(struct desk *desk, struct source *source, const struct options *options,
               const char *dir);
/* Takes a zeroed struct too. */
void desk_close(struct desk *desk);

/* Answers those that wait. With `takes_all`, each program is traced as the command's is. */
void desk_serve(struct desk *desk, pid_t command, bool takes_all);
