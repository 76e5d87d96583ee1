#include "daemon/ingest/objects.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/tasks.h"
#include "daemon/ingest/offers.h"
#include "daemon/symbols/descriptor.h"
#include "proto/base/utf8.h"

enum { DEBUG_ROOTS_MAX = 16, OBJECT_IDS_MAX = (1 << FDR_OBJECT_SHIFT) - 1 };

struct object_task {
    struct task task;
    struct list link;
    bool is_finished;
    struct symbols_cache *cache;
    uint32_t id_base;
    char file_name[128]; /* Or empty. */
    int fds[INGEST_DESCRIPTORS_MAX];
    size_t fd_count;
    struct buffer planned;
    size_t planned_bytes; /* What its user is charged for that. */
    struct user *user;    /* Pays for `passed_count` descriptors until the task is freed. */
    size_t passed_count;
    size_t memory_max_bytes;
    bool is_for_child;
    const struct symbols *symbols;
    char error[SYMBOLS_MESSAGE_BYTES];
    size_t debug_roots_bytes;
    char debug_roots[]; /* A copy, since the configuration may change meanwhile. */
};

/* A user pays once for a table, however many of their processes have it. */
struct table_charge {
    size_t references;
    size_t bytes;
    size_t descriptor_count;
};

static void table_charge(struct user *user, const struct symbols *symbols, size_t descriptor_count)
{
    struct table_charge *charge = id_map_get(&user->tables, (uintptr_t)symbols);
    if (!charge) {
        charge = quota_alloc(NULL, sizeof *charge);
        user->descriptor_count += charge->descriptor_count = descriptor_count;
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
    user->descriptor_count -= charge->descriptor_count;
    quota_set(&user->quota, &charge->bytes, 0);
    id_map_remove(&user->tables, (uintptr_t)symbols);
    free(charge);
}

static void file_name_find(struct object_task *task)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", task->fds[0]);
    if (readlink(link, path, sizeof path - 1) > 0)
        snprintf(task->file_name, sizeof task->file_name, "%.127s", basename(path));
}

static void load_run(struct job *job)
{
    struct object_task *task = CONTAINER_OF(job, struct object_task, task.job);
    const char *roots[DEBUG_ROOTS_MAX];
    struct symbols_request request = {
        task->fds,     task->fd_count,    roots, 0, task->memory_max_bytes,
        task->planned, task->is_for_child};
    for (size_t at = 0; at < task->debug_roots_bytes && request.debug_root_count < DEBUG_ROOTS_MAX;
         at += strlen(task->debug_roots + at) + 1)
        roots[request.debug_root_count++] = task->debug_roots + at;
    file_name_find(task);
    task->symbols = symbols_load(task->cache, &request, task->error);
    task->fd_count = 0;
}

/* A recording has a map in place of the library. */
static struct object object_of(const struct object_task *task, bool is_replay)
{
    struct object object = {.symbols = symbols_retain(task->symbols),
                            .id_base = task->id_base,
                            .needs_choice = task->planned.size > 0 && task->id_base != 0};
    if (is_replay || !task->file_name[0])
        snprintf(object.name, sizeof object.name, "library %u", task->id_base >> FDR_OBJECT_SHIFT);
    else
        utf8_copy(object.name, sizeof object.name, task->file_name, strlen(task->file_name));
    return object;
}

/* A view that wants one function of a planned library does not miss the other names. */
static bool names_are_missed(const struct choices *choices, const struct object *object)
{
    for (size_t at = 0; object->needs_choice && at < choices->count; at++) {
        const struct choice *choice = &choices->all[at];
        for (uint32_t i = 0; choice->id_base == object->id_base && i < object->symbols->count;
             i++) {
            const char *name = object->symbols->functions[i].name;
            if (choice_has(choice, i) && (!name || name[0] == '@'))
                return true;
        }
    }
    return !object->needs_choice;
}

static void loaded_adopt(struct objects *objects, struct object_task *task)
{
    struct process *process = objects->process;
    struct peer *peer = process->peer;
    const char *what = process->catalog.is_replay ? "the map"
                       : task->id_base == 0       ? "the executable"
                       : task->file_name[0]       ? task->file_name
                                                  : "a library";
    const char *excess = user_memory_excess(peer->user, 1);
    if (!task->symbols) {
        process_warn(process, "symbols", "no names from %s: %s", what, task->error);
    } else if (task->symbols->count > OBJECT_IDS_MAX - (task->id_base & OBJECT_IDS_MAX)) {
        process_warn(process, "symbols", "no names from %s: it has more functions than ids", what);
    } else if (excess && !id_map_get(&peer->user->tables, (uintptr_t)task->symbols)) {
        process_warn(process, "limit", "no names from %s: the daemon's %s is used up", what,
                     excess);
    } else {
        struct object object = object_of(task, process->catalog.is_replay);
        if (task->symbols->warning &&
            names_are_missed(&process->catalog.functions.choices, &object))
            process_warn(process, "symbols", "%s: %s", what, task->symbols->warning);
        table_charge(peer->user, task->symbols, task->passed_count);
        process_add_object(process, object);
    }
}

