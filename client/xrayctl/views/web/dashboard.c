#include "xrayctl/views/web/dashboard.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"

enum {
    IN_USE_MS = 5000,          /* A tab in sight asks every second, */
    ABANDONED_MS = 600 * 1000, /* and a hidden one about every minute. */
    RETRY_MS = 3000,
    RETIRED_LIMIT_BYTES = 128 << 20,
    START_POLL_MS = 10,
};

static void watch(struct dashboard *dashboard, struct collector *collector)
{
    epoll_ctl(dashboard->fd, EPOLL_CTL_ADD, source_fd(collector->source),
              &(struct epoll_event){.events = EPOLLIN});
}

static int unsubscribe(struct dashboard *dashboard, struct collector *collector)
{
    if (collector->source)
        epoll_ctl(dashboard->fd, EPOLL_CTL_DEL, source_fd(collector->source), NULL);
    return collector_close(collector);
}

static int discard(struct dashboard *dashboard, struct collector **place)
{
    if (!*place)
        return STATUS_OK;
    int status = unsubscribe(dashboard, *place);
    collector_free(*place);
    *place = NULL;
    return status;
}

/* Discards those that were asked for longest ago, until there is room for this one. */
static struct collector **retired_make_room(struct dashboard *dashboard, size_t size_bytes)
{
    for (;;) {
        struct collector **oldest = NULL, **empty = NULL;
        size_t total_bytes = size_bytes;
        for (size_t i = 0; i < DASHBOARD_RETIRED_MAX; i++) {
            struct collector **at = &dashboard->retired[i];
            if (!*at) {
                empty = at;
                continue;
            }
            total_bytes += history_bytes(&(*at)->history) + history_pauses_bytes(&(*at)->history);
            if (!oldest || (*at)->asked_ms < (*oldest)->asked_ms)
                oldest = at;
        }
        if (!oldest || (empty && total_bytes <= RETIRED_LIMIT_BYTES))
            return empty;
        discard(dashboard, oldest);
    }
}

/* Empties the place, and keeps what links may lead to. */
static void retire(struct dashboard *dashboard, struct collector **place)
{
    struct collector *collector = *place;
    size_t size_bytes = collector ? history_pauses_bytes(&collector->history) : 0;
    if (size_bytes == 0 || !collector->has_begun) {
        discard(dashboard, place);
        return;
    }
    unsubscribe(dashboard, collector);
    collector->is_complete = true;
    history_keep_only_pauses(&collector->history);
    *retired_make_room(dashboard, size_bytes) = collector;
    *place = NULL;
}

/* The sender shows progress once it has opened the trace and its map. */
static bool await_reading(struct collector *first)
{
    char progress[PROGRESS_TEXT_BYTES];
    while (!progress_board_read(first->options.progress_board, progress)) {
        enum source_state state = collector_step(first);
        if (state != SOURCE_RUNNING)
            return state == SOURCE_DRAINED;
        poll(&(struct pollfd){.fd = source_fd(first->source), .events = POLLIN}, 1, START_POLL_MS);
    }
    first->handlers.refusal = &first->refusal;
    return true;
}

struct dashboard *dashboard_open(const struct options *options, int *status)
{
    const char *filter = options->request.filter ? options->request.filter : "";
    struct dashboard *dashboard = allocated(calloc(1, sizeof *dashboard));
    struct collector *first = dashboard->collectors[0] =
        collector_new(options, (struct topic){filter, .function = ""}, true);
    dashboard->options = options;
    dashboard->fd = epoll_create1(EPOLL_CLOEXEC);
    dashboard->nats_url = options->nats ? allocated(strdup(options->nats)) : NULL;
    dashboard_set_default_filter(dashboard, filter);
    *status = collector_open(first);
    if (first->source && (!options->file || await_reading(first))) {
        watch(dashboard, first);
        return dashboard;
    }
    int last_status = dashboard_close(dashboard);
    *status = *status != STATUS_OK ? *status : last_status;
    return NULL;
}

int dashboard_close(struct dashboard *dashboard)
{
    discard(dashboard, &dashboard->turned_away);
    for (size_t i = 0; i < DASHBOARD_RETIRED_MAX; i++)
        discard(dashboard, &dashboard->retired[i]);
    for (size_t i = 1; i < DASHBOARD_COLLECTORS_MAX; i++)
        discard(dashboard, &dashboard->collectors[i]);
    int status = discard(dashboard, &dashboard->collectors[0]);
    close(dashboard->fd);
    free(dashboard->default_filter);
    free(dashboard->nats_url);
    free(dashboard);
    return status;
}

static void refuse(struct collector *collector, const char *why)
{
    if (!collector->refusal.message[0])
        snprintf(collector->refusal.message, sizeof collector->refusal.message, "%s", why);
}

static void step_later(struct dashboard *dashboard, struct collector *collector,
                       bool command_is_over)
{
    if (command_is_over)
        source_finish(collector->source);
    enum source_state state = collector_step(collector);
    if ((state != SOURCE_RUNNING || collector->refusal.message[0]) &&
        unsubscribe(dashboard, collector) == STATUS_FAILURE)
        refuse(collector, "the subscription has failed");
}

