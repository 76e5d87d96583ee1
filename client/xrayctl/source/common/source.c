#include "xrayctl/source/common/driver.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "xrayctl/base/describe.h"
#include "xrayctl/base/frame_edit.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/common/delivery.h"
#include "xrayctl/source/common/sieve.h"
#include "xrayctl/source/witness/causes.h"

#define NEVER UINT64_MAX

/* An overloaded process can give hundreds a second, which would bury the results. */
enum { MUTINGS_SAID = 3, OVERFLOWS_SAID = 5 };

struct source {
    const struct options *options;
    const struct handlers *handlers;
    const struct source_driver *driver;
    void *self;
    /* A driver borrows the current request while the next is tried, so there are two. */
    struct request requests[2];
    size_t current;
    char *filter; /* From source_set_filter(). */

    enum source_state state;
    bool finishing;
    bool is_down;
    int status;
    struct delivery delivery;
    struct causes causes;
    struct sieve sieve; /* It has a filter only if that tests causes. */
    uint64_t muting_count;
    struct key_map said; /* See is_repeated(). */

    int epoll_fd;
    int timer_fd;
    uint64_t finish_at_ms;
    uint64_t wake_at_ms;
    uint64_t armed_at_ms;
};

void source_say(struct source *source, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* On a terminal, results and messages then keep their order. */
    if (source->handlers->output)
        output_flush(source->handlers->output);
    if (source->handlers->message)
        source->handlers->message(source->handlers->context, text);
    else if (!source->handlers->quiet)
        message("%s", text);
}

bool source_prints_to_stdout(const struct source *source)
{
    const struct options *options = source->options;
    if (source->handlers->output)
        return !source->handlers->output->path;
    return (options->command->takes & TAKES_OUTPUT) &&
           (!options->output || strcmp(options->output, "-") == 0);
}

void source_fail(struct source *source, int status)
{
    source->state = SOURCE_STOPPED;
    source->status = status;
}

bool source_refuse(struct source *source, const char *code, const char *why)
{
    struct refusal *refusal = source->handlers->refusal;
    if (!refusal || source->finishing)
        return false;
    *refusal = (struct refusal){0};
    snprintf(refusal->code, sizeof refusal->code, "%s", code);
    snprintf(refusal->message, sizeof refusal->message, "%s", why);
    return true;
}

void source_note_explained(struct source *source)
{
    source->delivery.explained = true;
}

void source_set_down(struct source *source, bool is_down)
{
    source->is_down = is_down;
}

bool source_is_down(const struct source *source)
{
    return source->is_down;
}

void source_drained(struct source *source)
{
    if (source->state != SOURCE_RUNNING)
        return;
    const struct request *request = &source->requests[source->current];
    const char *why = delivery_explain(&source->delivery, source->options, request);
    if (why)
        source_say(source, "%s", why);
    source->state = source->finishing ? SOURCE_STOPPED : SOURCE_DRAINED;
}

void source_watch(struct source *source, int fd)
{
    if (epoll_ctl(source->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN})) {
        source_say(source, "cannot wait for input: %s", strerror(errno));
        source_fail(source, STATUS_FAILURE);
    }
}

