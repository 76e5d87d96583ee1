#include "xrayctl/views/web/dashboard.h"

#include <stdio.h>
#include <stdlib.h>

#include "subscriber/clock.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"
#include "xrayctl/views/web/report_calls.h"

enum {
    LIVE_LIMIT_BYTES = 64 << 20,
    FILE_LIMIT_BYTES = 512 << 20,
    LIVE_EVENTS_PER_INTERVAL = 20,
    FILE_EVENTS = 200,
};

static void add_notice(struct dashboard *dashboard, const char *text, bool passing)
{
    struct dashboard_notice *oldest = dashboard->notices;
    message("%s", text);
    for (size_t i = 0; i < DASHBOARD_NOTICES_MAX; i++) {
        struct dashboard_notice *notice = &dashboard->notices[i];
        if (notice->serial > 0 && strcmp(notice->text, text) == 0)
            return;
        if (notice->serial < oldest->serial)
            oldest = notice;
    }
    *oldest = (struct dashboard_notice){.serial = ++dashboard->serial, .passing = passing};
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

static void on_subscribed(void *context, struct process *process, const struct frame *frame)
{
    (void)process, (void)frame;
    struct dashboard *dashboard = context;
    uint64_t now_ns = clock_unix_ns();
    uint64_t since_ns = history_end_ns(&dashboard->history);
    if (dashboard->disconnected)
        history_close(&dashboard->history, since_ns ? since_ns : now_ns, now_ns, false);
    dashboard->disconnected = false;
}

static void on_process(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    model_totals_for(&dashboard->history.open, names_process(&dashboard->history.names, process));
    for (size_t i = 0; i < DASHBOARD_NOTICES_MAX && !frame->process.ended; i++) {
        if (dashboard->notices[i].passing)
            dashboard->notices[i].serial = 0;
    }
}

static void forget(void *context, struct process *process)
{
    struct dashboard *dashboard = context;
    names_end_process(&dashboard->history.names, process);
}

static void on_figures(void *context, struct process *process, const struct frame *frame)
{
    model_add_frame(&((struct dashboard *)context)->history.open, process, frame);
}

static void on_records(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    struct history *history = &dashboard->history;
    for (size_t i = 0; i < frame->count; i++) {
        if (frame->records[i].kind >= RECORD_CUSTOM_EVENT)
            history_add_event(history, listed_event_make(&history->names, process, frame->tid,
                                                         &frame->records[i], ++dashboard->serial));
    }
}

static void on_gap(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    on_figures(context, process, frame);
    dashboard->disconnected |= frame->gap.cause == GAP_DISCONNECTED && !process && !frame->host;
    if (frame->gap.detail || (frame->host && !process))
        on_warning(context, process, frame);
}

static void on_muted(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    names_mute(&dashboard->history.names, process, frame);
}

static void on_interval(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct dashboard *dashboard = context;
    history_close(&dashboard->history, frame->interval.start_ns, frame->interval.end_ns, true);
}

static void on_any(void *context, struct process *process, const struct frame *frame)
{
    (void)process, (void)frame;
    struct history *history = &((struct dashboard *)context)->history;
    if (history_needs_flush(history))
        history_flush(history, clock_unix_ns());
}

static const struct handlers first_handlers = {
    .on = {[FRAME_SUBSCRIBED] = on_subscribed,
           [FRAME_WARNING] = on_warning,
           [FRAME_PROCESS] = on_process,
           [FRAME_RECORDS] = on_records,
           [FRAME_CALLS] = on_figures,
           [FRAME_STATS] = on_figures,
           [FRAME_PATHS] = on_figures,
           [FRAME_INTERVAL] = on_interval,
           [FRAME_GAP] = on_gap,
           [FRAME_MUTED] = on_muted},
    .raw = on_any,
    .forget = forget,
    .message = on_message,
};

static void start_afresh(struct dashboard *dashboard)
{
    dashboard->handlers = first_handlers;
    dashboard->handlers.context = dashboard;
    dashboard->state = SOURCE_RUNNING;
    dashboard->complete = false;
    dashboard->disconnected = false;
    history_clear(&dashboard->history);
    rereading_release(&dashboard->rereading);
    memset(dashboard->notices, 0, sizeof dashboard->notices);
}

static void dashboard_free(struct dashboard *dashboard)
{
    history_release(&dashboard->history);
    rereading_release(&dashboard->rereading);

    free(dashboard);
}

struct dashboard *dashboard_open(const struct options *options, int *status)
{
    struct dashboard *dashboard = allocated(calloc(1, sizeof *dashboard));
    dashboard->options = options;
    bool timed = dashboard_is_timed(dashboard);
    history_init(&dashboard->history, timed ? LIVE_LIMIT_BYTES : FILE_LIMIT_BYTES);
    dashboard->rereading.names = &dashboard->history.names;

    start_afresh(dashboard);
    dashboard->request = options->request;
    dashboard->request.view = "stats";
    dashboard->request.paths = true;
    dashboard->request.slowest = true;
    dashboard->request.events = timed ? LIVE_EVENTS_PER_INTERVAL : FILE_EVENTS;
    dashboard->source = source_open(options, &dashboard->request, &dashboard->handlers, status);
    if (dashboard->source)
        return dashboard;
    dashboard_free(dashboard);
    return NULL;
}

int dashboard_close(struct dashboard *dashboard)
{
    int status = source_close(dashboard->source);
    dashboard_free(dashboard);
    return status;
}

bool dashboard_step(struct dashboard *dashboard)
{
    dashboard->state = source_step(dashboard->source);
    if (dashboard->state == SOURCE_DRAINED && !dashboard->complete) {
        dashboard->complete = true;
        history_flush(&dashboard->history, clock_unix_ns());
        if (dashboard->options->launch)
            message("the command has ended. The dashboard stays up until Ctrl-C");
    }
    return dashboard->state != SOURCE_STOPPED;
}

bool dashboard_set_filter(struct dashboard *dashboard, const char *filter, struct refusal *refusal)
{
    if (!source_set_filter(dashboard->source, &dashboard->request, filter, refusal))
        return false;
    start_afresh(dashboard);
    return true;
}

const struct latency_chart *dashboard_chart(struct dashboard *dashboard,
                                            const struct symbol *symbol)
{
    struct rereading *rereading = &dashboard->rereading;
    if (!rereading_find(rereading, symbol) && dashboard->state == SOURCE_DRAINED &&
        !*rereading->refusal.message &&
        rereading_start(rereading, dashboard->source, &dashboard->handlers, dashboard->request,
                        symbol))
        dashboard->state = SOURCE_RUNNING;
    return rereading_find(rereading, symbol);
}
