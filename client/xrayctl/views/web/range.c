#include "xrayctl/views/web/range.h"

#include <stdlib.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"

/* A slice counts if most of it is in the window, and an outage if any of it is. */
static bool is_in_window(const struct slice *slice, uint64_t end_ns, uint64_t window_ns)
{
    uint64_t half_ns = slice->observed_ns > 0 ? (slice->end_ns - slice->start_ns) / 2 : 0;
    return window_ns == 0 || end_ns - slice->end_ns + half_ns < window_ns;
}

static void choose_slices(struct range *range, const struct slices *all,
                          const struct page_query *query)
{
    size_t first = all->count > 0 ? all->count - 1 : 0;
    range->end_ns = slices_end_ns(all);
    while (first > 0 && is_in_window(&all->items[first - 1], range->end_ns, query->window_ns))
        first--;
    range->slices = all->items + first;
    range->slice_count = all->count - first;
    range->trimmed = all->trimmed && first == 0;
    if (all->count > 0)
        range->start_ns = range->slices[0].start_ns;
    if (query->window_ns > 0 && range->end_ns - range->start_ns > query->window_ns &&
        range->slices[0].observed_ns == 0)
        range->start_ns = range->end_ns - query->window_ns;
    for (size_t i = 0; query->moment_ns > 0 && i < all->count; i++)
        if (all->items[i].start_ns <= query->moment_ns && query->moment_ns < all->items[i].end_ns)
            range->moment = &all->items[i];
}

static uint64_t observed_between(const struct range *range, uint64_t from_ns, uint64_t until_ns)
{
    double observed_ns = 0;
    for (size_t i = 0; i < range->slice_count; i++) {
        const struct slice *slice = &range->slices[i];
        uint64_t start_ns = slice->start_ns > from_ns ? slice->start_ns : from_ns;
        uint64_t end_ns = slice->end_ns < until_ns ? slice->end_ns : until_ns;
        if (start_ns < end_ns)
            observed_ns += (double)slice->observed_ns * (double)(end_ns - start_ns) /
                           (double)(slice->end_ns - slice->start_ns);
    }
    return (uint64_t)observed_ns;
}

static int compare_starts(const void *left, const void *right)
{
    const struct known_process *a = *(const struct known_process *const *)left,
                               *b = *(const struct known_process *const *)right;
    return (a->seen_ns > b->seen_ns) - (a->seen_ns < b->seen_ns);
}

struct program_time {
    uint64_t observed_ns;
    uint64_t counted_until_ns;
};

/* Time in which several processes of a program ran counts once. */
static void measure_programs(struct range *range)
{
    const struct id_map *all = &range->processes.totals;
    const struct known_process **sorted = allocated(calloc(all->count + 1, sizeof(void *)));
    size_t count = 0;
    const struct totals *totals;
    for (size_t at = 0; (totals = id_map_next(all, &at));)
        if (totals->process && range_covers(range, totals->process))
            sorted[count++] = totals->process;
    qsort(sorted, count, sizeof(void *), compare_starts);

    for (size_t i = 0; i < count; i++) {
        const struct known_process *process = sorted[i];
        struct key_entry *entry =
            key_map_enter(&range->programs, process->name, strlen(process->name));
        if (!entry->value)
            entry->value = allocated(calloc(1, sizeof(struct program_time)));
        struct program_time *time = entry->value;
        uint64_t until_ns = process->ended_ns > 0 ? process->ended_ns : UINT64_MAX;
        if (until_ns <= time->counted_until_ns)
            continue;
        time->observed_ns += observed_between(
            range,
            process->seen_ns > time->counted_until_ns ? process->seen_ns : time->counted_until_ns,
            until_ns);
        time->counted_until_ns = until_ns;
    }
    free(sorted);
}

/* A process's start and end are known only as well as the last interval, which is the least. */
uint64_t range_observed_ns(const struct range *range, const struct symbol *symbol)
{
    const struct key_entry *entry =
        key_map_find(&range->programs, symbol->program, strlen(symbol->program));
    if (!entry)
        return range->observed_ns;
    uint64_t observed_ns = ((const struct program_time *)entry->value)->observed_ns;
    uint64_t least_ns = 0;
    for (size_t i = range->slice_count; i-- > 0 && least_ns == 0;)
        least_ns = range->slices[i].observed_ns;
    return observed_ns > least_ns ? observed_ns : least_ns;
}

enum process_state range_process_state(const struct range *range,
                                       const struct known_process *process)
{
    return process->ended_ns > range->paused_ns ? PROCESS_RUNNING : process->state;
}

void range_build(struct range *range, struct history *history, const struct page_query *query)
{
    *range = (struct range){.names = &history->names,
                            .paused_ns = query->until_ns > 0 ? query->until_ns : UINT64_MAX,
                            .process = id_map_get(&history->names.processes, query->process),
                            .model.rules.paths = KEEP_CALL_TREE,
                            .processes.rules.by = BY_RUN};
    choose_slices(range,
                  query->until_ns > 0 ? history_pause(history, query->until_ns, clock_now_ms())
                                      : &history->slices,
                  query);
    for (size_t i = 0; i < range->slice_count; i++) {
        model_add(&range->model, &range->slices[i].model, range->process);
        model_add_totals(&range->processes, &range->slices[i].model, NULL);
        range->observed_ns += range->slices[i].observed_ns;
    }

    struct known_process *process;
    for (size_t at = 0; (process = id_map_next(&history->names.processes, &at));)
        if (process == range->process || (process->seen_ns <= range->paused_ns &&
                                          range_process_state(range, process) == PROCESS_RUNNING))
            model_totals_for(&range->processes, process);
    measure_programs(range);
}

void range_release(struct range *range)
{
    model_release(&range->model);
    model_release(&range->processes);
    key_map_release(&range->programs, free);
}