bool dashboard_step(struct dashboard *dashboard)
{
    /* Nobody would see the rest of the file, and adding up what is on its way can take seconds. */
    if (signals_interrupted() && dashboard->options->file)
        return false;
    struct collector *first = dashboard->collectors[0];
    bool was_complete = first->is_complete;
    uint64_t now_ms = clock_now_ms();
    uint64_t abandoned_ms = now_ms > ABANDONED_MS ? now_ms - ABANDONED_MS : 0;
    for (size_t i = 1; i < DASHBOARD_COLLECTORS_MAX; i++) {
        struct collector *collector = dashboard->collectors[i];
        if (!collector)
            continue;
        /* A finished one costs only memory, and its figures may not be had again. */
        if (collector->source && collector->asked_ms < abandoned_ms)
            retire(dashboard, &dashboard->collectors[i]);
        else if (collector->source)
            step_later(dashboard, collector, was_complete && collector_is_timed(first));
    }
    /* Every step takes the one wake-up for signals, so the source that acts on them comes last. */
    enum source_state state = collector_step(first);
    if (state == SOURCE_DRAINED && !was_complete && collector_is_timed(first))
        message("the %s has ended. The dashboard stays up until Ctrl-C",
                dashboard->options->launch ? "command" : "process");
    return state != SOURCE_STOPPED;
}

const char *dashboard_obstacle(const struct dashboard *dashboard)
{
    const struct collector *first = dashboard->collectors[0];
    if (first->is_complete && dashboard->options->pid)
        return "the process has ended";
    return source_obstacle(first->source);
}

/* An empty place, or else that of the collector that is missed least. NULL if all are in use. */
static struct collector **find_place(struct dashboard *dashboard)
{
    struct collector **best = NULL;
    for (size_t i = 1; i < DASHBOARD_COLLECTORS_MAX; i++) {
        struct collector **place = &dashboard->collectors[i];
        if (!*place)
            return place;
        if (!best || (*place)->asked_ms < (*best)->asked_ms)
            best = place;
    }
    return clock_left_ms((*best)->asked_ms + IN_USE_MS) == 0 ? best : NULL;
}

static void subscribe(struct dashboard *dashboard, struct collector *collector)
{
    struct options *options = &collector->options;
    char *nats_url = options->nats ? allocated(strdup(dashboard->nats_url)) : NULL;
    options->nats = nats_url;
    options->duration_ns = 0;
    if (options->launch || options_attach(options)) {
        options->dir = source_dir(dashboard->collectors[0]->source);
        source_lend(dashboard->collectors[0]->source, &options->request);
        options->launch = NULL;
        options->instr_map = NULL;
        options->pid = 0;
        options->follows_service = false;
    }
    collector_open(collector);
    options->nats = dashboard->options->nats;
    free(nats_url);
    if (collector->source)
        watch(dashboard, collector);
    else
        refuse(collector, "the source cannot be opened again: xrayctl's terminal says why");
}

static struct collector *start(struct dashboard *dashboard, struct topic topic)
{
    struct collector *collector = collector_new(dashboard->options, topic, false);
    struct collector **place = find_place(dashboard);
    enum collector_state state = collector_state(dashboard->collectors[0]);
    if (*topic.function && (dashboard->options->nats || collector->is_store))
        refuse(collector, "forwarders and stores do not have the usual calls");
    if (dashboard_obstacle(dashboard))
        refuse(collector, dashboard_obstacle(dashboard));
    if (state == COLLECTOR_DISCONNECTED || state == COLLECTOR_STALLED)
        refuse(collector, "a filter cannot be started while the source does not answer");
    if (!place)
        refuse(collector, "eight other filters are in use. Close a tab that has one");
    if (!place || collector->refusal.message[0])
        place = &dashboard->turned_away;
    retire(dashboard, place);
    if (!collector->refusal.message[0])
        subscribe(dashboard, collector);
    return *place = collector;
}

static const char *filter_meant(const struct dashboard *dashboard, const char *filter)
{
    filter = filter ? filter : dashboard->default_filter;
    return filter[strspn(filter, " \t\r\n")] ? filter : "";
}

struct collector *dashboard_collector(struct dashboard *dashboard, struct topic topic, bool retry)
{
    topic.filter = filter_meant(dashboard, topic.filter);
    if (collector_has_topic(dashboard->collectors[0], topic))
        return dashboard->collectors[0];
    for (size_t i = 1; i < DASHBOARD_COLLECTORS_MAX; i++) {
        struct collector *collector = dashboard->collectors[i];
        if (!collector || !collector_has_topic(collector, topic))
            continue;
        /* A refusal with no code is not about the filter itself, and may pass. */
        bool may_pass = !collector->refusal.code[0] && !collector->has_begun &&
                        clock_left_ms(collector->made_ms + RETRY_MS) == 0;
        if (collector->refusal.message[0] && (retry || may_pass)) {
            retire(dashboard, &dashboard->collectors[i]);
            break;
        }
        collector->asked_ms = clock_now_ms();
        return collector;
    }
    return start(dashboard, topic);
}

struct collector *dashboard_find_retired(struct dashboard *dashboard, const char *filter,
                                         uint64_t until_ns)
{
    for (size_t i = 0; i < DASHBOARD_RETIRED_MAX; i++) {
        struct collector *collector = dashboard->retired[i];
        if (collector && strcmp(collector->filter, filter_meant(dashboard, filter)) == 0 &&
            history_has_pause(&collector->history, until_ns)) {
            collector->asked_ms = clock_now_ms();
            return collector;
        }
    }
    return NULL;
}

void dashboard_set_default_filter(struct dashboard *dashboard, const char *filter)
{
    free(dashboard->default_filter);
    dashboard->default_filter = allocated(strdup(filter));
}
