#include "xrayctl/views/web/collector.h"

#include <stdio.h>
#include <stdlib.h>

#include "subscriber/clock.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"
#include "xrayctl/views/web/trace_slices.h"

enum {
    LIVE_LIMIT_BYTES = 64 << 20,
    FILE_LIMIT_BYTES = 512 << 20,
    LATER_SHARE = 4, /* A filter that is typed into the page gets this fraction of those. */
    EVENTS_PER_INTERVAL = 20,
    FILE_SLOW_CALLS = 3,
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
    /* A host's first report covers the interval before it. */
    if (known->seen_ns == 0)
        known->seen_ns = clock_unix_ns() -
                         (process->host ? collector->options.request.interval_ms : 0) * NS_PER_MS;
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
        slowest_offer(history->open.running, RUNNING_CALLS_KEPT, call);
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
    collector->history.open.has_gap = true;
    if (frame->gap.detail || (frame->host && !process))
        on_warning(context, process, frame);
}

static void on_muted(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    names_mute(&collector->history.names, process, frame);
    on_figures(context, process, frame);
}

/* A muted function has no calls to show, and must not vanish for that. */
static void add_mutings(struct history *history, uint64_t since_ns)
{
    const struct known_process *process;
    for (size_t at = 0; (process = id_map_next(&history->names.processes, &at));)
        if (process->state == PROCESS_RUNNING)
            model_add_mutings(&history->open.model, process, process->replayed ? 0 : since_ns);
}

static void on_interval(void *context, struct process *process, const struct frame *frame)
{
    struct collector *collector = context;
    struct history *history = &collector->history;
    uint64_t start_ns = frame->interval.start_ns, end_ns = frame->interval.end_ns;
    collector->heard_ms = clock_now_ms();
    if (process && frame->interval.is_gap) {
        trace_slices_mark_gap(history, start_ns, end_ns);
    } else if (process) {
        trace_slices_place(history, start_ns, end_ns);
    } else if (collector_is_timed(collector) && collector->down_since_ns == 0) {
        add_mutings(history, start_ns);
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
           [FRAME_STATS] = on_figures,
           [FRAME_PATHS] = on_figures,
           [FRAME_INTERVAL] = on_interval,
           [FRAME_GAP] = on_gap,
           [FRAME_MUTED] = on_muted},
    .raw = on_any,
    .forget = forget,
    .message = on_message,
};

struct collector *collector_new(const struct options *options, const char *filter, bool is_first)
{
    struct collector *collector = allocated(calloc(1, sizeof *collector));
    collector->filter = allocated(strdup(filter));
    collector->options = *options;
    collector->options.progress_board = progress_board_new();
    collector->handlers = handlers;
    collector->handlers.context = collector;
    collector->handlers.refusal = is_first ? NULL : &collector->refusal;
    collector->is_first = is_first;
    collector->made_ms = collector->asked_ms = clock_now_ms();
    size_t limit_bytes = options->file ? FILE_LIMIT_BYTES : LIVE_LIMIT_BYTES;
    history_init(&collector->history, is_first ? limit_bytes : limit_bytes / LATER_SHARE);

    struct request *request = &collector->options.request;
    request->view = "stats";
    request->filter = *filter ? collector->filter : NULL;
    request->paths = request->slowest = request->trees = true;
    request->running = request->matching_events = true;
    request->events = EVENTS_PER_INTERVAL;
    if (options->file) {
        request->interval_ms = 0;
        request->trace_intervals = TRACE_SLICES;
        collector->history.open.model.rules.slow_calls = FILE_SLOW_CALLS;
        collector->time_form = TIME_IN_TICKS;
    }
    return collector;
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
    history->open.has_gap = true;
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
