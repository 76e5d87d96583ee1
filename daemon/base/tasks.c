#include "daemon/base/tasks.h"

enum { USER_TASKS_MAX = 2 };

static void start_waiting(struct user *user)
{
    const struct engine_host *host = &user->daemon->host;
    while (user->running_tasks < USER_TASKS_MAX && !list_is_empty(&user->waiting_tasks)) {
        struct task *task = CONTAINER_OF(list_pop(&user->waiting_tasks), struct task, link);
        user->running_tasks++;
        host->start_job(host->context, &task->job);
    }
}

void task_start(struct task *task, struct user *user)
{
    task->user = user_retain(user->daemon, user->uid);
    list_init(&task->link);
    list_append(&user->waiting_tasks, &task->link);
    start_waiting(user);
}

static void task_end(struct task *task)
{
    struct user *user = task->user;
    task->finish(task);
    start_waiting(user);
    user_release(user);
}

void task_abandon(struct task *task)
{
    task->owner = NULL;
    if (!list_is_empty(&task->link)) {
        list_remove(&task->link);
        task_end(task);
    }
}

void task_finish_job(struct job *job)
{
    struct task *task = CONTAINER_OF(job, struct task, job);
    task->user->running_tasks--;
    task_end(task);
}
