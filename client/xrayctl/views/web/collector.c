#include "xrayctl/views/web/collector.h"

#include <stdio.h>
#include <stdlib.h>

#include "subscriber/clock.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/proc.h"
#include "xrayctl/store/store.h"
#include "xrayctl/views/web/trace_slices.h"

enum {
    LIVE_LIMIT_BYTES = 64 << 20,
    FILE_LIMIT_BYTES = 512 << 20,
    LATER_SHARE = 4, /* A filter that is typed into the page gets this fraction of those. */
    EVENTS_PER_INTERVAL = 20,
    FILE_SLOW_CALLS = 3,
    STORE_SLOW_CALLS = 30,
    OVERDUE_MS = 2500,
};

static void add_notice(struct collector *collector, const char *text, bool passing)
{
    struct page_notice *oldest = collector->notices;
    if (collector->is_first)
        message("%s", text);
    for (size_t i = 0; i < NOTICES_MAX; i++) {
        struct page_notice *notice = &collector->notices[i];
        if (notice->serial > 0 && strcmp(notice->text, text) == 0)
            return;
        if (notice->serial < oldest->serial)
            oldest = notice;
    }
    *oldest = (struct page_notice){.serial = ++collector->notice_count, .passing = passing};
    snprintf(oldest->text, sizeof oldest->text, "%s", text);
}

static void on_message(void *context, const char *text)
{
    add_notice(context, text, true);
}

static void on_warning(void *context, struct process *process, const struct frame *frame)
{
    struct buffer text = {0};
    describe_notice(&text, process, frame);
    add_notice(context, text_finish(&text), false);
    buffer_release(&text);
}

static void on_process(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    struct known_process *known = names_process(&collector->history.names, process);
    model_totals_for(&collector->history.open.model, known);
    if (known->seen_ns == 0)
        known->seen_ns = clock_unix_ns();
    known->ended_ns = 0;
    collector->has_begun = true;
    for (size_t i = 0; i < NOTICES_MAX && !frame->process.ended; i++) {
        if (collector->notices[i].passing)
            collector->notices[i].serial = 0;
    }
}

static void on_clock(void *context, struct process *process, const struct frame *frame)
{
    (void)frame;
    struct collector *collector = context;
    if (!collector_is_timed(collector))
        collector->time_form = time_form_of(process);
}

static void forget(void *context, struct process *process)
{
    struct collector *collector = context;
    names_end_process(&collector->history.names, process)->ended_ns = clock_unix_ns();
}

static void on_figures(void *context, struct process *process, const struct frame *frame)
{
    model_add_frame(&((struct collector *)context)->history.open.model, process, frame);
}

static void on_stats(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    on_figures(context, process, frame);
    usual_times_add(&collector->usual, &collector->history.names, process, frame);
}

static void add_events(struct history *history, struct process *process, uint32_t tid,
                       const struct record_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind >= RECORD_CUSTOM_EVENT)
            event_sample_add(&history->open.events,
                             listed_event_make(&history->names, process, tid, &rows[i]));
}

static void on_records(void *context, struct process *process, const struct frame *frame)
{
    add_events(&((struct collector *)context)->history, process, frame->tid, frame->records,
               frame->count);
}

static void on_calls(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    struct history *history = &collector->history;
    if (frame->count > 0 && (frame->calls->end == CALL_RUNNING || frame->calls->end == CALL_OPEN)) {
        struct slow_call *call = slow_call_make(&history->names, process, frame->tid, frame->calls,
                                                SLOW_CALL_EVENTS_MAX);
        const struct slices *slices = &history->slices;
        running_calls_offer(&history->open.running,
                            slices->count > 0 ? &slices->items[slices->count - 1].running : NULL,
                            &collector->usual, call);
        slow_call_release(call);
        return;
    }
    on_figures(context, process, frame);
    /* Of a forwarder's events, only these are known to be those of matching calls. */
    for (size_t i = 0; frame->host && *collector->filter && i < frame->count; i++)
        add_events(history, process, frame->tid, frame->calls[i].events,
                   frame->calls[i].event_count);
}

static void on_gap(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    on_figures(context, process, frame);
    if (frame->host && frame->gap.cause == GAP_DISCONNECTED)
        hosts_note_away(&collector->history.hosts, frame->host);
    if (frame->gap.detail || (frame->host && !process))
        on_warning(context, process, frame);
}

