/* What feeds a private daemon: a launched command, or a trace that is replayed. */
#pragma once

#include "xrayctl/core/options.h"

/*
 * Runs in a child process of its own, after `subscribed`, with the daemon's sockets in `dir`.
 * It may block. Returns the exit status after saying what went wrong; the daemon reports damage.
 */
typedef int feed_function(const struct options *options, const char *dir);

/* Becomes the command of `-- CMD`. */
feed_function launch_feed;
/* Sends the trace of --file and its maps; without --file, only the map of --instr-map. */
feed_function replay_feed;