static void load_free(struct object_task *task)
{
    list_remove(&task->link);
    symbols_release(task->symbols);
    for (size_t i = 0; i < task->fd_count; i++)
        descriptor_discard(task->fds[i]);
    buffer_release(&task->planned);
    quota_set(&task->user->quota, &task->planned_bytes, 0);
    task->user->descriptor_count -= task->passed_count;
    user_release(task->user);
    free(task);
}

static void load_finish(struct task *finished)
{
    struct object_task *task = CONTAINER_OF(finished, struct object_task, task);
    struct objects *objects = finished->owner;
    if (!objects) {
        load_free(task);
        return;
    }
    task->is_finished = true;
    LIST_FOR_EACH (object_task, first, &objects->loading, link) {
        if (!first->is_finished)
            break;
        loaded_adopt(objects, first);
        load_free(first);
    }
    peer_mark_pending(objects->process->peer);
}

void objects_init(struct objects *objects, struct process *process)
{
    *objects = (struct objects){.process = process};
    list_init(&objects->loading);
}

static uint32_t id_base_of(const struct ingest_object *body)
{
    return body->object << FDR_OBJECT_SHIFT | body->skipped;
}

static const char *refusal_of(const struct objects *objects, const struct ingest_object *body)
{
    if (body->object >= FDR_OBJECTS_MAX)
        return "FDR has ids for the objects 0 to 15 only";
    if (body->skipped > 0 && body->object != FDR_OBJECTS_MAX - 1)
        return "only object 15 can be shared";
    if (body->skipped >= OBJECT_IDS_MAX)
        return "it skips all of its object's ids";
    if (id_map_get(&objects->seen, id_base_of(body)))
        return "that object has come before";
    return objects->seen.count < INGEST_OBJECTS_MAX ? NULL : "a process may have 4096 objects";
}

const char *objects_load(struct objects *objects, const struct ingest_object *body,
                         struct ingest_input planned, const int *fds, size_t fd_count)
{
    const char *refusal = fd_count == 0 ? "it has no descriptor" : refusal_of(objects, body);
    for (size_t i = 0; refusal && i < fd_count; i++)
        descriptor_discard(fds[i]);
    if (refusal)
        return refusal;

    struct peer *peer = objects->process->peer;
    const struct buffer *roots = &objects->process->registry->debug_roots;
    struct object_task *task = quota_alloc(NULL, sizeof *task + roots->size);
    task->task = (struct task){.job.run = load_run, .finish = load_finish, .owner = objects};
    task->cache = objects->process->registry->symbols_cache;
    task->id_base = id_base_of(body);
    memcpy(task->fds, fds, fd_count * sizeof *fds);
    offers_apply(objects->process, task->fds, &fd_count);
    task->fd_count = task->passed_count = fd_count;
    task->user = user_retain(peer->daemon, peer->user->uid);
    task->user->descriptor_count += fd_count;
    buffer_append(&task->planned, planned.bytes, planned.size);
    memory_require(!task->planned.failed);
    quota_set(&task->user->quota, &task->planned_bytes, planned.size);
    task->memory_max_bytes = peer->daemon->limits.peer_memory_bytes;
    task->is_for_child = !objects->process->announced && process_parent(objects->process);
    task->debug_roots_bytes = roots->size;
    if (roots->size > 0)
        memcpy(task->debug_roots, roots->data, roots->size);

    quota_map_put(&objects->process->quota, &objects->seen, task->id_base, objects);
    list_init(&task->link);
    list_append(&objects->loading, &task->link);
    task_start(&task->task, peer->user);
    return NULL;
}

void objects_take_choice(struct objects *objects, const struct ingest_choice *body,
                         struct ingest_input bits)
{
    struct functions *functions = &objects->process->catalog.functions;
    choices_put(
        &functions->choices, functions->quota,
        (struct choice){body->token, id_base_of(&body->object), bits.size, (uint8_t *)bits.bytes});
}

void objects_abandon(struct objects *objects)
{
    LIST_FOR_EACH (object_task, task, &objects->loading, link) {
        list_remove(&task->link);
        if (task->is_finished)
            load_free(task);
        else
            task_abandon(&task->task);
    }
}

void objects_release(struct objects *objects)
{
    struct process *process = objects->process;
    for (unsigned i = 0; i < process->catalog.functions.object_count; i++)
        table_refund(process->peer->user, process->catalog.functions.objects[i].symbols);
    quota_map_forget(&process->quota, &objects->seen);
}