void source_unwatch(struct source *source, int fd)
{
    epoll_ctl(source->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

static void arm_timer(struct source *source)
{
    uint64_t at_ms =
        source->wake_at_ms < source->finish_at_ms ? source->wake_at_ms : source->finish_at_ms;
    if (at_ms == source->armed_at_ms)
        return;
    struct itimerspec when = {0};
    if (at_ms != NEVER)
        when.it_value = (struct timespec){(time_t)(at_ms / 1000), (long)(at_ms % 1000 * NS_PER_MS)};
    timerfd_settime(source->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
    source->armed_at_ms = at_ms;
}

void source_wake(struct source *source, uint64_t delay_ms)
{
    uint64_t at_ms = clock_now_ms() + delay_ms;
    if (at_ms < source->wake_at_ms)
        source->wake_at_ms = at_ms;
    arm_timer(source);
}

static bool handlers_are_done(const struct handlers *handlers)
{
    return (handlers->done && *handlers->done) ||
           (handlers->output && handlers->output->error != 0);
}

/* A server's workers would all give these warnings, so each is said once. */
static bool is_repeated(struct source *source, const struct process *process,
                        const struct notice *notice)
{
    char key[1024];
    if (strcmp(notice->code, "cost") == 0 ||
        (strcmp(notice->code, "silent") == 0 && source->options->follows_service))
        snprintf(key, sizeof key, "%s", notice->code);
    else if ((strcmp(notice->code, "symbols") == 0 || strcmp(notice->code, "capture") == 0) &&
             process && !process->facts.replayed)
        snprintf(key, sizeof key, "%s %s", process->facts.name, notice->message);
    else
        return false;
    struct key_entry *entry = key_map_enter(&source->said, key, strlen(key));
    bool is_known = entry->value != NULL;
    entry->value = source;
    return is_known;
}

static void say_notice(struct source *source, const struct process *process,
                       const struct frame *frame)
{
    uint64_t overflows = losses_sum(&source->delivery.overflows).gaps;
    if (gap_is_overflow(frame) && overflows > OVERFLOWS_SAID) {
        if (overflows == OVERFLOWS_SAID + 1)
            source_say(source, "further overflows are added up, and reported at the end");
        return;
    }
    if (frame->type == FRAME_MUTED && ++source->muting_count > MUTINGS_SAID) {
        if (source->muting_count == MUTINGS_SAID + 1)
            source_say(source, "further changes by the budget are only marked in the results");
        return;
    }
    struct buffer text = {0};
    describe_notice(&text, process, frame);
    if (!text.failed)
        source_say(source, "%.*s", (int)text.size, text.data);
    buffer_release(&text);
}

/* Says once why the functions of a trace have only their ids. */
static void mind_map(struct source *source, const struct process *process,
                     const struct frame *frame)
{
    const struct options *options = source->options;
    bool was_refused = frame->type == FRAME_WARNING && strcmp(frame->notice.code, "symbols") == 0;
    if (!process || process->facts.functions > 0 || source->delivery.lacks_names ||
        !(options->file || options->instr_map) || !(was_refused || frame->type == FRAME_NAMES))
        return;
    source->delivery.lacks_names = true;
    if (!was_refused && options->instr_map)
        source_say(source,
                   "%s names no function. Give --instr-map the program that wrote the trace",
                   options->instr_map);
    else if (!was_refused)
        source_say(source, "the trace has no map, so its functions go by their ids, such as #1. "
                           "For names, add --instr-map with the program that wrote it");
}

static const struct frame *add_causes(struct source *source, struct process *process,
                                      const struct frame *frame)
{
    struct causes *causes = &source->causes;
    frame = causes_add(causes, process, frame);
    if (causes->advice.size > 0)
        source_say(source, "%s", text_finish(&causes->advice));
    buffer_clear(&causes->advice);
    return frame;
}

static void forget(struct source *source, struct process *process)
{
    causes_forget(&source->causes, process);
    if (source->handlers->forget)
        source->handlers->forget(source->handlers->context, process);
}

bool source_deliver(struct source *source, struct catalog *catalog, struct frame_reader *reader,
                    const struct frame *frame)
{
    const struct handlers *handlers = source->handlers;
    frame_handler *handler = handlers->on[frame->type];
    if (source->state == SOURCE_STOPPED)
        return false;
    /* The driver finds the reader's fault when it asks for the next frame. */
    if ((handler && !frame_reader_rows(reader)) ||
        (handlers->anonymous && frame->type == FRAME_NAMES))
        return true;

    struct process *process = NULL;
    if (!catalog_update(catalog, frame, &process))
        message_out_of_memory();
    if (process)
        frame = add_causes(source, process, frame);
    struct frame sifted;
    if (process && source->sieve.filter && frame->type == FRAME_CALLS) {
        sifted = *frame;
        if (!sieve_apply(&source->sieve, process, false, &sifted))
            return true;
        frame = &sifted;
    }
    delivery_add(&source->delivery, frame);
    if (handlers->raw)
        handlers->raw(handlers->context, process, frame);
    mind_map(source, process, frame);
    /* A view that shows messages is for people. Any other may print each warning as a row. */
    if (warning_is_no_match(frame) ||
        (frame->type == FRAME_WARNING && (!handler || handlers->message) &&
         is_repeated(source, process, &frame->notice)))
        return true;
    if (handler)
        handler(handlers->context, process, frame);
    else if (frame->type == FRAME_WARNING || frame->type == FRAME_GAP || frame->type == FRAME_MUTED)
        say_notice(source, process, frame);

    if (process && process->facts.ended) {
        forget(source, process);
        catalog_remove(catalog, process);
    }
    if (handlers_are_done(handlers))
        source->state = SOURCE_STOPPED;
    return source->state != SOURCE_STOPPED;
}

void source_disconnected(struct source *source)
{
    struct buffer gap = {0};
    const char *view = source->requests[source->current].view;
    frame_write_source_gap(&gap, GAP_DISCONNECTED, GAP_LOST_UNKNOWN,
                           view && strcmp(view, "records") != 0 ? GAP_CALLS : GAP_RECORDS);
    struct frame_reader *reader = frame_reader_of(gap.data, gap.size);
    const struct frame *frame = frame_reader_next(reader);
    if (frame)
        source_deliver(source, &(struct catalog){0}, reader, frame);
    frame_reader_free(reader);
    buffer_release(&gap);
}

void source_forget(struct source *source, struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->processes.capacity; i++)
        if (catalog->processes.slots[i].value)
            forget(source, catalog->processes.slots[i].value);
    catalog_release(catalog);
}

void source_finish(struct source *source)
{
    if (source->finishing)
        return;
    source->finishing = true;
    source->finish_at_ms = NEVER;
    if (source->state == SOURCE_RUNNING)
        source->driver->finish(source->self);
    else
        source->state = SOURCE_STOPPED;
    source_wake(source, 0);
}

enum source_state source_step(struct source *source)
{
    signals_acknowledge();
    if (signals_interrupted() || clock_now_ms() >= source->finish_at_ms)
        source_finish(source);

    source->wake_at_ms = NEVER;
    if (source->state == SOURCE_RUNNING)
        source->driver->step(source->self);
    if (source->handlers->stepped)
        source_wake(source, source->handlers->stepped(source->handlers->context));
    arm_timer(source);

    if (source->handlers->output)
        output_flush(source->handlers->output);
    if (handlers_are_done(source->handlers))
        source->state = SOURCE_STOPPED;
    return source->state;
}

/* The daemon cannot judge a filter on waits, and so cannot pick the slowest calls that pass it. */
static struct sieve request_prepare(const struct source *source, struct request *request)
{
    struct sieve sieve = {0};
    if (!source->handlers->wants_causes || !source->driver->dir)
        return sieve;
    if (strcmp(request->view, "stats") == 0 || !sieve_init(&sieve, request, &(struct refusal){0}) ||
        !sieve.filter || !(filter_fields(sieve.filter) & FILTER_CAUSES)) {
        sieve_release(&sieve);
        sieve = (struct sieve){0};
    }
    if (sieve.filter)
        request->slowest_calls = 0;
    if (sieve.filter || request->explain || request->capture.count > 0)
        request->token = recall_token_new();
    return sieve;
}

bool source_resubscribe(struct source *source, const struct request *request,
                        struct refusal *refusal)
{
    *refusal = (struct refusal){0};
    if (source->finishing || source->state == SOURCE_STOPPED) {
        snprintf(refusal->message, sizeof refusal->message, "the view is ending");
        return false;
    }
    source->requests[!source->current] = *request;
    struct sieve sieve = request_prepare(source, &source->requests[!source->current]);
    if (!source->driver->subscribe(source->self, &source->requests[!source->current], refusal)) {
        sieve_release(&sieve);
        return false;
    }

    sieve_release(&source->sieve);
    source->sieve = sieve;
    source->current = !source->current;
    request = &source->requests[source->current];
    causes_follow(&source->causes, request, source_dir(source));
    source->delivery = (struct delivery){0};
    if (source->state == SOURCE_DRAINED)
        source->state = SOURCE_RUNNING;
    source_wake(source, 0);
    return true;
}

bool source_set_filter(struct source *source, struct request *request, const char *filter,
                       struct refusal *refusal)
{
    struct request changed = *request;
    char *copy = filter[strspn(filter, " \t")] ? allocated(strdup(filter)) : NULL;
    changed.filter = copy;
    bool taken = source_resubscribe(source, &changed, refusal);
    free(taken ? source->filter : copy);
    if (taken)
        request->filter = source->filter = copy;
    return taken;
}

static void report_refusal(struct source *source, const struct request *request,
                           const struct refusal *refusal)
{
    if (signals_interrupted()) {
        if (!request->op)
            source_say(source, "stopped before tracing had begun");
        source_fail(source, STATUS_OK);
        return;
    }
    if (source->handlers->refusal)
        *source->handlers->refusal = *refusal;
    else if (refusal->column > 0 && request->filter)
        message_filter_fault(refusal->message, request->filter, refusal->column);
    else
        message("%s", refusal->message);
    bool usage = strcmp(refusal->code, "filter") == 0 || strcmp(refusal->code, "request") == 0;
    source_fail(source, usage ? STATUS_USAGE : STATUS_FAILURE);
}

static void start(struct source *source, const struct request *request)
{
    source->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    source->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    source_watch(source, source->timer_fd);
    source_watch(source, signals_catch());
    if (source->handlers->wants_causes && source->driver->dir)
        causes_open(&source->causes, source->options, request);
    if (source->state == SOURCE_RUNNING)
        source->self = source->driver->create(source, source->options);

    struct refusal refusal;
    if (!source->self)
        source_fail(source, source->status != STATUS_OK ? source->status : STATUS_FAILURE);
    else if (!source_resubscribe(source, request, &refusal))
        report_refusal(source, request, &refusal);
    else if (source->options->duration_ns > 0)
        source->finish_at_ms = clock_now_ms() + source->options->duration_ns / NS_PER_MS;
}

struct source *source_start(const struct source_driver *driver, const struct options *options,
                            const struct request *request, const struct handlers *handlers,
                            int *status)
{
    struct source *source = allocated(malloc(sizeof *source));
    *source = (struct source){
        .options = options,
        .handlers = handlers,
        .driver = driver,
        .finish_at_ms = NEVER,
        .wake_at_ms = NEVER,
        .armed_at_ms = NEVER,
    };
    start(source, request);
    if (source->state == SOURCE_RUNNING)
        return source;
    *status = source_close(source);
    return NULL;
}

static void say_overflows(struct source *source)
{
    struct loss loss = losses_sum(&source->delivery.overflows);
    if (source->handlers->on[FRAME_GAP] || loss.gaps <= OVERFLOWS_SAID)
        return;
    struct buffer amount = {0};
    loss_put_amount(loss, &amount);
    source_say(source, "%s lost in %s overflows. Trace less, with --functions or --budget",
               text_finish(&amount), text_count(loss.gaps).text);
    buffer_release(&amount);
}

int source_close(struct source *source)
{
    say_overflows(source);
    int own = source->self ? source->driver->destroy(source->self) : STATUS_OK;
    int status = source->status != STATUS_OK ? source->status : own;
    if (status == STATUS_OK && source->delivery.lacks_names && source->options->instr_map)
        status = STATUS_FAILURE;
    /* What someone else replays into the running daemon is not this user's trace. */
    if (status == STATUS_OK && source->delivery.damaged && source->options->file)
        status = STATUS_DAMAGED;
    causes_close(&source->causes);
    sieve_release(&source->sieve);
    close(source->timer_fd);
    close(source->epoll_fd);
    key_map_release(&source->said, NULL);
    free(source->filter);
    free(source);
    return status;
}

int source_fd(const struct source *source)
{
    return source->epoll_fd;
}

const char *source_obstacle(const struct source *source)
{
    return source->driver->obstacle ? source->driver->obstacle(source->self) : NULL;
}

const char *source_dir(const struct source *source)
{
    return source->driver->dir ? source->driver->dir(source->self) : NULL;
}

void source_lend(const struct source *source, struct request *request)
{
    if (source->driver->lend)
        source->driver->lend(source->self, request);
}

/* A pipe's writer hears that the reader has gone without having to write. */
void source_await(struct source *source, const struct source *other)
{
    struct output *output = source->handlers->output;
    struct pollfd fds[] = {{.fd = source->epoll_fd, .events = POLLIN},
                           {.fd = output ? output->fd : -1},
                           {.fd = other ? other->epoll_fd : -1, .events = POLLIN}};
    if (poll(fds, 3, -1) > 0 && output && fds[1].revents != 0 && output->error == 0)
        output->error = fds[1].revents & POLLNVAL ? EBADF : EPIPE;
}
