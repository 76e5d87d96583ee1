#include "engine/listing.h"

#include <stdlib.h>

#include "engine/sieve.h"
#include "engine/tasks.h"
#include "proto/frames/rows.h"

enum { ENTRIES_MAX = 1 << 17, WORK_PER_TURN = 4 * 1000 * 1000, WORK_PER_FUNCTION = 100 };

/* A process's own frames, or one of its objects. */
struct entry {
    struct list link;
    struct chunk *frames;
    const struct symbols *symbols;
    uint32_t proc;
    unsigned object;
    struct filter_subject subject;
};

struct lines_task {
    struct task task;
    const struct symbols *symbols;
    struct source_line *lines;
};

struct listing *listing_new(struct subscriber *subscriber, struct query *query,
                            struct filter *filter)
{
    struct engine *engine = subscriber->peer.engine;
    struct listing *listing = quota_alloc(NULL, sizeof *listing);
    *listing = (struct listing){.subscriber = subscriber, .query = *query, .filter = filter};
    *query = (struct query){0};
    list_init(&listing->link);
    list_init(&listing->entries);
    list_append(&engine->listings, &listing->link);
    LIST_FOR_EACH (process, process, &engine->processes, link)
        listing_add_process(listing, process);
    return listing;
}

static void first_entry_drop(struct listing *listing)
{
    struct entry *entry = CONTAINER_OF(list_pop(&listing->entries), struct entry, link);
    if (entry->frames)
        chunk_release(entry->frames);
    symbols_release(entry->symbols);
    quota_free(&listing->subscriber->peer.user->quota, entry);
    listing->entry_count--;
    listing->next_index = 0;
}

void listing_free(struct listing *listing)
{
    if (listing->task)
        task_abandon(listing->subscriber->peer.engine, &listing->task->task);
    while (listing->entry_count > 0)
        first_entry_drop(listing);
    list_remove(&listing->link);
    symbols_release(listing->lines_symbols);
    free(listing->lines);
    filter_free(listing->filter);
    query_release(&listing->query);
    free(listing);
}

/* Returns NULL if the process is not to be listed. */
static struct entry *entry_add(struct listing *listing, const struct process *process)
{
    struct peer *peer = &listing->subscriber->peer;
    struct filter_subject subject = sieve_process_subject(listing->filter, process);
    subject.known |= FILTER_PID;
    if (!peer_may_see(&peer->identity, process->peer->identity.uid) ||
        filter_evaluate(listing->filter, &subject) == VERDICT_NO)
        return NULL;
    if (listing->entry_count == ENTRIES_MAX) {
        subscriber_fail(listing->subscriber, "limit",
                        "processes start faster than the subscriber reads their functions", 0);
        return NULL;
    }
    struct entry *entry = quota_alloc(&peer->user->quota, sizeof *entry);
    entry->proc = process->origin.proc;
    entry->subject = subject;
    list_init(&entry->link);
    list_append(&listing->entries, &entry->link);
    listing->entry_count++;
    peer_mark_pending(peer);
    return entry;
}

void listing_add_object(struct listing *listing, const struct process *process, unsigned object)
{
    const struct symbols *symbols = process->functions.objects[object];
    struct entry *entry = symbols && symbols->count > 0 ? entry_add(listing, process) : NULL;
    if (entry) {
        entry->symbols = symbols_retain(symbols);
        entry->object = object;
    }
}

void listing_add_process(struct listing *listing, const struct process *process)
{
    struct entry *entry = entry_add(listing, process);
    if (!entry)
        return;
    struct buffer *frame = &process->peer->engine->scratch.frame;
    process_write_state(process, "started", frame);
    process_write_warnings(process, frame);
    entry->frames = chunk_take(frame);
    listing->process_count++;
    for (unsigned object = 0; object < FDR_OBJECTS_MAX; object++)
        listing_add_object(listing, process, object);
}

