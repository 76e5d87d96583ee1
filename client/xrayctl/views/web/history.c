#include "xrayctl/views/web/history.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"

void history_init(struct history *history, size_t limit_bytes)
{
    memset(history, 0, sizeof *history);
    history->limit_bytes = limit_bytes;
    history->open.model.rules = (struct model_rules){
        .names = &history->names, .by = BY_RUN, .slow_calls = 1, .paths = KEEP_CALL_TREE};
}

size_t history_bytes(const struct history *history)
{
    return history->names.size_bytes + slice_bytes(&history->open) + slices_bytes(&history->slices);
}

static void sweep(struct history *history)
{
    slices_mark(&history->slices);
    for (size_t i = 0; i < HISTORY_PAUSES_MAX; i++)
        if (history->pauses[i])
            slices_mark(&history->pauses[i]->slices);
    for (size_t i = 0; i < HISTORY_OPENED_MAX && history->opened[i].call; i++)
        slow_call_mark(history->opened[i].call);
    names_sweep(&history->names);
    history->names_swept_bytes = history->names_closed_bytes = history->names.size_bytes;
}

/* The first of the two neighbours that are the shortest for their age. */
static size_t finest_pair(const struct slices *slices)
{
    uint64_t now_ns = slices_end_ns(slices);
    size_t best = 0;
    double best_share = 2;
    for (size_t i = 0; i + 1 < slices->count; i++) {
        uint64_t start_ns = slices->items[i].start_ns;
        double share =
            (double)(slices->items[i + 1].end_ns - start_ns) / (double)(now_ns - start_ns + 1);
        if (share < best_share) {
            best = i;
            best_share = share;
        }
    }
    return best;
}

/* Returns whether that saved a fair part of the smaller one's model. Events are thinned anyway. */
static bool merge_finest_pair(struct slices *slices)
{
    size_t index = finest_pair(slices);
    struct slice *pair = &slices->items[index];
    size_t sizes[] = {model_bytes(&pair[0].model), model_bytes(&pair[1].model)};
    slices_merge(slices, index);
    return model_bytes(&pair[0].model) + sizes[sizes[1] < sizes[0]] / 4 <= sizes[0] + sizes[1];
}

static void compact(struct history *history)
{
    struct slices *slices = &history->slices;
    if (slices->count > SLICES_MAX)
        merge_finest_pair(slices);
    if (history->names.size_bytes > 2 * history->names_swept_bytes)
        sweep(history);
    while (slices->count > 0 && history_bytes(history) > history->limit_bytes) {
        if (slices->count > 1 && (merge_finest_pair(slices) || slices->count == 1))
            continue;
        slices_remove(slices, 0);
        slices->trimmed = true;
        sweep(history);
    }
}

static uint64_t time_within(const struct slice *slice, const struct known_process *process)
{
    uint64_t from_ns = process->seen_ns > slice->start_ns ? process->seen_ns : slice->start_ns;
    uint64_t until_ns = process->ended_ns > 0 && process->ended_ns < slice->end_ns
                            ? process->ended_ns
                            : slice->end_ns;
    return slice->observed_ns > 0 && until_ns > from_ns ? until_ns - from_ns : 0;
}

/* A program's processes add up, but to no more than the time that any of them could have had. */
static void measure_presence(const struct history *history, struct slice *slice)
{
    const struct known_process *process;
    for (size_t at = 0; (process = id_map_next(&history->names.processes, &at));) {
        if (process->ended_ns > 0 && process->ended_ns <= slice->start_ns)
            continue;
        uint64_t most_ns =
            process->host ? hosts_reported_ns(&history->hosts, process->host) : slice->observed_ns;
        uint64_t own_ns = process->host ? most_ns : time_within(slice, process);
        *slice_presence(slice, process->id) = own_ns;
        uint64_t *program_ns = slice_presence(slice, slice_program_id(process->name));
        if (*program_ns < most_ns)
            *program_ns = *program_ns + own_ns < most_ns ? *program_ns + own_ns : most_ns;
    }
}

void history_close(struct history *history, uint64_t start_ns, uint64_t end_ns, bool observed)
{
    /* Unix time can step back, and slices must not. */
    uint64_t latest_ns = slices_end_ns(&history->slices);
    struct slice *slice = slices_insert(&history->slices, history->slices.count, history->open);
    history->open = (struct slice){.model.rules = slice->model.rules};
    slice->start_ns = start_ns > latest_ns ? start_ns : latest_ns;
    slice->end_ns = slice->start_ns + (end_ns > start_ns ? end_ns - start_ns : 0);
    slice->observed_ns = observed ? slice->end_ns - slice->start_ns : 0;
    measure_presence(history, slice);
    hosts_end_slice(&history->hosts, &history->gaps, slice->end_ns);
    call_tree_shrink(&slice->model.tree);
    event_sample_settle(&slice->events);
    compact(history);
    history->names_closed_bytes = history->names.size_bytes;
}

