#include "xrayctl/source/store/store_driver.h"

#include <stdio.h>

#include "proto/base/histogram.h"
#include "proto/frames/frames.h"
#include "xrayctl/base/frame_edit.h"
#include "xrayctl/store/coverage.h"

enum { CALLS_PER_STEP = 256 };

struct replay {
    struct source *source;
    struct store store;
    const struct request *request;
    struct search search;
    struct coverage coverage;
    size_t next; /* Of the search's calls. */
};

static void *create(struct source *source, const struct options *options)
{
    struct replay *replay = allocated(calloc(1, sizeof *replay));
    replay->source = source;
    if (options->files.count > 1 || options->instr_map) {
        source_say(source, "a store is read by itself, and has its own names");
        source_fail(source, STATUS_USAGE);
    } else if (store_open(&replay->store, options->file, STORE_READ)) {
        replay->coverage = coverage_of(&replay->store, ALL_TIME, 0);
        return replay;
    }
    free(replay);
    return NULL;
}

static bool wants(const struct request *request, const char *view)
{
    return request->view && strcmp(request->view, view) == 0;
}

static bool subscribe(void *self, const struct request *request, struct refusal *refusal)
{
    struct replay *replay = self;
    if (!wants(request, "explain") && !wants(request, "calls") && !wants(request, "stats")) {
        snprintf(refusal->message, sizeof refusal->message,
                 "this is a store, which has only slow calls: read it with `xrayctl history`");
        return false;
    }
    struct search search;
    bool is_found = search_run(&search, &replay->store, ALL_TIME, request, refusal);
    search_release(is_found ? &replay->search : &search);
    if (is_found) {
        replay->search = search;
        replay->request = request;
        replay->next = 0;
    }
    return is_found;
}

/* `frame` is about the entry's process, and needs no decoding. */
static void deliver(struct replay *replay, struct entry *entry, struct frame frame)
{
    frame.host = entry->host;
    frame.proc = entry->process->proc;
    frame.pid = entry->frame.pid;
    frame.tid = entry->frame.tid;
    source_deliver(replay->source, &entry->catalog, entry->reader, &frame);
}

enum interval_kind { INTERVAL_REPORT, INTERVAL_LOST, INTERVAL_UNWATCHED };

/* It is about no process, since a store's timeline is that of all. */
static void interval_deliver(struct replay *replay, struct period period, enum interval_kind kind)
{
    struct frame frame = {.type = FRAME_INTERVAL,
                          .proc = ID_NONE,
                          .interval = {period.since_ns, period.until_ns, kind != INTERVAL_REPORT,
                                       kind == INTERVAL_UNWATCHED}};
    struct frame_reader *no_rows = allocated(frame_reader_new());
    source_deliver(replay->source, &(struct catalog){0}, no_rows, &frame);
    frame_reader_free(no_rows);
}

/* Its callers, itself, and then its tree. */
static void paths_deliver(struct replay *replay, struct entry *entry, const struct call_row *call)
{
    uint32_t own = (uint32_t)call->depth;
    size_t node_count = call->tree ? call->tree->node_count : 0;
    struct path_row *rows = allocated(calloc(own + 1 + node_count, sizeof *rows));
    for (uint32_t i = 0; i < own; i++)
        rows[i] = (struct path_row){.parent = i - 1, .func_id = call->stack[i]};
    rows[own] = (struct path_row){.parent = own - 1,
                                  .func_id = call->func_id,
                                  .count = 1,
                                  .total_ns = call->duration_ns,
                                  .self_ns = call->self_ns};
    for (size_t i = 0; i < node_count; i++) {
        rows[own + 1 + i] = call->tree->nodes[i];
        rows[own + 1 + i].parent += own + 1;
    }
    _Static_assert(ID_NONE + 1 == 0, "the sums above count on it");
    deliver(replay, entry,
            (struct frame){.type = FRAME_PATHS, .count = own + 1 + node_count, .paths = rows});
    free(rows);
}

