#include "xrayctl/views/web/report.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/trace_list.h"
#include "xrayctl/views/web/report_parts.h"

enum { PROCESSES_SHOWN = 200, MUTED_NAMES_SHOWN = 4, MUTED_TIMES_SHOWN = 64 };

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* It may have called exec, so the name is that of its latest program. */
static const char *attached_label(const struct collector *first, struct buffer *scratch)
{
    const struct known_process *process, *latest = NULL;
    for (size_t at = 0; (process = id_map_next(&first->history.names.processes, &at));)
        if (process->pid == (uint32_t)first->options.pid &&
            (!latest || process->seen_ns > latest->seen_ns))
            latest = process;
    text_name(scratch, latest ? latest->name : "Process");
    text_printf(scratch, "[%d]%s", first->options.pid,
                first->options.follows_service ? " and its children" : "");
    return text_finish(scratch);
}

/* A NATS URL is not shown, since it may hold a password. */
static const char *source_label(const struct collector *first, struct buffer *scratch)
{
    const struct options *options = &first->options;
    if (options->file)
        return trace_list_title(scratch, options->files);
    if (options->launch)
        return base_name(options->launch[0]);
    if (service_goes_by_cgroup(&options->service))
        return options->service.unit[0] ? options->service.unit : options->service.cgroup;
    if (options->pid)
        return attached_label(first, scratch);
    return options->nats ? "Hosts on NATS" : "The running daemon";
}

void report_put_refusal(struct buffer *out, const struct refusal *refusal)
{
    json_object_begin(out, NULL);
    json_key_u64(out, "column", refusal->column);
    json_key_string(out, "message", refusal->message);
    json_object_end(out);
}

static void put_state(struct report *report)
{
    static const char *const names[] = {"live", "finished", "disconnected", "stalled", "refused"};
    const struct collector *collector = report->collector;
    struct buffer *out = report->out;
    enum collector_state state = collector_state(collector);
    json_key_string(out, "state", names[state]);
    if (state == COLLECTOR_DISCONNECTED)
        report_key_ms(report, "since_ms", collector->down_since_ns);
    if (state == COLLECTOR_STALLED)
        report_key_ms(report, "since_ms",
                      clock_unix_ns() - (clock_now_ms() - collector->heard_ms) * NS_PER_MS);
    if (state == COLLECTOR_REFUSED) {
        json_key(out, "refusal");
        report_put_refusal(out, &collector->refusal);
    }
    char progress[PROGRESS_TEXT_BYTES];
    if (state == COLLECTOR_LIVE && progress_board_read(collector->options.progress_board, progress))
        json_key_string(out, "progress", progress);
}

static void put_source(struct report *report, const struct dashboard *dashboard)
{
    const struct collector *collector = report->collector;
    struct buffer *out = report->out;
    json_object_begin(out, "source");
    struct buffer title = {0};
    json_key_string(out, "label", source_label(dashboard->collectors[0], &title));
    buffer_release(&title);
    put_state(report);
    json_key_string(out, "peer", dashboard->options->nats ? "The NATS server" : "The daemon");
    json_key_bool(out, "timed", collector_is_timed(collector));
    json_key_bool(out, "store", collector->is_store);
    json_key_bool(out, "compares", !collector->is_store && !dashboard->options->nats);
    json_key_string(out, "unread", progress_board_unread(collector->options.progress_board));
    json_key_string(out, "filter", collector->filter);
    report_key_ms(report, "filter_ms", collector->made_ns);
    json_key_string(out, "first_filter", dashboard->collectors[0]->filter);
    json_key_string(out, "filter_fixed", dashboard_obstacle(dashboard));
    json_key_printf(out, "budget_percent", "%g", collector->options.request.budget_percent);
    json_object_end(out);
}

static void put_span(struct report *report)
{
    const struct range *range = &report->range;
    struct buffer *out = report->out;
    json_object_begin(out, "span");
    json_key_u64(out, "observed_ns", range->observed_ns);
    report_key_ms(report, "start_ms", range->start_ns);
    report_key_ms(report, "end_ms", range->end_ns);
    json_key_bool(out, "unix_time", report->collector->time_form == TIME_OF_DAY);
    json_key_bool(out, "trimmed", range->trimmed);
    json_key_bool(out, "ticks", range->model.ticks);
    json_key_u64(out, "calls", report->totals.calls);
    json_key_u64(out, "functions", range->model.row_count);
    json_key_u64(out, "events", report->totals.events);
    json_object_end(out);
}

static void put_stretch(struct report *report, uint64_t start_ns, uint64_t end_ns)
{
    json_object_begin(report->out, NULL);
    report_key_ms(report, "start_ms", start_ns);
    report_key_ms(report, "end_ms", end_ns);
    json_object_end(report->out);
}

