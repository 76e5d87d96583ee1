/*
 * Blocking work on behalf of a user. Each user has only a few tasks under way, so that files
 * which are slow to read cannot take all the worker threads.
 */
#pragma once

#include "daemon/base/user.h"

/* Embed it, and set `job.run` and `finish`. */
struct task {
    struct job job;
    /* On the engine's thread. Frees the task. `owner` is NULL if it has lost interest. */
    void (*finish)(struct task *task);
    void *owner;
    struct user *user;
    struct list link;
};

void task_start(struct task *task, struct user *user);
/* Calls `finish` with no owner: at once if the task has not run yet, or else when it has. */
void task_abandon(struct task *task);
/* The host has run the job of a task. */
void task_finish_job(struct job *job);
