#include "xrayctl/views/web/dashboard.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "subscriber/clock.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"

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
    text_char(&text, '\0');
    add_notice(context, allocated(text.failed ? NULL : text.data), false);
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
    slice_ledger(&dashboard->history.open, roster_member(&dashboard->history.roster, process));
    for (size_t i = 0; i < DASHBOARD_NOTICES_MAX && !frame->process.ended; i++) {
        if (dashboard->notices[i].passing)
            dashboard->notices[i].serial = 0;
    }
}

static void forget(void *context, struct process *process)
{
    struct dashboard *dashboard = context;
    struct member *member = roster_member(&dashboard->history.roster, process);
    if (!process->facts.ended)
        member->state = MEMBER_DISCONNECTED;
    else
        member->state = strcmp(process->facts.state, "died") == 0 ? MEMBER_DIED : MEMBER_EXITED;
}

static void on_stats(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    struct history *history = &dashboard->history;
    struct member *member = roster_member(&history->roster, process);
    dashboard->ticks |= process->clock.ticks_per_second == 0 && frame->count > 0;
    for (const struct stats_row *row = frame->stats; row < frame->stats + frame->count; row++)
        slice_add_stats(&history->open, member,
                        roster_symbol(&history->roster, process, row->func_id), row);
    for (size_t i = 0; i < frame->events.count; i++)
        slice_ledger(&history->open, member)->events += frame->events.rows[i].count;
}

static void on_paths(void *context, struct process *process, const struct frame *frame)
{
    struct history *history = &((struct dashboard *)context)->history;
    uint32_t *places = allocated(calloc(frame->count + 1, sizeof *places));
    for (size_t i = 0; i < frame->count; i++) {
        const struct path_row *row = &frame->paths[i];
        struct tree_node node = {
            .member = roster_member(&history->roster, process),
            .symbol = roster_symbol(&history->roster, process, row->func_id),
            .parent = row->parent == FRAME_NONE ? FRAME_NONE : places[row->parent],
            .count = row->count,
            .self_ns = row->self_ns,
        };
        places[i] = call_tree_add(&history->open.tree, node);
    }
    free(places);
}

static void on_calls(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    struct history *history = &dashboard->history;
    for (size_t i = 0; i < frame->count; i++)
        slice_add_call(&history->open, exhibit_from_call(&history->roster, process, frame->tid,
                                                         &frame->calls[i], ++dashboard->serial));
}

static void on_records(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    struct history *history = &dashboard->history;
    for (size_t i = 0; i < frame->count; i++) {
        if (frame->records[i].kind >= RECORD_CUSTOM_EVENT)
            history_add_event(history, exhibit_from_event(&history->roster, process, frame->tid,
                                                          &frame->records[i], ++dashboard->serial));
    }
}

static void on_gap(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    struct history *history = &dashboard->history;
    struct member *member = process ? roster_member(&history->roster, process) : NULL;
    bool uncounted = frame->gap.lost == GAP_LOST_UNKNOWN;
    loss_add(&slice_ledger(&history->open, member)->losses[frame->gap.cause],
             &(struct loss){1, uncounted ? 0 : frame->gap.lost, uncounted});
    dashboard->disconnected |= frame->gap.cause == GAP_DISCONNECTED && !process && !frame->host;
    if (frame->gap.detail || (frame->host && !process))
        on_warning(context, process, frame);
}

static void on_muted(void *context, struct process *process, const struct frame *frame)
{
    struct dashboard *dashboard = context;
    for (size_t i = 0; i < frame->count; i++)
        roster_mute(&dashboard->history.roster, process, frame->muted[i], frame->muted_time_ns);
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
           [FRAME_CALLS] = on_calls,
           [FRAME_STATS] = on_stats,
           [FRAME_PATHS] = on_paths,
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
    free(dashboard->filter);
    free(dashboard);
}

struct dashboard *dashboard_open(const struct options *options, int *status)
{
    struct dashboard *dashboard = allocated(calloc(1, sizeof *dashboard));
    dashboard->options = options;
    bool timed = dashboard_is_timed(dashboard);
    dashboard->history.limit_bytes = timed ? LIVE_LIMIT_BYTES : FILE_LIMIT_BYTES;
    dashboard->rereading.roster = &dashboard->history.roster;
    dashboard->rereading.serial = &dashboard->serial;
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
    struct request request = dashboard->request;
    char *copy = filter[strspn(filter, " \t")] ? allocated(strdup(filter)) : NULL;
    request.filter = copy;
    if (!source_resubscribe(dashboard->source, &request, refusal)) {
        free(copy);
        return false;
    }
    free(dashboard->filter);
    dashboard->filter = copy;
    dashboard->request = request;
    start_afresh(dashboard);
    return true;
}

const struct timeline *dashboard_timeline(struct dashboard *dashboard, const struct symbol *symbol)
{
    struct rereading *rereading = &dashboard->rereading;
    if (!rereading_find(rereading, symbol) && dashboard->state == SOURCE_DRAINED &&
        !*rereading->refusal.message &&
        rereading_start(rereading, dashboard->source, &dashboard->handlers, dashboard->request,
                        symbol))
        dashboard->state = SOURCE_RUNNING;
    return rereading_find(rereading, symbol);
}
