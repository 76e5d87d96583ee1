/* Asks a process to connect to a daemon, and loads the producer library into it if need be. */
#pragma once

#include "proto/ingest/invitation.h"
#include "xrayctl/source/process/target.h"

struct invite_result {
    bool is_passing; /* After a failure: what stood in the way may soon be gone. */
    bool has_loaded; /* The library was not there before. */
    char
        other_dir[sizeof((struct invitation){0}).dir]; /* Of a daemon that it has already, or "". */
};

/*
 * One attempt. `plans_fd` goes along unless it is -1, and is taken even by a process that has a
 * daemon. True if the process has connected to the daemon in `dir`, else see target->error.
 */
bool invite(struct target *target, const char *dir, int plans_fd, struct invite_result *result);
