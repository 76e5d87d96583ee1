#include "daemon/publish/function_list.h"

#include <stdio.h>
#include <stdlib.h>

#include "daemon/analysis/row_filter.h"
#include "daemon/base/tasks.h"
#include "daemon/ingest/patching.h"
#include "daemon/publish/process_frames.h"
#include "proto/frames/rows.h"
#include "proto/ingest/plan.h"

enum { ENTRIES_MAX = 1 << 17, WORK_PER_TURN = 4 * 1000 * 1000, WORK_PER_FUNCTION = 100 };

/* A process's own frames, or one of its objects. */
struct entry {
    struct list link;
    struct chunk *frames;
    struct object object;
    struct choice choice;
    uint32_t proc;
    struct filter_subject subject;
};

struct lines_task {
    struct task task;
    const struct symbols *symbols;
    struct frame_origin origin;
    struct source_line *lines;
    char warning[SYMBOLS_MESSAGE_BYTES];
};

static void first_entry_drop(struct function_list *list)
{
    struct entry *entry = CONTAINER_OF(list_pop(&list->entries), struct entry, link);
    if (entry->frames)
        chunk_release(entry->frames);
    symbols_release(entry->object.symbols);
    quota_free(&list->subscriber->peer.user->quota, entry->choice.bits);
    quota_free(&list->subscriber->peer.user->quota, entry);
    list->entry_count--;
    list->next_index = 0;
}

void function_list_free(struct function_list *list)
{
    if (list->task)
        task_abandon(&list->task->task);
    while (list->entry_count > 0)
        first_entry_drop(list);
    list_remove(&list->watcher.link);
    symbols_release(list->lines_symbols);
    free(list->lines);
    name_check_free(list->names);
    filter_free(list->filter);
    request_release(&list->request);
    free(list);
}

/* Returns NULL if the process is not to be listed. */
static struct entry *entry_add(struct function_list *list, const struct process *process)
{
    struct peer *peer = &list->subscriber->peer;
    struct filter_subject subject = process_subject(list->filter, &process->catalog);
    subject.known |= FILTER_PID;
    if (!peer_may_see(&peer->identity, process->catalog.uid) ||
        !service_has(&list->request.service, process->catalog.origin.pid,
                     &process->catalog.lineage) ||
        filter_evaluate(list->filter, &subject) == VERDICT_NO)
        return NULL;
    if (list->entry_count == ENTRIES_MAX) {
        subscriber_fail(list->subscriber, "limit",
                        "processes start faster than the subscriber reads their functions", 0);
        return NULL;
    }
    struct entry *entry = quota_alloc(&peer->user->quota, sizeof *entry);
    entry->proc = process->catalog.origin.proc;
    entry->subject = subject;
    list_init(&entry->link);
    list_append(&list->entries, &entry->link);
    list->entry_count++;
    peer_mark_pending(peer);
    return entry;
}

static void on_object_added(struct watcher *watcher, struct process *process, unsigned object)
{
    struct function_list *list = CONTAINER_OF(watcher, struct function_list, watcher);
    const struct object *added = &process->catalog.functions.objects[object];
    struct entry *entry = added->symbols->count > 0 ? entry_add(list, process) : NULL;
    if (!entry)
        return;
    entry->object = *added;
    entry->choice =
        choices_copy(&process->catalog.functions.choices, &list->subscriber->peer.user->quota,
                     list->request.terms.globs.choice_token, added->id_base);
    symbols_retain(added->symbols);
    name_check_add_functions(list->names, added->symbols);
}

static void on_started(struct watcher *watcher, struct process *process)
{
    struct function_list *list = CONTAINER_OF(watcher, struct function_list, watcher);
    struct entry *entry = entry_add(list, process);
    if (!entry)
        return;
    struct buffer out = {0};
    process_write_state(process, entry->proc, "started", &out);
    process_write_warnings(process, &process->warnings, entry->proc, &out);
    entry->frames = chunk_take(&out);
    list->process_count++;
    for (unsigned object = 0; object < process->catalog.functions.object_count; object++)
        on_object_added(watcher, process, object);
}

struct function_list *function_list_new(struct registry *registry, struct subscriber *subscriber,
                                        struct request *request, struct filter *filter)
{
    static const struct watcher_events events = {.started = on_started,
                                                 .object_added = on_object_added};
    struct function_list *list = quota_alloc(NULL, sizeof *list);
    *list = (struct function_list){
        .watcher.events = &events,
        .registry = registry,
        .subscriber = subscriber,
        .request = *request,
        .filter = filter,
    };
    *request = (struct request){0};
    list->names = name_check_new(&list->request, FILTER_FUNCTIONS);
    list_init(&list->watcher.link);
    list_init(&list->entries);
    list_append(&registry->watchers, &list->watcher.link);
    LIST_FOR_EACH (process, process, &registry->processes, link)
        on_started(&list->watcher, process);
    return list;
}

