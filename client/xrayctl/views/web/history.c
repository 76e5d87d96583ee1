#include "xrayctl/views/web/history.h"

#include <stdlib.h>

void history_init(struct history *history, size_t limit_bytes)
{
    memset(history, 0, sizeof *history);
    history->limit_bytes = limit_bytes;
    history->open.rules = (struct model_rules){
        .names = &history->names, .by = BY_RUN, .slow_calls = 1, .paths = KEEP_CALL_TREE};
}

uint64_t history_end_ns(const struct history *history)
{
    return history->slice_count > 0 ? history->slices[history->slice_count - 1].end_ns : 0;
}

size_t history_bytes(const struct history *history)
{
    size_t size_bytes = history->names.size_bytes + model_bytes(&history->open);
    for (size_t i = 0; i < history->slice_count; i++)
        size_bytes += model_bytes(&history->slices[i].model);
    return size_bytes;
}

static void sweep(struct history *history)
{
    for (size_t i = 0; i < history->slice_count; i++)
        model_mark(&history->slices[i].model);
    for (size_t age = 0; history_event(history, age); age++)
        history_event(history, age)->process->marked = true;
    names_sweep(&history->names);
    history->names_swept_bytes = history->names_closed_bytes = history->names.size_bytes;
}

static void remove_slice(struct history *history, size_t index)
{
    model_release(&history->slices[index].model);
    memmove(&history->slices[index], &history->slices[index + 1],
            (--history->slice_count - index) * sizeof *history->slices);
}

/* The first of the two neighbours that are the shortest for their age. */
static size_t finest_pair(const struct history *history)
{
    uint64_t now_ns = history_end_ns(history);
    size_t best = 0;
    double best_share = 2;
    for (size_t i = 0; i + 1 < history->slice_count; i++) {
        uint64_t start_ns = history->slices[i].start_ns;
        double share =
            (double)(history->slices[i + 1].end_ns - start_ns) / (double)(now_ns - start_ns + 1);
        if (share < best_share) {
            best = i;
            best_share = share;
        }
    }
    return best;
}

/* Returns whether that saved a fair part of the smaller one's memory. */
static bool merge_finest_pair(struct history *history)
{
    size_t index = finest_pair(history);
    struct slice *pair = &history->slices[index];
    size_t sizes[] = {model_bytes(&pair[0].model), model_bytes(&pair[1].model)};
    model_add(&pair[0].model, &pair[1].model, NULL);
    call_tree_shrink(&pair[0].model.tree);
    pair[0].end_ns = pair[1].end_ns;
    pair[0].observed_ns += pair[1].observed_ns;
    remove_slice(history, index + 1);
    return model_bytes(&pair[0].model) + sizes[sizes[1] < sizes[0]] / 4 <= sizes[0] + sizes[1];
}

static void compact(struct history *history)
{
    if (history->slice_count > HISTORY_SLICES_MAX)
        merge_finest_pair(history);
    if (history->names.size_bytes > 2 * history->names_swept_bytes)
        sweep(history);
    while (history->slice_count > 0 && history_bytes(history) > history->limit_bytes) {
        if (history->slice_count > 1 && (merge_finest_pair(history) || history->slice_count == 1))
            continue;
        remove_slice(history, 0);
        history->trimmed = true;
        sweep(history);
    }
}

void history_close(struct history *history, uint64_t start_ns, uint64_t end_ns, bool observed)
{
    /* Unix time can step back, and slices must not. */
    struct slice *slice = &history->slices[history->slice_count];
    slice->start_ns = start_ns > history_end_ns(history) ? start_ns : history_end_ns(history);
    slice->end_ns = slice->start_ns + (end_ns > start_ns ? end_ns - start_ns : 0);
    slice->observed_ns = observed ? slice->end_ns - slice->start_ns : 0;
    slice->model = history->open;
    call_tree_shrink(&slice->model.tree);
    history->slice_count++;
    history->open = (struct model){.rules = history->open.rules};
    compact(history);
    history->names_closed_bytes = history->names.size_bytes;
}

void history_flush(struct history *history, uint64_t now_ns)
{
    uint64_t at_ns = history->slice_count > 0 ? history_end_ns(history) : now_ns;
    history_close(history, at_ns, at_ns, false);
}

bool history_needs_flush(const struct history *history)
{
    size_t new_names_bytes = history->names.size_bytes - history->names_closed_bytes;
    return model_bytes(&history->open) + new_names_bytes > history->limit_bytes / 2;
}

void history_add_event(struct history *history, struct listed_event *event)
{
    struct listed_event **slot = &history->events[history->event_count++ % HISTORY_EVENTS_MAX];
    free(*slot);
    *slot = event;
}

const struct listed_event *history_event(const struct history *history, size_t age)
{
    if (age >= history->event_count || age >= HISTORY_EVENTS_MAX)
        return NULL;
    return history->events[(history->event_count - 1 - age) % HISTORY_EVENTS_MAX];
}

static void empty(struct history *history)
{
    model_release(&history->open);
    while (history->slice_count > 0)
        model_release(&history->slices[--history->slice_count].model);
    for (size_t i = 0; i < HISTORY_EVENTS_MAX; i++)
        history_add_event(history, NULL);
    history->event_count = 0;
    history->trimmed = false;
}

void history_clear(struct history *history)
{
    empty(history);
    sweep(history);
}

void history_release(struct history *history)
{
    empty(history);
    names_release(&history->names);
}