static void statistics_deliver(struct replay *replay, struct entry *entry)
{
    const struct call_row *call = entry->frame.calls;
    uint64_t ns = call->duration_ns, histogram[] = {histogram_bucket(ns), 1};
    struct stats_row row = {
        .func_id = call->func_id,
        .tid = replay->request->by_thread ? entry->frame.tid : ID_NONE,
        .count = 1,
        .total_ns = ns,
        .self_ns = call->self_ns,
        .min_ns = ns,
        .max_ns = ns,
        .histogram = histogram,
        .bucket_count = 1,
        .measured_ns = call->waits.is_known ? ns : 0,
        .blocked_ns = call->waits.blocked_ns,
        .preempted_ns = call->waits.preempted_ns,
    };
    struct event_count_row events = {ID_NONE, call->event_count};
    bool has_ended = call->end != CALL_RUNNING && call->end != CALL_OPEN;
    if (has_ended)
        deliver(
            replay, entry,
            (struct frame){.type = FRAME_STATS, .count = 1, .stats = &row, .events = {&events, 1}});
    if (has_ended && replay->request->events > 0)
        deliver(replay, entry,
                (struct frame){
                    .type = FRAME_RECORDS, .count = call->event_count, .records = call->events});
    if (has_ended && replay->request->paths)
        paths_deliver(replay, entry, call);
    if (has_ended ? replay->request->slowest : replay->request->running)
        deliver(replay, entry, entry->frame);
    if (replay->request->trace_intervals > 0)
        interval_deliver(replay, (struct period){call->start_ns + ns, call->start_ns + ns},
                         INTERVAL_REPORT);
}

/* The timeline spans all that was watched, with the rest as gaps. */
static void timeline_deliver(struct replay *replay)
{
    const struct coverage *coverage = &replay->coverage;
    uint64_t ends_ns[] = {coverage->watched.since_ns, coverage->watched.until_ns};
    for (size_t i = 0; i < 2 && coverage->kind_count > 0; i++)
        interval_deliver(replay, (struct period){ends_ns[i], ends_ns[i]}, INTERVAL_REPORT);
    for (size_t i = 0; i < coverage->hole_count; i++)
        interval_deliver(replay, coverage->holes[i].period, INTERVAL_UNWATCHED);
    for (size_t i = 0; i < coverage->lossy_minute_count; i++)
        interval_deliver(replay, coverage->lossy_minutes[i], INTERVAL_LOST);
}

static void entry_deliver(struct replay *replay, struct entry *entry)
{
    while (entry_next(entry, &replay->store)) {
        struct frame frame = entry->frame;
        if (frame.type == FRAME_PROCESS)
            frame.process.replayed = true;
        if (frame.type == FRAME_PROCESS || frame.type == FRAME_CLOCK)
            deliver(replay, entry, frame);
    }
    if (entry_is_whole(entry) && wants(replay->request, "stats"))
        statistics_deliver(replay, entry);
    else if (entry_is_whole(entry))
        deliver(replay, entry, entry->frame);
    source_forget(replay->source, &entry->catalog);
}

static void coverage_deliver(struct replay *replay)
{
    struct buffer text = {0}, frames = {0};
    struct coverage told = replay->coverage;
    /* A view with a timeline shows these there. */
    if (replay->request->trace_intervals > 0)
        told.hole_count = told.gaps = 0;
    coverage_put_text(&text, &told);
    frame_write_subscribed(&frames, replay->request->view, 0, false);
    for (char *rest = text_finish(&text), *line; (line = strsep(&rest, "\n")) && rest;)
        frame_write_notice(&frames, "store", line);
    struct frame_reader *reader = frame_reader_of(frames.data, frames.size);
    for (const struct frame *frame; (frame = frame_reader_next(reader));)
        source_deliver(replay->source, &(struct catalog){0}, reader, frame);
    frame_reader_free(reader);
    buffer_release(&frames);
    buffer_release(&text);
}

static void step(void *self)
{
    struct replay *replay = self;
    struct entry entry = {0};
    if (replay->next == 0)
        coverage_deliver(replay);
    if (replay->next == 0 && replay->request->trace_intervals > 0)
        timeline_deliver(replay);
    for (size_t i = 0; i < CALLS_PER_STEP && replay->next < replay->search.count; i++) {
        entry_open(&entry, &replay->store, replay->search.calls[replay->next++].id);
        entry_deliver(replay, &entry);
    }
    entry_release(&entry);
    if (replay->next < replay->search.count)
        source_wake(replay->source, 0);
    else
        source_drained(replay->source);
}

static void finish(void *self)
{
    source_drained(((struct replay *)self)->source);
}

static int destroy(void *self)
{
    struct replay *replay = self;
    search_release(&replay->search);
    coverage_release(&replay->coverage);
    bool is_whole = store_close(&replay->store);
    free(replay);
    return is_whole ? STATUS_OK : STATUS_FAILURE;
}

const struct source_driver store_driver = {
    .create = create, .subscribe = subscribe, .step = step, .finish = finish, .destroy = destroy};