static void lines_find(struct job *job)
{
    struct lines_task *task = CONTAINER_OF(job, struct lines_task, task.job);
    task->lines = symbols_find_lines(task->symbols, task->warning);
}

static void lines_found(struct task *finished)
{
    struct lines_task *task = CONTAINER_OF(finished, struct lines_task, task);
    struct function_list *list = finished->owner;
    symbols_release(list ? list->lines_symbols : task->symbols);
    free(list ? list->lines : task->lines);
    if (list) {
        list->lines_symbols = task->symbols;
        list->lines = task->lines;
        list->task = NULL;
    }
    if (list && task->warning[0]) {
        char text[SYMBOLS_MESSAGE_BYTES + sizeof "source lines are missing: "];
        struct buffer out = {0};
        snprintf(text, sizeof text, "source lines are missing: %s", task->warning);
        frame_write_warning(&out, task->origin, "symbols", text);
        subscriber_send_buffer(list->subscriber, &out);
    }
    free(task);
}

static void lines_request(struct function_list *list, const struct entry *entry)
{
    struct peer *peer = &list->subscriber->peer;
    list->task = quota_alloc(NULL, sizeof *list->task);
    list->task->task = (struct task){.job.run = lines_find, .finish = lines_found, .owner = list};
    list->task->symbols = symbols_retain(entry->object.symbols);
    list->task->origin = (struct frame_origin){entry->proc, entry->subject.pid};
    task_start(&list->task->task, peer->user);
}

static bool function_is_listed(struct function_list *list, const struct entry *entry, uint32_t id,
                               const char *name)
{
    list->work += WORK_PER_FUNCTION;
    if (!name || !globs_choose(&list->request.terms.globs, name, &list->work))
        return false;
    struct filter_subject subject = entry->subject;
    subject.known = FILTER_ALL_FIELDS;
    subject.func_id = id;
    subject.name_bits |= filter_match_name(list->filter, FILTER_FUNCTION, name);
    return filter_evaluate(list->filter, &subject) == VERDICT_YES;
}

/* NULL if the process has ended. */
static const struct patch_state *patch_find(const struct registry *registry, uint32_t proc)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->catalog.origin.proc == proc)
            return &process->patch;
    return NULL;
}

static void functions_send(struct function_list *list, const struct entry *entry)
{
    const struct patch_state *patch = patch_find(list->registry, entry->proc);
    struct buffer out = {0};
    struct open_frame frame = frame_begin_functions(&out, entry->proc);
    while (list->next_index < entry->object.symbols->count && out.size < FRAME_FULL_BYTES &&
           list->work < WORK_PER_TURN) {
        uint32_t index = list->next_index++;
        const struct symbol *symbol = &entry->object.symbols->functions[index];
        uint32_t id = function_id(&entry->object, index);
        if ((entry->object.needs_choice && !choice_has(&entry->choice, index)) ||
            !function_is_listed(list, entry, id, symbol->name))
            continue;
        struct source_line line = list->lines ? list->lines[index] : (struct source_line){0};
        row_write_function(
            &out, &(struct row_function){id, symbol->name, symbol->address, line.file, line.line,
                                         patch && !symbol->refusal && patching_covers(patch, id),
                                         plan_refusal_text(symbol->refusal)});
        frame.row_count++;
    }
    frame_end(&out, &frame);
    subscriber_send_buffer(list->subscriber, &out);
    if (list->work >= GLOBS_NAME_STEPS_MAX)
        subscriber_fail(list->subscriber, "limit", THROTTLE_REFUSAL, 0);
    if (filter_failure(list->filter))
        subscriber_fail(list->subscriber, "filter", filter_failure(list->filter), 0);
}

bool function_list_advance(struct function_list *list)
{
    struct subscriber *subscriber = list->subscriber;
    list->work = 0;
    while (list->entry_count > 0 && !list->task && !subscriber->peer.done &&
           list->work < WORK_PER_TURN && !subscriber_is_behind(subscriber)) {
        const struct entry *entry = CONTAINER_OF(list->entries.next, struct entry, link);
        if (entry->frames) {
            subscriber_send(subscriber, entry->frames);
            first_entry_drop(list);
        } else if (list->next_index == entry->object.symbols->count) {
            first_entry_drop(list);
        } else if (entry->object.symbols != list->lines_symbols) {
            lines_request(list, entry);
        } else {
            functions_send(list, entry);
        }
    }
    return list->entry_count > 0;
}
