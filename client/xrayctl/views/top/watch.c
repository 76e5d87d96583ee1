#include "xrayctl/views/top/watch.h"

#include <stdlib.h>

#include "proto/base/utf8.h"
#include "subscriber/clock.h"
#include "xrayctl/base/message.h"

static void watched_init(struct watched *watched, struct names *names)
{
    *watched = (struct watched){0};
    for (enum period period = 0; period < PERIOD_COUNT; period++)
        watched->models[period].rules = (struct model_rules){.names = names, .by = BY_UNIT};
    struct model_rules *overall = &watched->models[PERIOD_OVERALL].rules;
    overall->slow_calls = SLOW_CALLS_MAX;
    overall->slow_call_age_ns = SLOW_CALL_RECENT_S * NS_PER_SECOND;
    overall->paths = KEEP_CALL_GRAPH;
}

static struct watched *watched_for(struct watch *watch, struct process *process)
{
    struct known_process *known = names_process(&watch->names, process);
    if (known->user)
        return known->user;
    struct watched *watched = allocated(malloc(sizeof *watched));
    watched_init(watched, &watch->names);
    watched->process = known;
    struct watched *last = &watch->all;
    while (last->next)
        last = last->next;
    return last->next = known->user = watched;
}

static void watched_empty(struct watched *watched)
{
    for (enum period period = 0; period < PERIOD_COUNT; period++)
        model_release(&watched->models[period]);
    watched->losses = (struct losses){0};
}

static void watched_remove(struct watched **link)
{
    struct watched *watched = *link;
    *link = watched->next;
    watched->process->user = NULL;
    watched_empty(watched);
    free(watched);
}

/* Symbols stay, since a paused screen refers to them. */
static void sweep_processes(struct watch *watch)
{
    for (struct watched *watched = &watch->all; watched; watched = watched->next) {
        model_mark(&watched->models[PERIOD_OVERALL]);
        if (watched->process)
            watched->process->marked = true;
    }
    names_sweep_processes(&watch->names);
    watch->swept_processes = watch->names.processes.count;
}

static void drop_ended(struct watch *watch)
{
    size_t ended = 0;
    for (const struct watched *watched = watch->all.next; watched; watched = watched->next)
        ended += watched->process->state != PROCESS_RUNNING;
    for (struct watched **link = &watch->all.next; *link && ended > ENDED_PROCESSES_MAX;) {
        if ((*link)->process->state == PROCESS_RUNNING || (*link)->process->id == watch->chosen) {
            link = &(*link)->next;
            continue;
        }
        for (enum period period = 0; period < PERIOD_COUNT; period++)
            model_add(&watch->all.models[period], &(*link)->models[period], NULL);
        watched_remove(link);
        ended--;
    }
    if (watch->names.processes.count > 2 * watch->swept_processes + ENDED_PROCESSES_MAX)
        sweep_processes(watch);
}

static void on_forget(void *context, struct process *process)
{
    struct watch *watch = context;
    names_end_process(&watch->names, process);
    drop_ended(watch);
}

static void on_frame(void *context, struct process *process, const struct frame *frame)
{
    struct watch *watch = context;
    struct watched *watched = watched_for(watch, process);
    model_add_frame(&watched->models[PERIOD_OVERALL], process, frame);
    if (frame->type == FRAME_STATS && watch->has_intervals)
        model_add_frame(&watched->models[PERIOD_PENDING], process, frame);
    if (frame->type == FRAME_MUTED)
        names_mute(&watch->names, process, frame);
}

static void end_interval(struct watch *watch)
{
    watch->has_news = true;
    for (struct watched *watched = &watch->all; watched; watched = watched->next) {
        struct model *latest = &watched->models[PERIOD_LATEST];
        model_release(latest);
        *latest = watched->models[PERIOD_PENDING];
        watched->models[PERIOD_PENDING] = (struct model){.rules = latest->rules};
    }
}

static void watched_add_gap(struct watched *watched, const struct frame *frame)
{
    losses_add_gap(&watched->losses, frame);
    watched->last_loss_ns = clock_unix_ns();
}

static void on_gap(void *context, struct process *process, const struct frame *frame)
{
    struct watch *watch = context;
    watched_add_gap(&watch->all, frame);
    if (process)
        watched_add_gap(watched_for(watch, process), frame);
    if (process || frame->host)
        return;
    for (struct watched *watched = watch->all.next; watched; watched = watched->next)
        watched_add_gap(watched, frame);
    /* No report comes while the daemon is away, and the last rates must not pass for the present.
     */
    if (frame->gap.lost == GAP_LOST_UNKNOWN)
        end_interval(watch);
}

