#include "xrayctl/views/top/model.h"

#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Comes before anything enters `all` that is not the sole process's. */
static void model_separate(struct model *model)
{
    if (model->sole)
        ledger_copy(&model->sole->ledger, &model->all);
    model->sole = NULL;
}

static struct watched *model_watch(struct model *model, struct process *process)
{
    if (process->user)
        return process->user;
    struct watched *watched = allocated(calloc(1, sizeof *watched));
    watched->serial = ++model->last_serial;
    model_separate(model);
    if (watched->serial == 1 && model->all.losses.gaps == 0)
        model->sole = watched;
    watched->pid = process->pid;
    watched->ledger.has_no_intervals = model->all.has_no_intervals;
    const char *host = process->host;
    if (asprintf(&watched->name, "%s%s%s", process->facts.name, host ? " on " : "",
                 host ? host : "") < 0)
        message_out_of_memory();

    struct watched **end = &model->processes;
    while (*end)
        end = &(*end)->next;
    *end = process->user = watched;
    return watched;
}

static void watched_remove(struct watched **link)
{
    struct watched *watched = *link;
    *link = watched->next;
    ledger_release(&watched->ledger);
    free(watched->name);
    free(watched);
}

static void model_drop_ended(struct model *model)
{
    size_t ended = 0;
    for (const struct watched *watched = model->processes; watched; watched = watched->next)
        ended += watched->has_ended;
    for (struct watched **link = &model->processes; *link && ended > ENDED_PROCESSES_MAX;) {
        if ((*link)->has_ended && (*link)->serial != model->chosen) {
            watched_remove(link);
            ended--;
        } else {
            link = &(*link)->next;
        }
    }
}

static void on_process(void *context, struct process *process, const struct frame *frame)
{
    struct watched *watched = model_watch(context, process);
    watched->patched = frame->process.patched;
    watched->has_died = strcmp(frame->process.state, "died") == 0;
}

static void on_forget(void *context, struct process *process)
{
    struct watched *watched = process->user;
    if (!watched)
        return;
    watched->has_ended = true;
    model_drop_ended(context);
}

static void on_figures(void *context, struct process *process, const struct frame *frame)
{
    struct model *model = context;
    struct watched *watched = model_watch(model, process);
    ledger_add(&model->all, process, frame, &model->labels);
    if (watched != model->sole)
        ledger_add(&watched->ledger, process, frame, &model->labels);
}

static void ledger_add_gap(struct ledger *ledger, const struct frame *frame)
{
    losses_add(&ledger->losses, frame);
    ledger->last_loss_ns = (uint64_t)time(NULL) * NS_PER_SECOND;
}

static void model_end_interval(struct model *model)
{
    model->has_news = true;
    ledger_end_interval(&model->all);
    for (struct watched *watched = model->processes; watched; watched = watched->next)
        ledger_end_interval(&watched->ledger);
}

static void on_gap(void *context, struct process *process, const struct frame *frame)
{
    struct model *model = context;
    if (process) {
        struct watched *watched = model_watch(model, process);
        ledger_add_gap(&model->all, frame);
        if (watched != model->sole)
            ledger_add_gap(&watched->ledger, frame);
        return;
    }
    model_separate(model);
    ledger_add_gap(&model->all, frame);
    if (frame->host)
        return;
    for (struct watched *watched = model->processes; watched; watched = watched->next)
        ledger_add_gap(&watched->ledger, frame);
    /* No report comes while the daemon is away, and the last rates must not pass for the present.
     */
    if (frame->gap.lost == GAP_LOST_UNKNOWN)
        model_end_interval(model);
}

static void on_interval(void *context, struct process *process, const struct frame *frame)
{
    struct model *model = context;
    uint64_t start_ns = frame->interval.start_ns, end_ns = frame->interval.end_ns;
    (void)process;
    model->latest_ns = end_ns > start_ns ? end_ns - start_ns : 0;
    model->overall_ns += model->latest_ns;
    model->notice_age_ns += model->latest_ns;
    model_end_interval(model);
}

static void on_message(void *context, const char *text)
{
    model_notice(context, text);
}

struct handlers model_view(struct model *model)
{
    return (struct handlers){
        .context = model,
        .on = {[FRAME_PROCESS] = on_process,
               [FRAME_STATS] = on_figures,
               [FRAME_PATHS] = on_figures,
               [FRAME_CALLS] = on_figures,
               [FRAME_MUTED] = on_figures,
               [FRAME_GAP] = on_gap,
               [FRAME_INTERVAL] = on_interval},
        .forget = on_forget,
        .message = on_message,
    };
}

void model_notice(struct model *model, const char *text)
{
    utf8_copy(model->notice, sizeof model->notice, text, strlen(text));
    model->notice_age_ns = 0;
    model->has_news = true;
}

void model_reset(struct model *model)
{
    ledger_reset(&model->all);
    for (struct watched *watched = model->processes; watched; watched = watched->next)
        ledger_reset(&watched->ledger);
    model->overall_ns = 0;
    model->notice[0] = '\0';
}

void model_release(struct model *model)
{
    ledger_release(&model->all);
    while (model->processes)
        watched_remove(&model->processes);
    short_names_release(&model->labels);
    *model = (struct model){.all.has_no_intervals = model->all.has_no_intervals};
}

struct watched *model_chosen(const struct model *model)
{
    struct watched *watched = model->processes;
    while (watched && watched->serial != model->chosen)
        watched = watched->next;
    return watched;
}

const struct ledger *model_ledger_of(const struct model *model, const struct watched *watched)
{
    return watched && watched != model->sole ? &watched->ledger : &model->all;
}

const struct ledger *model_ledger(const struct model *model)
{
    return model_ledger_of(model, model_chosen(model));
}
