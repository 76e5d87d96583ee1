/* Plays the part of a producer for a trace in a file or a pipe. */
#pragma once

#include "xrayctl/base/options.h"

#include "xrayctl/base/progress.h"

struct replay {
    const char *dir;              /* Of the daemon's sockets, or NULL for the default. */
    const char *path;             /* "-" is standard input. With NULL only the map is sent. */
    const char *instr_map;        /* Or NULL. */
    const struct progress *whole; /* Set by replay_run_all(). */
    struct progress_board *progress_board; /* Or NULL. */
    bool report_damage; /* No view of ours will, so report it, and return STATUS_DAMAGED. */
};

/* Returns once the daemon has taken it all, with an exit status. Says what went wrong. */
int replay_run(const struct replay *replay);

/* The same for each trace that `given` stands for, in place of `path`. */
int replay_run_all(struct replay replay, struct string_list given);

/* Sends the traces of --file to the daemon in `dir`; without --file, only the map of --instr-map.
 */
int replay_options(const struct options *options, const char *dir);
