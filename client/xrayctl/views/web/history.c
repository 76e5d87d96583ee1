#include "xrayctl/views/web/history.h"

#include <stdlib.h>

uint64_t history_end_ns(const struct history *history)
{
    return history->slice_count > 0 ? history->slices[history->slice_count - 1].end_ns : 0;
}

size_t history_bytes(const struct history *history)
{
    size_t size_bytes = history->roster.size_bytes + slice_bytes(&history->open);
    for (size_t i = 0; i < history->slice_count; i++)
        size_bytes += slice_bytes(&history->slices[i]);
    return size_bytes;
}

static void sweep(struct history *history)
{
    for (size_t i = 0; i < history->slice_count; i++)
        slice_mark(&history->slices[i]);
    for (size_t age = 0; history_event(history, age); age++)
        exhibit_mark(history_event(history, age));
    roster_sweep(&history->roster);
    history->roster_swept_bytes = history->roster_closed_bytes = history->roster.size_bytes;
}

static void remove_slice(struct history *history, size_t index)
{
    slice_release(&history->slices[index]);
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
    size_t sizes[] = {slice_bytes(&pair[0]), slice_bytes(&pair[1])};
    slice_merge(&pair[0], &pair[1]);
    remove_slice(history, index + 1);
    return slice_bytes(pair) + sizes[sizes[1] < sizes[0]] / 4 <= sizes[0] + sizes[1];
}

static void compact(struct history *history)
{
    if (history->slice_count > HISTORY_SLICES_MAX)
        merge_finest_pair(history);
    if (history->roster.size_bytes > 2 * history->roster_swept_bytes)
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
    struct slice *slice = &history->open;
    slice->start_ns = start_ns > history_end_ns(history) ? start_ns : history_end_ns(history);
    slice->end_ns = slice->start_ns + (end_ns > start_ns ? end_ns - start_ns : 0);
    slice->observed_ns = observed ? slice->end_ns - slice->start_ns : 0;
    call_tree_shrink(&slice->tree);
    history->slices[history->slice_count++] = *slice;
    *slice = (struct slice){0};
    compact(history);
    history->roster_closed_bytes = history->roster.size_bytes;
}

void history_flush(struct history *history, uint64_t now_ns)
{
    uint64_t at_ns = history->slice_count > 0 ? history_end_ns(history) : now_ns;
    history_close(history, at_ns, at_ns, false);
}

bool history_needs_flush(const struct history *history)
{
    size_t new_names_bytes = history->roster.size_bytes - history->roster_closed_bytes;
    return slice_bytes(&history->open) + new_names_bytes > history->limit_bytes / 2;
}

void history_add_event(struct history *history, struct exhibit *event)
{
    struct exhibit **slot = &history->events[history->event_count++ % HISTORY_EVENTS_MAX];
    free(*slot);
    *slot = event;
}

const struct exhibit *history_event(const struct history *history, size_t age)
{
    if (age >= history->event_count || age >= HISTORY_EVENTS_MAX)
        return NULL;
    return history->events[(history->event_count - 1 - age) % HISTORY_EVENTS_MAX];
}

void history_clear(struct history *history)
{
    slice_release(&history->open);
    while (history->slice_count > 0)
        slice_release(&history->slices[--history->slice_count]);
    for (size_t i = 0; i < HISTORY_EVENTS_MAX; i++)
        history_add_event(history, NULL);
    history->event_count = 0;
    history->trimmed = false;
    sweep(history);
}

void history_release(struct history *history)
{
    history_clear(history);
    roster_release(&history->roster);
}