static void lines_find(struct job *job)
{
    struct lines_task *task = CONTAINER_OF(job, struct lines_task, task.job);
    task->lines = symbols_find_lines(task->symbols, (char[SYMBOLS_MESSAGE_BYTES]){0});
}

static void lines_found(struct task *finished)
{
    struct lines_task *task = CONTAINER_OF(finished, struct lines_task, task);
    struct listing *listing = finished->owner;
    symbols_release(listing ? listing->lines_symbols : task->symbols);
    free(listing ? listing->lines : task->lines);
    if (listing) {
        listing->lines_symbols = task->symbols;
        listing->lines = task->lines;
        listing->task = NULL;
    }
    free(task);
}

static void lines_request(struct listing *listing, const struct symbols *symbols)
{
    struct peer *peer = &listing->subscriber->peer;
    listing->task = quota_alloc(NULL, sizeof *listing->task);
    listing->task->task =
        (struct task){.job.run = lines_find, .finish = lines_found, .owner = listing};
    listing->task->symbols = symbols_retain(symbols);
    task_start(peer->engine, peer->user, &listing->task->task);
}

static bool function_is_listed(struct listing *listing, const struct entry *entry, uint32_t id,
                               const char *name)
{
    listing->work += WORK_PER_FUNCTION;
    if (!name || !query_chooses(&listing->query, name, &listing->work))
        return false;
    struct filter_subject subject = entry->subject;
    subject.known = FILTER_ALL_FIELDS;
    subject.func_id = id;
    subject.name_bits |= filter_match_name(listing->filter, FILTER_FUNCTION, name);
    return filter_evaluate(listing->filter, &subject) == VERDICT_YES;
}

/* NULL if the process has ended. */
static const struct patching *patching_find(struct engine *engine, uint32_t proc)
{
    LIST_FOR_EACH (process, process, &engine->processes, link)
        if (process->origin.proc == proc)
            return &process->patching;
    return NULL;
}

static void functions_send(struct listing *listing, const struct entry *entry)
{
    struct engine *engine = listing->subscriber->peer.engine;
    const struct patching *patching = patching_find(engine, entry->proc);
    struct buffer *out = &engine->scratch.frame;
    struct open_frame frame = frame_begin_functions(out, entry->proc);
    while (listing->next_index < entry->symbols->count && out->size < FRAME_FULL_BYTES &&
           listing->work < WORK_PER_TURN) {
        uint32_t index = listing->next_index++;
        const struct symbol *symbol = &entry->symbols->functions[index];
        uint32_t id = function_id(entry->object, index);
        if (!function_is_listed(listing, entry, id, symbol->name))
            continue;
        struct source_line line = listing->lines ? listing->lines[index] : (struct source_line){0};
        row_write_function(out, &(struct row_function){id, symbol->name, symbol->address, line.file,
                                                       line.line,
                                                       patching && patching_covers(patching, id)});
        frame.row_count++;
    }
    frame_end(out, &frame);
    subscriber_send_frame(listing->subscriber);
    if (listing->work >= QUERY_NAME_WORK_MAX)
        subscriber_fail(listing->subscriber, "limit", COST_REFUSAL, 0);
    if (filter_failure(listing->filter))
        subscriber_fail(listing->subscriber, "filter", filter_failure(listing->filter), 0);
}

bool listing_advance(struct listing *listing)
{
    struct subscriber *subscriber = listing->subscriber;
    listing->work = 0;
    while (listing->entry_count > 0 && !listing->task && !subscriber->peer.done &&
           listing->work < WORK_PER_TURN && !subscriber_is_behind(subscriber)) {
        const struct entry *entry = CONTAINER_OF(listing->entries.next, struct entry, link);
        if (entry->frames) {
            subscriber_send(subscriber, entry->frames);
            first_entry_drop(listing);
        } else if (listing->next_index == entry->symbols->count) {
            first_entry_drop(listing);
        } else if (entry->symbols != listing->lines_symbols) {
            lines_request(listing, entry->symbols);
        } else {
            functions_send(listing, entry);
        }
    }
    return listing->entry_count > 0;
}
