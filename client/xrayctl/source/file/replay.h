/* Plays the part of a producer for a trace in a file or a pipe. */
#pragma once

#include "xrayctl/base/options.h"

#include "xrayctl/base/progress.h"

struct replay {
    const char *dir;       /* Of the daemon's sockets, or NULL for the default. */
    const char *path;      /* "-" is standard input. With NULL only the map is sent. */
    const char *instr_map; /* Or NULL. */
    bool show_progress;
    struct progress_board *progress_board; /* Or NULL. */
    bool report_damage; /* No view of ours will, so report it, and return STATUS_DAMAGED. */
};

/* Returns once the daemon has taken it all, with an exit status. Says what went wrong. */
int replay_run(const struct replay *replay);

/* Sends the trace of --file and its maps to the daemon in `dir`; without --file, only the map of
 * --instr-map. It blocks. Returns the exit status, after saying what went wrong. */
int replay_options(const struct options *options, const char *dir);