static void on_interval(void *context, struct process *process, const struct frame *frame)
{
    struct watch *watch = context;
    uint64_t start_ns = frame->interval.start_ns, end_ns = frame->interval.end_ns;
    (void)process;
    watch->latest_ns = end_ns > start_ns ? end_ns - start_ns : 0;
    watch->overall_ns += watch->latest_ns;
    watch->notice_age_ns += watch->latest_ns;
    end_interval(watch);
}

static void on_message(void *context, const char *text)
{
    struct watch *watch = context;
    utf8_copy(watch->notice, sizeof watch->notice, text, strlen(text));
    watch->notice_age_ns = 0;
    watch->has_news = true;
}

struct handlers watch_init(struct watch *watch, bool has_intervals)
{
    *watch = (struct watch){.has_intervals = has_intervals};
    watched_init(&watch->all, &watch->names);
    return (struct handlers){
        .context = watch,
        .on = {[FRAME_PROCESS] = on_frame,
               [FRAME_STATS] = on_frame,
               [FRAME_PATHS] = on_frame,
               [FRAME_CALLS] = on_frame,
               [FRAME_MUTED] = on_frame,
               [FRAME_GAP] = on_gap,
               [FRAME_INTERVAL] = on_interval},
        .forget = on_forget,
        .message = on_message,
        .wants_causes = true,
    };
}

void watch_reset(struct watch *watch)
{
    for (struct watched *watched = &watch->all; watched; watched = watched->next) {
        watched_empty(watched);
        if (watched->process)
            model_add_mutings(&watched->models[PERIOD_OVERALL], watched->process, clock_unix_ns());
    }
    watch->overall_ns = 0;
    watch->notice[0] = '\0';
}

void watch_clear(struct watch *watch)
{
    while (watch->all.next)
        watched_remove(&watch->all.next);
    watch_reset(watch);
    watch->chosen = watch->latest_ns = 0;
}

void watch_release(struct watch *watch)
{
    watch_clear(watch);
    names_release(&watch->names);
}

const struct watched *watch_chosen(const struct watch *watch)
{
    const struct watched *watched = watch->all.next;
    while (watched && watched->process->id != watch->chosen)
        watched = watched->next;
    return watched ? watched : &watch->all;
}

/* The next whose models are part of `chosen`'s figures. */
static const struct watched *next_within(const struct watched *chosen,
                                         const struct watched *watched)
{
    return chosen->process ? NULL : watched->next;
}

const struct model *watch_figures(const struct watch *watch, const struct watched *chosen,
                                  enum period period, struct model *scratch)
{
    *scratch = (struct model){.rules = watch->all.models[PERIOD_LATEST].rules};
    /* A single process needs no adding up. */
    if (!chosen->process && chosen->models[period].row_count == 0 && chosen->next &&
        !chosen->next->next)
        chosen = chosen->next;
    if (chosen->process)
        return &chosen->models[period];
    for (const struct watched *watched = chosen; watched; watched = watched->next)
        model_add(scratch, &watched->models[period], NULL);
    return scratch;
}

static void add_edges(struct call_tree *into, const struct call_tree *graph,
                      const struct symbol *symbol)
{
    for (size_t i = 0; i < graph->count; i++) {
        struct tree_node edge = graph->nodes[i];
        if (edge.parent == ID_NONE ||
            (edge.symbol != symbol && graph->nodes[edge.parent].symbol != symbol))
            continue;
        edge.parent = call_tree_add(into, graph->nodes[edge.parent]);
        call_tree_add(into, edge);
    }
}

struct model watch_function(const struct watch *watch, const struct symbol *symbol)
{
    struct model sum = {.rules = watch->all.models[PERIOD_OVERALL].rules};
    const struct watched *chosen = watch_chosen(watch);
    for (const struct watched *watched = chosen; watched; watched = next_within(chosen, watched)) {
        const struct model *model = &watched->models[PERIOD_OVERALL];
        const struct model_row *row = model_find(model, symbol);
        if (row)
            model_add_row(&sum, model, row);
        add_edges(&sum.tree, &model->tree, symbol);
    }
    return sum;
}
