#include "xrayctl/views/top/ledger.h"

#include "xrayctl/base/message.h"

#include <stdlib.h>

static struct function_notes *notes_enter(struct ledger *ledger, const char *function)
{
    struct key_entry *entry = key_map_enter(&ledger->notes, function, strlen(function));
    if (entry->value)
        return entry->value;
    struct function_notes *notes = allocated(calloc(1, sizeof *notes));
    notes->function = entry->key;
    return entry->value = notes;
}

static void links_add(struct ledger *ledger, const char *caller, const char *callee, uint64_t count,
                      uint64_t total_ns)
{
    struct function_notes *ends[] = {notes_enter(ledger, caller), notes_enter(ledger, callee)};
    struct key_entry *entry = key_map_enter(&ledger->links, ends, sizeof ends);
    struct link *link = entry->value;
    if (!link) {
        link = entry->value = allocated(malloc(sizeof *link));
        *link = (struct link){
            .functions = {ends[0]->function, ends[1]->function},
            .next = {ends[1]->links[SIDE_CALLERS], ends[0]->links[SIDE_CALLEES]},
        };
        ends[1]->links[SIDE_CALLERS] = ends[0]->links[SIDE_CALLEES] = link;
    }
    link->count += count;
    link->total_ns += total_ns;
}

static void ledger_add_paths(struct ledger *ledger, struct process *process,
                             const struct frame *frame)
{
    for (const struct path_row *row = frame->paths; row < frame->paths + frame->count; row++) {
        if (row->parent == FRAME_NONE || row->count == 0)
            continue;
        const struct function *callee = process_function(process, row->func_id);
        const struct function *caller =
            process_function(process, frame->paths[row->parent].func_id);
        links_add(ledger, caller->name, callee->name, row->count, row->total_ns);
    }
}

/* Old calls leave only when a newer one comes, so a function that rarely runs keeps its own. */
static void notes_retire(struct function_notes *notes, uint64_t now_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < notes->slow_count; i++) {
        if (notes->slowest[i]->end_ns + SLOW_CALL_RECENT_S * NS_PER_SECOND < now_ns)
            slow_call_release(notes->slowest[i]);
        else
            notes->slowest[kept++] = notes->slowest[i];
    }
    notes->slow_count = kept;
}

static void notes_offer(struct function_notes *notes, struct process *process, uint32_t tid,
                        const struct call_row *row, struct short_names *labels)
{
    notes_retire(notes, row->start_ns);
    size_t place = 0;
    while (place < notes->slow_count && notes->slowest[place]->duration_ns >= row->duration_ns)
        place++;
    if (place == SLOW_CALLS_MAX)
        return;
    if (notes->slow_count == SLOW_CALLS_MAX)
        slow_call_release(notes->slowest[--notes->slow_count]);
    memmove(&notes->slowest[place + 1], &notes->slowest[place],
            (notes->slow_count++ - place) * sizeof(struct slow_call *));
    notes->slowest[place] = slow_call_make(process, tid, row, labels);
}

static void ledger_add_muted(struct ledger *ledger, struct process *process,
                             const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        struct function_notes *notes =
            notes_enter(ledger, process_function(process, frame->muted[i])->name);
        if (notes->is_muted)
            continue;
        notes->is_muted = true;
        notes->muted_ns = frame->muted_time_ns;
        ledger->muted_count++;
    }
}

void ledger_add(struct ledger *ledger, struct process *process, const struct frame *frame,
                struct short_names *labels)
{
    if (frame->type == FRAME_STATS) {
        stats_table_add(&ledger->overall, process, frame);
        if (!ledger->has_no_intervals)
            stats_table_add(&ledger->pending, process, frame);
    } else if (frame->type == FRAME_PATHS) {
        ledger_add_paths(ledger, process, frame);
    } else if (frame->type == FRAME_MUTED) {
        ledger_add_muted(ledger, process, frame);
    } else {
        for (const struct call_row *row = frame->calls; row < frame->calls + frame->count; row++)
            notes_offer(notes_enter(ledger, process_function(process, row->func_id)->name), process,
                        frame->tid, row, labels);
    }
}

static void ledger_index_latest(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->latest.count; i++) {
        struct stats_entry *entry = ledger->latest.entries[i];
        key_map_enter(&ledger->latest_by_name, entry->function, strlen(entry->function))->value =
            entry;
    }
}

void ledger_end_interval(struct ledger *ledger)
{
    key_map_release(&ledger->latest_by_name, NULL);
    stats_table_release(&ledger->latest);
    ledger->latest = ledger->pending;
    ledger->pending = (struct stats_table){0};
    ledger_index_latest(ledger);
}

static void notes_copy(struct ledger *into, const struct function_notes *from)
{
    struct function_notes *notes = notes_enter(into, from->function);
    notes->is_muted = from->is_muted;
    notes->muted_ns = from->muted_ns;
    for (size_t i = 0; i < from->slow_count; i++)
        notes->slowest[notes->slow_count++] = slow_call_share(from->slowest[i]);
    for (const struct link *link = from->links[SIDE_CALLEES]; link; link = link->next[SIDE_CALLEES])
        links_add(into, from->function, link->functions[SIDE_CALLEES], link->count, link->total_ns);
}

void ledger_copy(struct ledger *into, const struct ledger *from)
{
    const struct id_map *chains = &from->notes.chains;
    for (size_t i = 0; i < chains->capacity; i++)
        for (struct key_entry *entry = chains->slots[i].value; entry; entry = entry->next)
            notes_copy(into, entry->value);
    stats_table_copy(&into->overall, &from->overall);
    stats_table_copy(&into->latest, &from->latest);
    stats_table_copy(&into->pending, &from->pending);
    ledger_index_latest(into);
    into->has_no_intervals = from->has_no_intervals;
    into->muted_count = from->muted_count;
    into->losses = from->losses;
    into->last_loss_ns = from->last_loss_ns;
}

static void notes_clear(struct function_notes *notes)
{
    notes->links[SIDE_CALLERS] = notes->links[SIDE_CALLEES] = NULL;
    while (notes->slow_count > 0)
        slow_call_release(notes->slowest[--notes->slow_count]);
}

void ledger_reset(struct ledger *ledger)
{
    const struct id_map *chains = &ledger->notes.chains;
    for (size_t i = 0; i < chains->capacity; i++)
        for (struct key_entry *entry = chains->slots[i].value; entry; entry = entry->next)
            notes_clear(entry->value);
    key_map_release(&ledger->links, free);
    key_map_release(&ledger->latest_by_name, NULL);
    stats_table_release(&ledger->overall);
    stats_table_release(&ledger->latest);
    stats_table_release(&ledger->pending);
    ledger->losses = (struct losses){0};
}

void ledger_release(struct ledger *ledger)
{
    ledger_reset(ledger);
    key_map_release(&ledger->notes, free);
    ledger->muted_count = 0;
}

const struct function_notes *ledger_notes(const struct ledger *ledger, const char *function)
{
    const struct key_entry *entry = key_map_find(&ledger->notes, function, strlen(function));
    return entry ? entry->value : NULL;
}

uint64_t ledger_latest_count(const struct ledger *ledger, const char *function)
{
    const struct key_entry *entry =
        key_map_find(&ledger->latest_by_name, function, strlen(function));
    return entry ? ((const struct stats_entry *)entry->value)->count : 0;
}