void history_flush(struct history *history, uint64_t now_ns)
{
    uint64_t at_ns = history->slices.count > 0 ? slices_end_ns(&history->slices) : now_ns;
    history_close(history, at_ns, at_ns, false);
}

bool history_needs_flush(const struct history *history)
{
    size_t new_names_bytes = history->names.size_bytes - history->names_closed_bytes;
    return slice_bytes(&history->open) + new_names_bytes > history->limit_bytes / 2;
}

static void pause_free(struct pause **pause)
{
    slices_release(&(*pause)->slices);
    free(*pause);
    *pause = NULL;
}

/* Frees those that were asked for longest ago, until there is room for one more of this size. */
static struct pause **pauses_make_room(struct history *history, size_t size_bytes)
{
    for (;;) {
        struct pause **oldest = NULL, **empty = NULL;
        size_t total_bytes = size_bytes;
        for (struct pause **at = history->pauses; at < history->pauses + HISTORY_PAUSES_MAX; at++) {
            if (!*at) {
                empty = at;
                continue;
            }
            total_bytes += slices_bytes(&(*at)->slices);
            if (!oldest || (*at)->asked_ms < (*oldest)->asked_ms)
                oldest = at;
        }
        if (!oldest || (empty && total_bytes <= 2 * history->limit_bytes))
            return empty;
        pause_free(oldest);
    }
}

const struct slices *history_pause(struct history *history, uint64_t until_ns, uint64_t now_ms)
{
    for (size_t i = 0; i < HISTORY_PAUSES_MAX; i++) {
        struct pause *pause = history->pauses[i];
        if (pause && pause->until_ns == until_ns) {
            pause->asked_ms = now_ms;
            return &pause->slices;
        }
    }
    const struct slices *live = &history->slices;
    struct pause *pause = allocated(calloc(1, sizeof *pause));
    *pauses_make_room(history, slices_bytes(live)) = pause;
    pause->until_ns = until_ns;
    pause->asked_ms = now_ms;
    pause->slices.trimmed = live->trimmed;
    for (size_t i = 0; i < live->count && live->items[i].end_ns <= until_ns; i++) {
        const struct slice *slice = &live->items[i];
        struct slice copy = {slice->start_ns, slice->end_ns, slice->observed_ns,
                             .model.rules = slice->model.rules};
        slice_add(slices_insert(&pause->slices, i, copy), slice);
    }
    return &pause->slices;
}

bool history_has_pause(const struct history *history, uint64_t until_ns)
{
    for (size_t i = 0; i < HISTORY_PAUSES_MAX; i++)
        if (history->pauses[i] && history->pauses[i]->until_ns == until_ns)
            return true;
    return false;
}

size_t history_pauses_bytes(const struct history *history)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < HISTORY_PAUSES_MAX; i++)
        if (history->pauses[i])
            size_bytes += sizeof(struct pause) + slices_bytes(&history->pauses[i]->slices);
    return size_bytes;
}

void history_keep_only_pauses(struct history *history)
{
    slice_release(&history->open);
    slices_release(&history->slices);
    sweep(history);
}

struct opened_call *history_find_opened(struct history *history, uint64_t id)
{
    for (size_t i = 0; i < HISTORY_OPENED_MAX && history->opened[i].call; i++)
        if (history->opened[i].id == id)
            return &history->opened[i];
    return NULL;
}

void history_add_opened(struct history *history, struct opened_call opened)
{
    struct opened_call *place = history_find_opened(history, opened.id);
    if (!place)
        place = &history->opened[history->opened_total++ % HISTORY_OPENED_MAX];
    opened.call->holders++;
    slow_call_release(place->call);
    *place = opened;
}

void history_release(struct history *history)
{
    for (size_t i = 0; i < HISTORY_PAUSES_MAX; i++)
        if (history->pauses[i])
            pause_free(&history->pauses[i]);
    for (size_t i = 0; i < HISTORY_OPENED_MAX; i++)
        slow_call_release(history->opened[i].call);
    hosts_release(&history->hosts);
    slice_release(&history->open);
    slices_release(&history->slices);
    names_release(&history->names);
}
