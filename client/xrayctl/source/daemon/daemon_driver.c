#include "xrayctl/source/daemon/daemon_driver.h"

#include <stdio.h>

#include "subscriber/connection.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/daemon/feeder.h"

enum { RETRY_MS = 200, PATIENCE_MS = 10000, SIGNAL_CHECK_MS = 100 };

struct link {
    struct source *source;
    const struct options *options;
    const struct request *request;
    bool is_private;
    struct feeder feeder;
    struct connection connection;
    const struct frame *answer; /* The first frame, read but not yet delivered. */
    struct catalog catalog;
    bool finishing;
    bool down; /* A `disconnected` gap has been reported, and no `subscribed` since. */
    uint64_t retry_at_ms;
    uint64_t heard_ms;
};

static void *link_create(struct source *source, const struct options *options)
{
    struct link *link = allocated(malloc(sizeof *link));
    *link = (struct link){
        .source = source,
        .options = options,
        .is_private = options_are_private(options),
        .connection = CONNECTION_CLOSED,
    };
    if (link->is_private && !feeder_open(&link->feeder, source, options)) {
        free(link);
        return NULL;
    }
    return link;
}

static void hang_up(struct link *link)
{
    if (link->connection.fd >= 0)
        source_unwatch(link->source, link->connection.fd);
    connection_close(&link->connection);
    link->answer = NULL;
    source_forget(link->source, &link->catalog);
}

static int link_destroy(void *self)
{
    struct link *link = self;
    hang_up(link);
    int status = feeder_close(&link->feeder);
    free(link);
    return status;
}

static const char *link_obstacle(const void *self)
{
    const struct link *link = self;
    return link->is_private ? feeder_obstacle(&link->feeder) : NULL;
}

static const char *link_dir(const void *self)
{
    const struct link *link = self;
    return link->is_private ? link->feeder.daemon.dir : link->connection.dir;
}

static const struct frame *refuse(struct refusal *refusal, const char *why, const char *more)
{
    snprintf(refusal->message, sizeof refusal->message, "%.400s%s", why, more);
    return NULL;
}

static const struct frame *await_answer(struct connection *connection, struct refusal *refusal)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    const struct frame *frame = NULL;
    while (!(frame = frame_reader_next(connection->reader))) {
        if (frame_reader_fault(connection->reader))
            return refuse(refusal, "malformed reply: ", frame_reader_fault(connection->reader));
        if (signals_interrupted() || clock_left_ms(deadline_ms) == 0)
            return refuse(refusal, "the daemon does not answer", "");
        if (connection_read(connection, SIGNAL_CHECK_MS) == CONNECTION_LOST)
            return refuse(refusal, connection->error, "");
    }
    if (frame->type != FRAME_ERROR)
        return frame;
    snprintf(refusal->code, sizeof refusal->code, "%s", frame->notice.code);
    refusal->column = frame->notice.column;
    return refuse(refusal, frame->notice.message, "");
}

/* Replaces the connection, if the daemon in `dir` takes the request. */
static bool connect_to(struct link *link, const char *dir, const struct request *request,
                       struct refusal *refusal)
{
    struct connection connection;
    if (!connection_open(&connection, dir, request)) {
        const char *advice = request->op ? ". Start xrayd, or name its directory with --dir"
                                         : ". Start xrayd, name its directory with --dir, or run "
                                           "a program under a private one with -- CMD";
        return refuse(refusal, connection.error, connection.absent ? advice : "");
    }
    const struct frame *answer = await_answer(&connection, refusal);
    if (!answer) {
        connection_close(&connection);
        return false;
    }
    hang_up(link);
    link->connection = connection;
    link->answer = answer;
    link->request = request;
    link->finishing = false;
    link->heard_ms = clock_now_ms();
    source_watch(link->source, connection.fd);
    return true;
}

/* A fresh daemon, so that nothing of the earlier pass can show in this one. */
static bool read_file_again(struct link *link, const struct request *request,
                            struct refusal *refusal)
{
    struct feeder fresh;
    if (!feeder_open(&fresh, link->source, link->options))
        return refuse(refusal, "the private xrayd did not start", "");
    bool connected = connect_to(link, fresh.daemon.dir, request, refusal);
    feeder_close(connected ? &link->feeder : &fresh);
    if (connected)
        link->feeder = fresh;
    return connected;
}

static bool link_subscribe(void *self, const struct request *request, struct refusal *refusal)
{
    struct link *link = self;
    if (!link->is_private)
        return connect_to(link, link->options->dir, request, refusal);
    const char *obstacle = feeder_obstacle(&link->feeder);
    if (obstacle)
        return refuse(refusal, obstacle, "");
    if (link->options->file && link->request)
        return read_file_again(link, request, refusal);
    return connect_to(link, link->feeder.daemon.dir, request, refusal);
}

static void fail(struct link *link, const char *why, const char *more)
{
    source_say(link->source, "%s%s", why, more);
    source_fail(link->source, STATUS_FAILURE);
    hang_up(link);
}

