#include "engine/tasks.h"

enum { USER_JOBS_MAX = 2 };

static void start_waiting(struct engine *engine, struct user *user)
{
    while (user->running_jobs < USER_JOBS_MAX && !list_is_empty(&user->waiting_jobs)) {
        struct task *task = CONTAINER_OF(list_pop(&user->waiting_jobs), struct task, link);
        user->running_jobs++;
        engine->host.start_job(engine->host.context, &task->job);
    }
}

void task_start(struct engine *engine, struct user *user, struct task *task)
{
    task->user = user_retain(engine, user->uid);
    list_init(&task->link);
    list_append(&user->waiting_jobs, &task->link);
    start_waiting(engine, user);
}

static void task_end(struct engine *engine, struct task *task)
{
    struct user *user = task->user;
    task->finish(task);
    start_waiting(engine, user);
    user_release(engine, user);
}

void task_abandon(struct engine *engine, struct task *task)
{
    task->owner = NULL;
    if (!list_is_empty(&task->link)) {
        list_remove(&task->link);
        task_end(engine, task);
    }
}

void engine_finish_job(struct engine *engine, struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->user->running_jobs--;
    task_end(engine, task);
}
