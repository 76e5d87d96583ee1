/*
 * A private daemon and the child process that feeds it: the command of `-- CMD`, or the sender of
 * a file. A zeroed struct may be closed.
 */
#pragma once

#include "xrayctl/source/common/driver.h"
#include "xrayctl/source/launch/launch.h"
#include "xrayctl/source/launch/private_daemon.h"
#include "xrayctl/source/plans/desk.h"

struct feeder {
    struct source *source;
    const struct options *options;
    struct private_daemon daemon;
    struct desk desk; /* For a command. */
    pid_t pid;        /* 0 unless it is running. */
    int status;
    uint64_t files_stamp; /* Of the trace and its map, when the sender started. */
    uint64_t started_ms;  /* 0 until then. */
    uint64_t ended_ms;
    uint64_t quiet_since_ms; /* When the command or a traced process was last seen running. */
    struct launch_advice advice;
    bool advised; /* Or there is no need. */
    bool was_connected;
    bool said_waiting;
    bool done;
};

/* Starts the daemon. Returns false after saying why. */
bool feeder_open(struct feeder *feeder, struct source *source, const struct options *options);
/* Ends what still runs. Returns the status of a child that ended by itself, or else STATUS_OK. */
int feeder_close(struct feeder *feeder);

/* NULL, or why there can be no further subscription. */
const char *feeder_obstacle(const struct feeder *feeder);
/* For after `subscribed`. Does nothing the second time. */
void feeder_start(struct feeder *feeder);

/* Whether all has been fed. `connected` is how many traced processes there are now. */
bool feeder_is_done(struct feeder *feeder, size_t connected);
/* Stops sending a file, whose end the daemon would otherwise wait for, or making plans. */
void feeder_cut_short(struct feeder *feeder);
/* For after the last frame: says why nothing was traced, unless `advised`. */
void feeder_advise(struct feeder *feeder);