static void on_muted(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    struct frame matching = *frame;
    if (!sieve_apply(&collector->sieve, process, false, &matching))
        return;
    names_mute(&collector->history.names, process, &matching);
    on_figures(context, process, &matching);
}

/* A muted function has no calls to show, and must not vanish for that. */
static void add_mutings(struct history *history, uint64_t since_ns)
{
    const struct known_process *process;
    for (size_t at = 0; (process = id_map_next(&history->names.processes, &at));)
        if (process->state == PROCESS_RUNNING)
            model_add_mutings(&history->open.model, process, process->replayed ? 0 : since_ns);
}

/* A stopped process sends nothing, not even that its calls go on, so only the kernel can tell. */
static void find_stopped(struct history *history, uint64_t now_ns)
{
    struct known_process *process;
    for (size_t at = 0; (process = id_map_next(&history->names.processes, &at));) {
        const struct totals *totals = id_map_get(&history->open.model.totals, process->id);
        bool is_silent = process->state == PROCESS_RUNNING && !process->host &&
                         !process->replayed && (!totals || totals->calls == 0);
        int state = is_silent ? thread_status_read((pid_t)process->pid).state : 0;
        if (state != 'T' && state != 't')
            process->stopped_ns = 0;
        else if (process->stopped_ns == 0)
            process->stopped_ns = now_ns;
    }
}

static void on_interval(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    struct history *history = &collector->history;
    uint64_t start_ns = frame->interval.start_ns, end_ns = frame->interval.end_ns;
    collector->heard_ms = clock_now_ms();
    if (frame->interval.is_gap) {
        uint64_t owner = process ? names_process(&history->names, process)->id : 0;
        trace_slices_mark_gap(
            history, (struct gap_time){start_ns, end_ns, owner, frame->interval.is_unwatched});
    } else if (!collector_is_timed(collector)) {
        if (process || collector->is_store)
            trace_slices_place(history, start_ns, end_ns);
    } else if (frame->host) {
        hosts_add_report(&history->hosts, &history->gaps, frame->host,
                         end_ns > start_ns ? end_ns - start_ns : 0, clock_unix_ns());
    } else if (!process && collector->down_since_ns == 0) {
        add_mutings(history, start_ns);
        if (collector->is_first)
            find_stopped(history, end_ns);
        history_close(history, start_ns, end_ns, true);
    }
}

static void on_any(void *context, struct process *process, const struct frame *frame)
{
    (void)process, (void)frame;
    struct collector *collector = context;
    if (collector_is_timed(collector) && history_needs_flush(&collector->history))
        history_flush(&collector->history, clock_unix_ns());
}

static const struct handlers handlers = {
    .on = {[FRAME_WARNING] = on_warning,
           [FRAME_PROCESS] = on_process,
           [FRAME_CLOCK] = on_clock,
           [FRAME_RECORDS] = on_records,
           [FRAME_CALLS] = on_calls,
           [FRAME_STATS] = on_stats,
           [FRAME_PATHS] = on_figures,
           [FRAME_INTERVAL] = on_interval,
           [FRAME_GAP] = on_gap,
           [FRAME_MUTED] = on_muted},
    .raw = on_any,
    .forget = forget,
    .message = on_message,
    .wants_causes = true,
};

static void on_slow(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    for (size_t i = 0; i < frame->count; i++)
        contrast_add(&collector->contrast, SIDE_SLOW, process, &frame->calls[i], 1);
}

static void on_usual(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    contrast_add(&collector->contrast, SIDE_USUAL, process,
                 process && frame->count ? frame->calls : NULL, frame->usual_count);
}

static void ask_for_comparison(struct collector *collector)
{
    struct request *request = &collector->options.request;
    request->view = "explain";
    request->explain = collector->function;
    request->usual = true;
    collector->handlers =
        (struct handlers){.on = {[FRAME_CALLS] = on_slow, [FRAME_USUAL] = on_usual}, .quiet = true};
}

static void ask_for_statistics(struct collector *collector)
{
    struct request *request = &collector->options.request;
    request->view = "stats";
    request->paths = request->slowest = request->trees = true;
    request->running = request->matching_events = true;
    request->events = EVENTS_PER_INTERVAL;
    /* A file is reported by its own time, and so is each host on NATS. */
    if (collector->options.file || collector->options.nats)
        request->trace_intervals = TRACE_SLICES;
    collector->handlers = handlers;
    if (collector->options.file) {
        request->interval_ms = 0;
        collector->history.open.model.rules.slow_calls =
            collector->is_store ? STORE_SLOW_CALLS : FILE_SLOW_CALLS;
        collector->time_form = collector->is_store ? TIME_OF_DAY : TIME_IN_TICKS;
    }
}

