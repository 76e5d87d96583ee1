/* Subscribers that watch one traced process to its end. */
#pragma once

#include "peer.h"
#include "process.h"

/* With this a program waits to be patched, however loaded the machine is. */
#define WATCH_WAIT "XRAYD_WAIT=1"
#define watch_spawn(...)                                                                           \
    process_start((struct process_options){.argv = ARGS(__VA_ARGS__), .env = ARGS(WATCH_WAIT)})

/* Starts `xrayctl subscribe --format json` with further options or NULL, and waits until it is. */
struct process *watch_start(const char *const *options);

/* The viewer's rows about the process, from here up to its `exited` or `died`. */
json_t *watch_to_end(struct process *viewer, pid_t pid);

/* The rows of `xrayctl subscribe --format json OPTIONS -- COMMAND`, which must succeed. */
json_t *watch_command(const char *const *options, const char *const *command);

/* The values of `key` in the rows that match, with a space between them. */
const char *rows_column(const json_t *rows, const char *pattern, const char *key);

struct tally {
    uint64_t delivered;
    uint64_t lost;
    bool died;
};

/* Counts what a plain subscriber of the records view gets, up to the end of the first process. */
struct tally watch_tally(struct peer *peer);
