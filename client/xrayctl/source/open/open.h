/* Opens the source that the command line names. Most views need only source_run(). */
#pragma once

#include "xrayctl/source/common/source.h"

/* Opens, steps to the end, and closes. Returns the exit status. It also asks, as with `ps`. */
int source_run(const struct options *options, const struct request *request,
               const struct handlers *handlers);

/*
 * Subscribes. Copies `request`, though not its strings, and borrows the rest. Only source_step()
 * calls handlers. Returns NULL after saying why, and then sets `status`.
 */
struct source *source_open(const struct options *options, const struct request *request,
                           const struct handlers *handlers, int *status);