struct collector *collector_new(const struct options *options, struct topic topic, bool is_first)
{
    struct collector *collector = allocated(calloc(1, sizeof *collector));
    collector->filter = allocated(strdup(topic.filter));
    collector->function = allocated(strdup(topic.function));
    collector->options = *options;
    collector->options.progress_board = progress_board_new();
    collector->options.request.filter = *topic.filter ? collector->filter : NULL;
    collector->options.request.over_ns = topic.over_ns;
    collector->is_first = is_first;
    collector->is_store = options->file && store_is_at(options->file);
    collector->made_ms = collector->asked_ms = clock_now_ms();
    collector->made_ns = clock_unix_ns();
    size_t limit_bytes = options->file ? FILE_LIMIT_BYTES : LIVE_LIMIT_BYTES;
    history_init(&collector->history, is_first ? limit_bytes : limit_bytes / LATER_SHARE);

    if (*topic.function)
        ask_for_comparison(collector);
    else
        ask_for_statistics(collector);
    collector->handlers.context = collector;
    collector->handlers.refusal = is_first ? NULL : &collector->refusal;
    /* The first one's source reports a bad filter itself. */
    sieve_init(&collector->sieve, &collector->options.request,
               is_first ? &(struct refusal){0} : &collector->refusal);
    return collector;
}

bool collector_has_topic(const struct collector *collector, struct topic topic)
{
    return strcmp(collector->filter, topic.filter) == 0 &&
           strcmp(collector->function, topic.function) == 0 &&
           collector->options.request.over_ns == topic.over_ns;
}

int collector_open(struct collector *collector)
{
    int status = STATUS_OK;
    collector->source = source_open(&collector->options, &collector->options.request,
                                    &collector->handlers, &status);
    collector->heard_ms = clock_now_ms();
    return status;
}

/* The figures hold still while the source is down. Afterwards that time is one slice, a gap. */
static void mind_outage(struct collector *collector)
{
    struct history *history = &collector->history;
    bool is_down = source_is_down(collector->source);
    if (is_down == (collector->down_since_ns > 0))
        return;
    uint64_t now_ns = clock_unix_ns();
    if (is_down) {
        collector->down_since_ns = now_ns;
        return;
    }
    uint64_t since_ns = slices_end_ns(&history->slices);
    history_close(history, since_ns > 0 ? since_ns : collector->down_since_ns, now_ns, false);
    collector->down_since_ns = 0;
    collector->heard_ms = clock_now_ms();
}

enum source_state collector_step(struct collector *collector)
{
    enum source_state state = source_step(collector->source);
    collector->stepped_ms = clock_now_ms();
    mind_outage(collector);
    if (state == SOURCE_RUNNING || collector->is_complete)
        return state;
    collector->is_complete = true;
    if (collector_is_timed(collector))
        history_flush(&collector->history, clock_unix_ns());
    else
        trace_slices_finish(&collector->history);
    return state;
}

int collector_close(struct collector *collector)
{
    int status = collector->source ? source_close(collector->source) : STATUS_OK;
    collector->source = NULL;
    return status;
}

void collector_free(struct collector *collector)
{
    history_release(&collector->history);
    progress_board_free(collector->options.progress_board);
    usual_times_release(&collector->usual);
    sieve_release(&collector->sieve);
    contrast_release(&collector->contrast);
    free(collector->function);
    free(collector->filter);
    free(collector);
}

enum collector_state collector_state(const struct collector *collector)
{
    if (collector->refusal.message[0])
        return COLLECTOR_REFUSED;
    if (collector->is_complete)
        return COLLECTOR_FINISHED;
    if (collector->down_since_ns > 0)
        return COLLECTOR_DISCONNECTED;
    /*
     * The last step counts, not the present, since xrayctl itself may have been held up. On NATS,
     * intervals are xrayctl's own, and a silent host is a gap.
     */
    uint64_t due_ms = collector->heard_ms + collector->options.request.interval_ms + OVERDUE_MS;
    return collector_is_timed(collector) && !collector->options.nats &&
                   collector->stepped_ms > due_ms
               ? COLLECTOR_STALLED
               : COLLECTOR_LIVE;
}