static void put_moment(struct report *report)
{
    json_array_begin(report->out, "moment");
    if (report->range.moment)
        put_stretch(report, report->range.moment->start_ns, report->range.moment->end_ns);
    json_array_end(report->out);
}

static void put_notices(struct report *report)
{
    const struct page_notice *notices = report->collector->notices;
    json_array_begin(report->out, "notices");
    for (size_t i = 0; i < NOTICES_MAX; i++) {
        if (notices[i].serial == 0)
            continue;
        report_element(report, notices[i].serial);
        json_key_string(report->out, "text", notices[i].text);
        json_object_end(report->out);
    }
    json_array_end(report->out);
}

static void put_loss(struct buffer *out, struct loss loss)
{
    json_key_u64(out, "lost_records", loss.records);
    json_key_u64(out, "lost_calls", loss.calls);
}

static void put_process(struct report *report, const struct totals *totals)
{
    static const char *const states[] = {"started", "exited", "died", "disconnected"};
    const struct known_process *process = totals->process;
    struct buffer *out = report->out;
    report_element(report, process->id);
    report_key_text(out, "name", process->name);
    report_key_text(out, "host", process->host);
    json_key_u64(out, "pid", process->pid);
    json_key_u64(out, "ppid", process->ppid);
    report_key_text(out, "unit", process->unit);
    json_key_string(out, "state", states[range_process_state(&report->range, process)]);
    json_key_bool(out, "replayed", process->replayed);
    json_key_u64(out, "calls", totals->calls);
    put_loss(out, losses_sum(&totals->losses));
    json_key_u64(out, "gaps", losses_sum(&totals->losses).gaps);
    size_t muted = 0;
    for (size_t i = 0; i < process->muting_count; i++)
        muted += process->mutings[i].from_ns <= report->range.paused_ns;
    json_key_u64(out, "muted", muted);
    json_object_end(out);
}

static int compare_processes(const void *left, const void *right, void *context)
{
    const struct range *range = context;
    const struct known_process *chosen = range->process;
    const struct totals *a = *(const struct totals *const *)left,
                        *b = *(const struct totals *const *)right;
    if (a->process == chosen || b->process == chosen)
        return (b->process == chosen) - (a->process == chosen);
    int running = (range_process_state(range, b->process) == PROCESS_RUNNING) -
                  (range_process_state(range, a->process) == PROCESS_RUNNING);
    if (running != 0)
        return running;
    if (a->calls != b->calls)
        return a->calls > b->calls ? -1 : 1;
    int order = strcmp(a->process->name, b->process->name);
    return order != 0 ? order : COMPARE(a->process->id, b->process->id);
}

/* The chosen one, the running ones, the busiest. The page puts them in an order that holds still.
 */
static void put_processes(struct report *report)
{
    const struct id_map *all = &report->range.processes.totals;
    const struct totals **sorted = allocated(calloc(all->count + 1, sizeof(void *)));
    size_t count = 0;
    for (size_t at = 0; (sorted[count] = id_map_next(all, &at));)
        count += sorted[count]->process != NULL;
    qsort_r(sorted, count, sizeof(void *), compare_processes, &report->range);

    json_object_begin(report->out, "processes");
    json_key_u64(report->out, "count", count);
    json_array_begin(report->out, "rows");
    for (size_t i = 0; i < count && i < PROCESSES_SHOWN; i++)
        put_process(report, sorted[i]);
    json_array_end(report->out);
    json_object_end(report->out);
    free(sorted);
}

static void put_slice_losses(struct report *report, const struct slice *slice)
{
    struct totals totals = model_totals(&slice->model, report->range.process);
    const struct loss *losses = totals.losses.by_cause;
    for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++) {
        if (losses[cause].gaps == 0)
            continue;
        json_object_begin(report->out, NULL);
        json_key_string(report->out, "cause",
                        cause < GAP_CAUSE_COUNT ? gap_cause_names[cause] : "unknown");
        report_key_ms(report, "start_ms", slice->start_ns);
        report_key_ms(report, "end_ms", slice->end_ns);
        put_loss(report->out, losses[cause]);
        json_key_bool(report->out, "uncounted", losses[cause].uncounted);
        json_object_end(report->out);
    }
}

static void put_losses(struct report *report)
{
    json_array_begin(report->out, "losses");
    for (size_t i = 0; i < report->range.slice_count; i++)
        put_slice_losses(report, &report->range.slices[i]);
    json_array_end(report->out);
}

