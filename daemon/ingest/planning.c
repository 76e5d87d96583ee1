#include "daemon/ingest/planning.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/base/tasks.h"
#include "daemon/ingest/patching.h"
#include "daemon/symbols/wishes.h"
#include "proto/filter/source_name.h"

#define NO_SERIAL UINT64_MAX

struct object_plans {
    unsigned place; /* Among the process's objects. */
    struct object object;
    struct wishes wishes;
    struct planned_value *values; /* NULL if they were not wanted, or could not be made. */
    char message[SYMBOLS_MESSAGE_BYTES];
};

struct planning_task {
    struct task task;
    struct buffer specs;
    bool wants_plans;
    size_t count;
    struct object_plans objects[];
};

static void task_run(struct job *job)
{
    struct planning_task *task = CONTAINER_OF(job, struct planning_task, task.job);
    for (struct object_plans *at = task->objects; at < task->objects + task->count; at++) {
        wishes_list(&at->wishes, &task->specs, at->object.symbols);
        if (task->wants_plans && at->wishes.count > 0)
            at->values =
                symbols_plan(at->object.symbols, at->wishes.items, at->wishes.count, at->message);
    }
}

/* NULL if the process will give values. */
static const char *refusal_of(const struct process *process)
{
    if (process->hello_flags & INGEST_HELLO_ALLOWS_CAPTURE)
        return NULL;
    return "it does not allow its memory to be read. Start it with XRAYD_CAPTURE=1 in its "
           "environment, or under `xrayctl ... -- CMD`";
}

static void key_add(struct planning *planning, uint32_t id, struct text key)
{
    struct capture_expression parsed;
    captures_add(&planning->captures, id, key,
                 key.size > 0 && !capture_expression_parse(key, &parsed) && parsed.is_result);
}

static void wishes_adopt(struct selection *selection, const struct object_plans *made)
{
    for (size_t i = 0; i < made->wishes.count; i++) {
        const struct capture_wish *wish = &made->wishes.items[i];
        if (wish->expression[0])
            key_add(&selection->planning, function_id(&made->object, wish->function - 1),
                    (struct text){wish->expression, strlen(wish->expression)});
    }
}

static void value_adopt(struct selection *selection, const struct object_plans *made,
                        const struct planned_value *value)
{
    struct planning *planning = &selection->planning;
    const struct capture_plan *plan = value->plan;
    struct text key = {capture_plan_key(plan), plan->key_bytes};
    uint32_t id = function_id(&made->object, plan->function - 1);
    const char *name = made->object.symbols->functions[plan->function - 1].name;
    struct name_parts parts = name_split((struct text){name, strlen(name)});
    int name_bytes =
        (int)(parts.parameters - parts.path < NAME_BYTES ? parts.parameters - parts.path
                                                         : NAME_BYTES);
    if (!captures_add(&planning->captures, id, key, plan->at_exit))
        return;
    if (value->is_untyped)
        selection_warn(
            selection, "capture",
            "%.*s has no debug information, so arg0 to arg5 and return stand for its integer "
            "registers; %s",
            name_bytes, name + parts.path,
            made->message[0] ? made->message : "for names and types, build with -g");
    if (value->problem) {
        selection_warn(selection, "capture", "cannot capture %.*s(%.*s): %s", name_bytes,
                       name + parts.path, (int)key.size, key.data, value->problem);
        return;
    }
    size_t start = planning->plans.size;
    buffer_append(&planning->plans, plan, plan->size_bytes);
    memory_require(!planning->plans.failed);
    ((struct capture_plan *)(planning->plans.data + start))->function = id;
}

static bool traces_any(const struct selection *selection, const struct object_plans *made)
{
    for (size_t i = 0; i < made->wishes.count; i++)
        if (function_set_patches(&selection->set, made->place, made->wishes.items[i].function - 1))
            return true;
    return false;
}

static void object_adopt(struct selection *selection, const struct object_plans *made)
{
    struct planning *planning = &selection->planning;
    const char *refusal = refusal_of(planning->process);
    if (made->wishes.count == 0 && !made->wishes.is_cut)
        return;
    if (made->wishes.is_cut)
        selection_warn(
            selection, "limit",
            "--capture matches too many functions, or takes too long to match: only the first %d "
            "in each file are captured",
            WISHES_FUNCTIONS_MAX);
    if (!traces_any(selection, made))
        selection_warn(
            selection, "capture",
            "a function to capture is not traced: let --functions and --skip include it");
    if (refusal || (!made->values && made->message[0]))
        selection_warn(selection, "capture", "nothing is captured: %s",
                       refusal ? refusal : made->message);
    if (!made->values)
        wishes_adopt(selection, made);
    for (const struct planned_value *value = made->values; value && value->plan; value++)
        value_adopt(selection, made, value);
}

static void task_adopt(struct selection *selection, const struct planning_task *task)
{
    struct planning *planning = &selection->planning;
    struct process *process = planning->process;
    planning->task = NULL;
    for (size_t i = 0; i < task->count; i++)
        object_adopt(selection, &task->objects[i]);
    quota_set(&process->quota, &planning->charged_bytes,
              planning->specs.capacity + planning->plans.capacity);
    planning_advance(selection);
    patching_request(process, false);
    peer_mark_pending(process->peer);
    if (!planning->task && selection->serial == NO_SERIAL)
        selection->serial = process->patch.requested_serial;
}

