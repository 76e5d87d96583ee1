/*
 * Blocking work on behalf of a user. Each user has only a few tasks under way, so that files
 * which are slow to read cannot take all the worker threads.
 */
#pragma once

#include "engine/state.h"

/* Embed it, and set `job.run` and `finish`. */
struct task {
    struct job job;
    /* On the engine's thread. Frees the task. `owner` is NULL if it has lost interest. */
    void (*finish)(struct task *task);
    void *owner;
    struct user *user;
    struct list link;
};

void task_start(struct engine *engine, struct user *user, struct task *task);
/* Calls `finish` with no owner: at once if the task has not run yet, or else when it has. */
void task_abandon(struct engine *engine, struct task *task);