static void put_gap_times(struct report *report, bool are_unwatched)
{
    const struct range *range = &report->range;
    const struct gap_times *times = &report->collector->history.gaps;
    for (const struct gap_time *time = times->items; time < times->items + times->count; time++)
        if (time->is_unwatched == are_unwatched && gap_time_affects(time, range->process) &&
            time->end_ns >= range->start_ns && time->start_ns < range->end_ns)
            put_stretch(report, time->start_ns,
                        time->end_ns < range->end_ns ? time->end_ns : range->end_ns);
}

/* A live slice is a gap if it has a loss, or if the source was down in it. */
static void put_gaps(struct report *report)
{
    const struct range *range = &report->range;
    json_array_begin(report->out, "gaps");
    for (size_t i = 0; collector_is_timed(report->collector) && i < range->slice_count; i++) {
        const struct slice *slice = &range->slices[i];
        struct totals totals = model_totals(&slice->model, range->process);
        if (losses_sum(&totals.losses).gaps > 0 ||
            slice->observed_ns < slice->end_ns - slice->start_ns)
            put_stretch(report, slice->start_ns, slice->end_ns);
    }
    put_gap_times(report, false);
    json_array_end(report->out);
    json_array_begin(report->out, "unwatched");
    put_gap_times(report, true);
    json_array_end(report->out);
}

/* How many calls ended in each slice of a store, whatever their function. */
static void put_timeline(struct report *report)
{
    const struct range *range = &report->range;
    json_array_begin(report->out, "timeline");
    for (size_t i = 0; report->collector->is_store && i < range->slice_count; i++) {
        const struct slice *slice = &range->slices[i];
        uint64_t calls = model_totals(&slice->model, range->process).calls;
        if (calls == 0)
            continue;
        json_object_begin(report->out, NULL);
        report_key_ms(report, "start_ms", slice->start_ns);
        report_key_ms(report, "end_ms", slice->end_ns);
        json_key_u64(report->out, "count", calls);
        json_object_end(report->out);
    }
    json_array_end(report->out);
}

static uint64_t muted_ms(const struct model_row *row)
{
    return row->figures.muted_ns / NS_PER_MS;
}

static int compare_mutings(const void *left, const void *right)
{
    const struct model_row *a = *(const struct model_row *const *)left,
                           *b = *(const struct model_row *const *)right;
    if (muted_ms(a) != muted_ms(b))
        return muted_ms(a) > muted_ms(b) ? -1 : 1;
    return strcmp(a->key.symbol->label, b->key.symbol->label);
}

static void put_muted(struct report *report)
{
    const struct model *model = &report->range.model;
    const struct model_row **muted = allocated(calloc(model->row_count + 1, sizeof(void *)));
    size_t count = 0;
    for (size_t i = 0; i < model->row_count; i++)
        if (model->rows[i]->figures.muted_ns > 0)
            muted[count++] = model->rows[i];
    qsort(muted, count, sizeof(void *), compare_mutings);

    json_object_begin(report->out, "muted");
    json_key_u64(report->out, "count", count);
    json_array_begin(report->out, "names");
    for (size_t i = 0; i < count && i < MUTED_NAMES_SHOWN; i++)
        report_key_text(report->out, NULL,
                        short_names_get(report->labels, muted[i]->key.symbol->label));
    json_array_end(report->out);
    json_array_begin(report->out, "times_ms");
    for (size_t i = 0, shown = 0; i < count && shown < MUTED_TIMES_SHOWN; i++) {
        if (i > 0 && muted_ms(muted[i]) == muted_ms(muted[i - 1]))
            continue;
        json_key_u64(report->out, NULL, muted_ms(muted[i]));
        shown++;
    }
    json_array_end(report->out);
    json_object_end(report->out);
    free(muted);
}

void report_write(struct buffer *out, struct dashboard *dashboard, struct collector *collector,
                  const struct page_query *query)
{
    struct short_names labels = {0};
    struct report report = {.out = out,
                            .collector = collector,
                            .query = query,
                            .labels = &labels,
                            .kept = kept_calls_of(dashboard->collectors[0], collector, query),
                            .time_form = collector->time_form};
    range_build(&report.range, &collector->history, query);
    report.totals = model_totals(&report.range.model, NULL);
    json_object_begin(out, NULL);
    put_source(&report, dashboard);
    put_span(&report);
    put_moment(&report);
    put_notices(&report);
    put_processes(&report);
    put_losses(&report);
    put_gaps(&report);
    put_timeline(&report);
    report_table(&report);
    report_chosen(&report);
    report_calls(&report);
    report_running(&report);
    report_open(&report);
    report_flame(&report);
    put_muted(&report);
    report_events(&report);
    report_comparison(&report, dashboard);
    json_row_end(out);
    short_names_release(&labels);
    range_release(&report.range);
}
