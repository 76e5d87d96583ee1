/*
 * The process of --pid, and a daemon that it is connected to: the running one, one that another
 * xrayctl of this user has started for it, or else a private one. For a whole service it is only
 * the daemon, and following.h brings the processes.
 */
#pragma once

#include "xrayctl/source/attach/debug_offer.h"
#include "xrayctl/source/attach/invite.h"
#include "xrayctl/source/common/driver.h"
#include "xrayctl/source/launch/private_daemon.h"
#include "xrayctl/source/plans/keeper.h"

struct attachment {
    struct source *source;
    pid_t pid;  /* 0 for a service. */
    int pid_fd; /* Readable once the process has ended. */
    struct private_daemon daemon;
    struct debug_offer offer;
    char dir[sizeof(struct invite_result){0}.other_dir];
    struct plan_keeper keeper;
    struct id_map unwanted; /* By inode: libraries that have come, and have nothing for the view. */
    bool is_running_daemon; /* It can be expected back if it goes. */
    bool has_member;        /* Of the service, so that it is too late to change daemons. */
};

/* Attaches to the process unless it is connected. Returns false after saying why. */
bool attachment_open(struct attachment *attachment, struct source *source,
                     const struct options *options);
/* The same again, for after the process has lost its daemon or called exec. `dir` may change. */
bool attachment_renew(struct attachment *attachment);

enum attach_outcome { ATTACH_DONE, ATTACH_NOT_NOW, ATTACH_FAILED, ATTACH_FORBIDDEN };

/* One attempt to connect a member of the service. Says nothing: `target` has a failure's cause. */
enum attach_outcome attachment_try(struct attachment *attachment, pid_t pid, struct target *target);

/*
 * For a process that is connected already: gives it the plans that the view needs, where the user's
 * rights allow. Returns false, after saying why, if the view could show nothing of it.
 */
bool attachment_add_plans(struct attachment *attachment, pid_t pid);

/* The same for one library, which it has just loaded with that bias. */
void attachment_add_library(struct attachment *attachment, pid_t pid, uint64_t bias);
/* Takes a zeroed struct too. */
void attachment_close(struct attachment *attachment);

bool attachment_has_ended(const struct attachment *attachment);
