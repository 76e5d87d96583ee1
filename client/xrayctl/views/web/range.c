#include "xrayctl/views/web/range.h"

static uint64_t middle_ns(const struct slice *slice)
{
    return slice->start_ns + (slice->end_ns - slice->start_ns) / 2;
}

static void choose_slices(struct range *range, const struct page_query *query)
{
    const struct slice *slices = range->history->slices;
    size_t end = range->history->slice_count;
    while (query->until_ns > 0 && end > 1 && middle_ns(&slices[end - 1]) > query->until_ns)
        end--;
    size_t first = end > 0 ? end - 1 : 0;
    while (first > 0 && (query->window_ns == 0 ||
                         slices[end - 1].end_ns - middle_ns(&slices[first - 1]) < query->window_ns))
        first--;
    range->slices = slices + first;
    range->slice_count = end - first;
}

void range_build(struct range *range, const struct history *history, const struct page_query *query)
{
    *range = (struct range){.history = history,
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
    for (size_t at = 0; (process = id_map_next(&history->names.processes, &at));) {
        if (process->state == PROCESS_RUNNING || process == range->process)
            model_totals_for(&range->processes, process);
        /* A muted function has no calls to show, and must not vanish for that. */
        if (range_covers(range, process) && id_map_get(&range->processes.totals, process->id))
            model_add_mutings(
                &range->model, process,
                range->slice_count > 0 && !process->replayed ? range->slices[0].start_ns : 0);
    }
}

void range_release(struct range *range)
{
    model_release(&range->model);
    model_release(&range->processes);
}
