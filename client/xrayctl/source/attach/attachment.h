/*
 * The process of --pid, and a daemon that it is connected to: the running one, one that another
 * xrayctl of this user has started for it, or else a private one.
 */
#pragma once

#include "xrayctl/source/attach/invite.h"
#include "xrayctl/source/common/driver.h"
#include "xrayctl/source/launch/private_daemon.h"

struct attachment {
    struct source *source;
    pid_t pid;
    int pid_fd; /* Readable once the process has ended. */
    struct private_daemon daemon;
    char dir[sizeof(struct invite_result){0}.other_dir];
    bool is_running_daemon; /* It can be expected back if it goes. */
};

/* Attaches to the process unless it is connected. Returns false after saying why. */
bool attachment_open(struct attachment *attachment, struct source *source,
                     const struct options *options);
/* The same again, for after the process has lost its daemon or called exec. `dir` may change. */
bool attachment_renew(struct attachment *attachment);
/* Takes a zeroed struct too. */
void attachment_close(struct attachment *attachment);

bool attachment_has_ended(const struct attachment *attachment);
