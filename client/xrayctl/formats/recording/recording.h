/*
 * Saves the frames of the `records` view as NAME.xray and NAME.map.yaml for each process.
 * Both `record` and `snapshot` end in this.
 */
#pragma once

#include "xrayctl/source/open/open.h"

/* `-o DIR`, which recording_run() insists on. */
struct option_spec recording_dir_option(const char **dir);

/*
 * Subscribes with `request`, and writes into `dir`, which it creates, until the source ends.
 * Lists the traces on standard output, or says `if_empty`. Returns the exit status.
 */
int recording_run(const struct options *options, const struct request *request, const char *dir,
                  const char *if_empty);