static void lose_connection(struct link *link, const char *why)
{
    if (link->is_private || link->request->op) {
        fail(link, link->is_private ? "the private xrayd has gone: " : "", why);
        return;
    }
    hang_up(link);
    if (!link->down)
        source_disconnected(link->source);
    link->down = true;
    link->retry_at_ms = clock_now_ms() + RETRY_MS;
    if (link->finishing)
        source_drained(link->source);
}

static void reconnect(struct link *link)
{
    if (clock_left_ms(link->retry_at_ms) == 0) {
        link->retry_at_ms = clock_now_ms() + RETRY_MS;
        if (connection_open(&link->connection, link->options->dir, link->request))
            source_watch(link->source, link->connection.fd);
    }
    if (link->connection.fd < 0)
        source_wake(link->source, clock_left_ms(link->retry_at_ms));
}

static void take_error(struct link *link, const struct notice *error)
{
    if (strcmp(error->code, "shutdown") == 0 || (link->down && strcmp(error->code, "limit") == 0))
        lose_connection(link, error->message);
    else
        fail(link, "the daemon ended the subscription: ", error->message);
}

static void take_subscribed(struct link *link, const struct frame *frame)
{
    if (link->is_private && !link->finishing)
        feeder_start(&link->feeder, link->connection.fd);
    else if (link->down)
        source_say(link->source, "connected to the daemon again");
    else if (frame->subscribed.processes == 0 && !link->is_private)
        source_say(link->source,
                   "no process%s is connected yet. Waiting for a program that is built with "
                   "clang -fxray-instrument and linked with xrayd-producer",
                   link->request->filter ? " that the filter can match" : "");
    link->down = false;
}

/* Returns whether to go on with this connection. */
static bool take_frame(struct link *link, const struct frame *frame)
{
    if (frame->type == FRAME_ERROR) {
        take_error(link, &frame->notice);
        return false;
    }
    if (!source_deliver(link->source, &link->catalog, link->connection.reader, frame))
        return false;

    if (frame->type == FRAME_SUBSCRIBED) {
        take_subscribed(link, frame);
    } else if (frame->type == FRAME_PROCESS) {
        link->feeder.advised = true;
    } else if (frame->type == FRAME_END) {
        if (link->feeder.done)
            feeder_advise(&link->feeder);
        source_unwatch(link->source, link->connection.fd);
        connection_close(&link->connection);
        if (link->feeder.status == STATUS_FAILURE && !link->options->launch)
            source_fail(link->source, STATUS_FAILURE);
        source_drained(link->source);
        return false;
    }
    return true;
}

static bool take_frames(struct link *link)
{
    const struct frame *frame = link->answer;
    link->answer = NULL;
    while (frame || (frame = frame_reader_next(link->connection.reader))) {
        if (!take_frame(link, frame))
            return false;
        frame = NULL;
    }
    const char *fault = frame_reader_fault(link->connection.reader);
    if (fault)
        fail(link, "malformed reply: ", fault);
    return !fault;
}

/* Returns whether the connection is still in use. */
static bool receive(struct link *link)
{
    if (link->answer && !take_frames(link))
        return false;
    enum connection_result result = connection_read(&link->connection, 0);
    if (result == CONNECTION_LOST) {
        lose_connection(link, link->connection.error);
        return false;
    }
    bool going = result == CONNECTION_IDLE || take_frames(link);
    if (result == CONNECTION_READ)
        link->heard_ms = clock_now_ms();
    return going;
}

static void link_finish(void *self)
{
    struct link *link = self;
    if (link->is_private)
        feeder_cut_short(&link->feeder);
    if (link->request->op || link->down) {
        source_drained(link->source);
    } else if (!link->finishing &&
               !connection_send(&link->connection, &(struct request){.op = "finish"})) {
        fail(link, link->connection.error, "");
    }
    link->finishing = true;
    link->heard_ms = clock_now_ms();
}

static void mind_patience(struct link *link)
{
    uint64_t left_ms = clock_left_ms(link->heard_ms + PATIENCE_MS);
    if (left_ms > 0)
        source_wake(link->source, left_ms);
    else
        fail(link, "the daemon does not answer, so the last results are missing", "");
}

static void link_step(void *self)
{
    struct link *link = self;
    bool going = link->connection.fd >= 0 && receive(link);
    if (!going && link->down && !link->finishing && link->connection.fd < 0)
        reconnect(link);
    if (!going)
        return;

    if (link->is_private && !link->finishing &&
        feeder_is_done(&link->feeder, link->catalog.processes.count))
        link_finish(link);
    /* The tail of a command or a file that has ended may take as long as it does. */
    if (!link->feeder.done && (link->finishing || link->request->op))
        mind_patience(link);
}

const struct source_driver daemon_driver = {
    .create = link_create,
    .subscribe = link_subscribe,
    .step = link_step,
    .finish = link_finish,
    .obstacle = link_obstacle,
    .dir = link_dir,
    .destroy = link_destroy,
};
