#include "daemon/ingest/objects.h"

#include <stdlib.h>

#include "daemon/base/tasks.h"
#include "daemon/symbols/descriptor.h"

enum { DEBUG_ROOTS_MAX = 16 };

struct object_task {
    struct task task;
    struct symbols_cache *cache;
    unsigned object;
    int fds[INGEST_DESCRIPTORS_MAX];
    size_t fd_count;
    size_t memory_max_bytes;
    const struct symbols *symbols;
    char error[SYMBOLS_MESSAGE_BYTES];
    size_t debug_roots_bytes;
    char debug_roots[]; /* A copy, since the configuration may change meanwhile. */
};

/* A user pays once for a table, however many of their processes have it. */
struct table_charge {
    size_t references;
    size_t bytes;
};

static void table_charge(struct user *user, const struct symbols *symbols)
{
    struct table_charge *charge = id_map_get(&user->tables, (uintptr_t)symbols);
    if (!charge) {
        charge = quota_alloc(NULL, sizeof *charge);
        quota_set(&user->quota, &charge->bytes, symbols->memory_bytes);
        quota_map_put(NULL, &user->tables, (uintptr_t)symbols, charge);
    }
    charge->references++;
}

static void table_refund(struct user *user, const struct symbols *symbols)
{
    struct table_charge *charge = id_map_get(&user->tables, (uintptr_t)symbols);
    if (--charge->references > 0)
        return;
    quota_set(&user->quota, &charge->bytes, 0);
    id_map_remove(&user->tables, (uintptr_t)symbols);
    free(charge);
}

static void load_run(struct job *job)
{
    struct object_task *task = CONTAINER_OF(job, struct object_task, task.job);
    const char *roots[DEBUG_ROOTS_MAX];
    struct symbols_request request = {task->fds, task->fd_count, roots, 0, task->memory_max_bytes};
    for (size_t at = 0; at < task->debug_roots_bytes && request.debug_root_count < DEBUG_ROOTS_MAX;
         at += strlen(task->debug_roots + at) + 1)
        roots[request.debug_root_count++] = task->debug_roots + at;
    task->symbols = symbols_load(task->cache, &request, task->error);
    task->fd_count = 0;
}

static void loaded_adopt(struct objects *objects, struct object_task *task)
{
    struct process *process = objects->process;
    struct peer *peer = process->peer;
    const char *what = process->catalog.is_replay ? "the map"
                       : task->object > 0         ? "a library"
                                                  : "the executable";
    const char *excess = user_memory_excess(peer->user, 1);
    if (!task->symbols) {
        process_warn(process, "symbols", "no names from %s: %s", what, task->error);
    } else if (excess && !id_map_get(&peer->user->tables, (uintptr_t)task->symbols)) {
        process_warn(process, "limit", "no names from %s: the daemon's %s is used up", what,
                     excess);
    } else {
        if (task->symbols->warning)
            process_warn(process, "symbols", "%s: %s", what, task->symbols->warning);
        table_charge(peer->user, task->symbols);
        process_add_object(process, task->object, symbols_retain(task->symbols));
    }
}

static void load_finish(struct task *finished)
{
    struct object_task *task = CONTAINER_OF(finished, struct object_task, task);
    struct objects *objects = finished->owner;
    if (objects) {
        objects->loading[task->object] = NULL;
        objects->loading_count--;
        loaded_adopt(objects, task);
        peer_mark_pending(objects->process->peer);
    }
    symbols_release(task->symbols);
    for (size_t i = 0; i < task->fd_count; i++)
        descriptor_discard(task->fds[i]);
    free(task);
}

const char *objects_load(struct objects *objects, uint32_t object, const int *fds, size_t fd_count)
{
    const char *refusal = NULL;
    if (fd_count == 0)
        refusal = "it has no descriptor";
    else if (object >= FDR_OBJECTS_MAX)
        refusal = "FDR has ids for the objects 0 to 15 only";
    else if (objects->seen & 1U << object)
        refusal = "that object has come before";
    for (size_t i = 0; refusal && i < fd_count; i++)
        descriptor_discard(fds[i]);
    if (refusal)
        return refusal;

    struct peer *peer = objects->process->peer;
    const struct buffer *roots = &objects->process->registry->debug_roots;
    struct object_task *task = quota_alloc(NULL, sizeof *task + roots->size);
    task->task = (struct task){.job.run = load_run, .finish = load_finish, .owner = objects};
    task->cache = objects->process->registry->symbols_cache;
    task->object = object;
    memcpy(task->fds, fds, fd_count * sizeof *fds);
    task->fd_count = fd_count;
    task->memory_max_bytes = peer->daemon->limits.peer_memory_bytes;
    task->debug_roots_bytes = roots->size;
    if (roots->size > 0)
        memcpy(task->debug_roots, roots->data, roots->size);

    objects->seen |= 1U << object;
    objects->loading[object] = task;
    objects->loading_count++;
    task_start(&task->task, peer->user);
    return NULL;
}

void objects_abandon(struct objects *objects)
{
    for (unsigned object = 0; object < FDR_OBJECTS_MAX; object++) {
        if (objects->loading[object])
            task_abandon(&objects->loading[object]->task);
        objects->loading[object] = NULL;
    }
    objects->loading_count = 0;
}

void objects_release(struct objects *objects)
{
    for (unsigned object = 0; object < FDR_OBJECTS_MAX; object++)
        if (objects->process->catalog.functions.objects[object])
            table_refund(objects->process->peer->user,
                         objects->process->catalog.functions.objects[object]);
}