static void task_finish(struct task *finished)
{
    struct planning_task *task = CONTAINER_OF(finished, struct planning_task, task);
    if (finished->owner)
        task_adopt(finished->owner, task);
    for (size_t i = 0; i < task->count; i++) {
        symbols_release(task->objects[i].object.symbols);
        free(task->objects[i].wishes.items);
        free(task->objects[i].values);
    }
    buffer_release(&task->specs);
    free(task);
}

void planning_advance(struct selection *selection)
{
    struct planning *planning = &selection->planning;
    const struct functions *functions = &selection->catalog->functions;
    size_t count = functions->object_count - planning->planned_count;
    if (count == 0 || planning->specs.size == 0 || planning->task || selection->catalog->is_replay)
        return;

    struct planning_task *task = quota_alloc(NULL, sizeof *task + count * sizeof *task->objects);
    task->task = (struct task){.job.run = task_run, .finish = task_finish, .owner = selection};
    task->wants_plans = !refusal_of(planning->process);
    buffer_append(&task->specs, planning->specs.data, planning->specs.size);
    memory_require(!task->specs.failed);
    while (task->count < count) {
        unsigned place = planning->planned_count++;
        task->objects[task->count++] =
            (struct object_plans){.place = place, .object = functions->objects[place]};
        symbols_retain(functions->objects[place].symbols);
    }
    planning->task = task;
    task_start(&task->task, planning->process->peer->user);
}

void planning_begin(struct selection *selection, struct process *process,
                    const struct buffer *specs)
{
    struct planning *planning = &selection->planning;
    planning->process = process;
    planning->captures = (struct captures){
        .quota = &process->quota, .takes_all = process->catalog.is_replay && specs->size == 0};
    buffer_append(&planning->specs, specs->data, specs->size);
    memory_require(!planning->specs.failed);
    planning_advance(selection);
    /* A running process's records count once they carry the values. */
    if (planning->task && selection->serial != 0)
        selection->serial = NO_SERIAL;
}

void planning_add_ordinals(struct selection *selection, size_t first, struct throttle *throttle)
{
    struct planning *planning = &selection->planning;
    const struct functions *functions = &selection->catalog->functions;
    struct capture_spec spec;
    for (size_t at = 0;
         selection->catalog->is_replay && wishes_next_spec(&planning->specs, &at, &spec);) {
        struct globs globs = {0};
        buffer_append(&globs.functions, spec.function.data, spec.function.size);
        buffer_append(&globs.functions, "", 1);
        memory_require(!globs.functions.failed);
        for (size_t ordinal = first > 0 ? first : 1; ordinal < functions->ordinal_count;
             ordinal++) {
            if (!globs_choose_throttled(&globs, function_name(&functions->seen[ordinal]), throttle))
                continue;
            for (size_t key = 0; key < spec.count || key == 0; key++)
                key_add(planning, functions->seen[ordinal].id, spec.expressions[key]);
        }
        globs_release(&globs);
    }
}

void planning_end(struct selection *selection)
{
    if (!selection->catalog->is_replay || selection->planning.specs.size == 0)
        return;
    if (!selection->planning.has_seen_values)
        selection_warn(
            selection, "capture",
            "the trace holds no values: they are kept only if it is recorded with --capture");
}

void planning_release(struct selection *selection)
{
    struct planning *planning = &selection->planning;
    if (planning->task)
        task_abandon(&planning->task->task);
    captures_release(&planning->captures);
    buffer_release(&planning->specs);
    buffer_release(&planning->plans);
    quota_set(&planning->process->quota, &planning->charged_bytes, 0);
}

/* Keeps `out` in the order of the functions. Equal keys of one function have equal plans. */
static bool plan_insert(struct buffer *out, const struct capture_plan *plan)
{
    size_t at = 0, count = 0;
    for (const struct capture_plan *other; at < out->size; at += other->size_bytes) {
        other = (const void *)(out->data + at);
        if (other->function > plan->function)
            break;
        if (other->size_bytes == plan->size_bytes && memcmp(other, plan, plan->size_bytes) == 0)
            return true;
        count += other->function == plan->function;
    }
    if (count == CAPTURE_FUNCTION_PLANS_MAX ||
        out->size + plan->size_bytes > CAPTURE_MESSAGE_MAX_BYTES)
        return false;
    memory_require(buffer_reserve(out, plan->size_bytes) != NULL);
    memmove(out->data + at + plan->size_bytes, out->data + at, out->size - at);
    memcpy(out->data + at, plan, plan->size_bytes);
    out->size += plan->size_bytes;
    return true;
}

void planning_unite(const struct process *process, struct buffer *out)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        const struct buffer *plans = &selection->planning.plans;
        for (size_t at = 0; at < plans->size;) {
            const struct capture_plan *plan = (const void *)(plans->data + at);
            at += plan->size_bytes;
            if (plan_insert(out, plan))
                continue;
            selection_warn(selection, "limit",
                           "too many values are being captured in it, so some of these are null");
            break;
        }
    }
}

bool planning_is_pending(const struct process *process, bool or_patched)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (selection->planning.task || (or_patched && selection->planning.specs.size > 0 &&
                                         selection->serial > process->patch.settled_serial))
            return true;
    return false;
}
