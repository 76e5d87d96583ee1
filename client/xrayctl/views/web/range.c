#include "xrayctl/views/web/range.h"

#include "subscriber/clock.h"

/* A slice counts if most of it is in the window, and an outage if any of it is. */
static bool is_in_window(const struct slice *slice, uint64_t end_ns, uint64_t window_ns)
{
    uint64_t half_ns = slice->observed_ns > 0 ? (slice->end_ns - slice->start_ns) / 2 : 0;
    return window_ns == 0 || end_ns - slice->end_ns + half_ns < window_ns;
}

static void choose_slices(struct range *range, const struct page_query *query)
{
    const struct slices *all = range->all;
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

/* A process's start and end are known only as well as the last interval, which is the least. */
uint64_t range_observed_ns(const struct range *range, const struct symbol *symbol)
{
    uint64_t id = range->process ? range->process->id : slice_program_id(symbol->program);
    uint64_t observed_ns = 0, least_ns = 0;
    for (const struct slice *slice = range->slices; slice < range->slices + range->slice_count;
         slice++) {
        const uint64_t *presence_ns = id_map_get(&slice->presence, id);
        observed_ns += presence_ns ? *presence_ns : 0;
        least_ns = slice->observed_ns > 0 ? slice->observed_ns : least_ns;
    }
    return observed_ns > least_ns ? observed_ns : least_ns;
}

bool range_ever_has(const struct range *range, const struct symbol *symbol)
{
    for (size_t i = range->all->count; i-- > 0;) {
        const struct model *model = &range->all->items[i].model;
        for (size_t at = 0; at < model->row_count; at++)
            if (model->rows[at]->key.symbol == symbol &&
                range_covers(range, model->rows[at]->key.process))
                return true;
    }
    return false;
}

enum process_state range_process_state(const struct range *range,
                                       const struct known_process *process)
{
    return process->ended_ns > range->paused_ns ? PROCESS_RUNNING : process->state;
}

const struct slices *range_all_slices(struct history *history, const struct page_query *query)
{
    return query->until_ns > 0 ? history_pause(history, query->until_ns, clock_now_ms())
                               : &history->slices;
}

void range_build(struct range *range, struct history *history, const struct page_query *query)
{
    *range = (struct range){.names = &history->names,
                            .all = range_all_slices(history, query),
                            .paused_ns = query->until_ns > 0 ? query->until_ns : UINT64_MAX,
                            .process = id_map_get(&history->names.processes, query->process),
                            .model.rules.paths = KEEP_CALL_TREE,
                            .processes.rules.by = BY_RUN};
    choose_slices(range, query);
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
}

void range_release(struct range *range)
{
    model_release(&range->model);
    model_release(&range->processes);
}
