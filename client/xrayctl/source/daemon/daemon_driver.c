#include "xrayctl/source/daemon/daemon_driver.h"

#include <stdio.h>

#include "subscriber/connection.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/attach/following.h"
#include "xrayctl/source/common/delivery.h"
#include "xrayctl/source/daemon/consent.h"
#include "xrayctl/source/daemon/feeder.h"
#include "xrayctl/source/process/busy_children.h"

enum { RETRY_MS = 200, PATIENCE_MS = 10000, SIGNAL_CHECK_MS = 100, RENEW_MS = 500 };
enum { FIRST_LOOK_MS = 500, LOOK_MAX_MS = 8000 };

struct daemon_source {
    struct source *source;
    const struct options *options;
    const struct request *request;
    bool is_private;
    struct feeder feeder;
    struct attachment attachment;
    struct following following;
    struct busy_children children;
    uint64_t look_at_ms; /* When to look at the children of --pid next. Or 0. */
    uint64_t look_pause_ms;
    bool has_busy_children;
    uint64_t renew_at_ms; /* 0 while the process of --pid is connected. */
    const char *dir;      /* Of a daemon that is not the feeder's. */
    uint64_t consent;     /* The id of its grants, or 0 if it has needed none. */
    struct connection connection;
    const struct frame *answer; /* The first frame, read but not yet delivered. */
    struct catalog catalog;
    bool finishing;
    uint64_t retry_at_ms;
    uint64_t heard_ms;
};

static bool processes_connect(struct daemon_source *daemon)
{
    const struct options *options = daemon->options;
    if (!attachment_open(&daemon->attachment, daemon->source, options))
        return false;
    if (options->follows_service) {
        if (following_open(&daemon->following, &daemon->attachment, &options->service))
            return true;
        following_close(&daemon->following);
        attachment_close(&daemon->attachment);
        return false;
    }
    if (daemon->attachment.pid_fd >= 0)
        source_watch(daemon->source, daemon->attachment.pid_fd);
    busy_children_open(&daemon->children, options->pid);
    daemon->look_pause_ms = FIRST_LOOK_MS;
    daemon->look_at_ms = clock_now_ms() + FIRST_LOOK_MS;
    return true;
}

/* Each of the processes that were chosen, as far as they are known. */
static void consent_change(const struct daemon_source *daemon, void (*change)(pid_t, uint64_t))
{
    if (!daemon->options->follows_service)
        change(daemon->options->pid, daemon->consent);
    for (size_t i = 0; i < daemon->following.member_count; i++)
        change(members_at(&daemon->following.members, i), daemon->consent);
}

static void *daemon_source_create(struct source *source, const struct options *options)
{
    struct daemon_source *daemon = allocated(malloc(sizeof *daemon));
    *daemon = (struct daemon_source){
        .source = source,
        .options = options,
        .is_private = options_are_private(options),
        .dir = options_attach(options) ? daemon->attachment.dir : options->dir,
        .connection = CONNECTION_CLOSED,
    };
    if (daemon->is_private ? !feeder_open(&daemon->feeder, source, options)
                           : options_attach(options) && !processes_connect(daemon)) {
        free(daemon);
        return NULL;
    }
    return daemon;
}

static void hang_up(struct daemon_source *daemon)
{
    if (daemon->connection.fd >= 0)
        source_unwatch(daemon->source, daemon->connection.fd);
    connection_close(&daemon->connection);
    daemon->answer = NULL;
    source_forget(daemon->source, &daemon->catalog);
}

static int daemon_source_destroy(void *self)
{
    struct daemon_source *daemon = self;
    hang_up(daemon);
    if (daemon->consent)
        consent_change(daemon, consent_withdraw);
    bool is_served = following_close(&daemon->following);
    busy_children_close(&daemon->children);
    attachment_close(&daemon->attachment);
    int status = feeder_close(&daemon->feeder);
    free(daemon);
    return is_served ? status : STATUS_FAILURE;
}

static const char *daemon_source_obstacle(const void *self)
{
    const struct daemon_source *daemon = self;
    return daemon->is_private ? feeder_obstacle(&daemon->feeder) : NULL;
}

static const char *daemon_source_dir(const void *self)
{
    const struct daemon_source *daemon = self;
    if (options_attach(daemon->options))
        return daemon->dir;
    return daemon->is_private ? daemon->feeder.daemon.dir : daemon->connection.dir;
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

static void daemon_source_lend(const void *self, struct request *request)
{
    const struct daemon_source *daemon = self;
    request->consent = daemon->consent;
    request->choice = daemon->is_private ? daemon->feeder.desk.wishes.token
                                         : daemon->attachment.keeper.wishes.token;
}

/* The grant comes first, so that the view's first calls have their values. */
static bool request_open(struct daemon_source *daemon, struct connection *connection,
                         const char *dir, const struct request *request)
{
    struct request granted = *request;
    if (daemon->is_private || options_attach(daemon->options))
        daemon_source_lend(daemon, &granted);
    if (options_attach(daemon->options) && request->capture.count > 0) {
        granted.consent = daemon->consent = daemon->consent ? daemon->consent : consent_new();
        consent_change(daemon, consent_grant);
    }
    return connection_open(connection, dir, &granted);
}

/* Replaces the connection, if the daemon in `dir` takes the request. */
static bool connect_to(struct daemon_source *daemon, const char *dir, const struct request *request,
                       struct refusal *refusal)
{
    struct connection connection;
    if (!request_open(daemon, &connection, dir, request)) {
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
    hang_up(daemon);
    daemon->connection = connection;
    daemon->answer = answer;
    daemon->request = request;
    daemon->finishing = false;
    daemon->heard_ms = clock_now_ms();
    source_watch(daemon->source, connection.fd);
    return true;
}

/* A fresh daemon, so that nothing of the earlier pass can show in this one. */
static bool read_file_again(struct daemon_source *daemon, const struct request *request,
                            struct refusal *refusal)
{
    struct feeder fresh;
    if (!feeder_open(&fresh, daemon->source, daemon->options))
        return refuse(refusal, "the private xrayd did not start", "");
    bool connected = connect_to(daemon, fresh.daemon.dir, request, refusal);
    feeder_close(connected ? &daemon->feeder : &fresh);
    if (connected)
        daemon->feeder = fresh;
    return connected;
}

static bool daemon_source_subscribe(void *self, const struct request *request,
                                    struct refusal *refusal)
{
    struct daemon_source *daemon = self;
    if (!daemon->is_private)
        return connect_to(daemon, daemon->dir, request, refusal);
    const char *obstacle = feeder_obstacle(&daemon->feeder);
    if (obstacle)
        return refuse(refusal, obstacle, "");
    if (daemon->options->file && daemon->request)
        return read_file_again(daemon, request, refusal);
    return connect_to(daemon, daemon->feeder.daemon.dir, request, refusal);
}

static void fail(struct daemon_source *daemon, const char *why, const char *more)
{
    source_say(daemon->source, "%s%s", why, more);
    source_fail(daemon->source, STATUS_FAILURE);
    hang_up(daemon);
}

static void lose_connection(struct daemon_source *daemon, const char *why)
{
    if (daemon->is_private || daemon->request->op) {
        fail(daemon, daemon->is_private ? "the private xrayd has gone: " : "", why);
        return;
    }
    /* The gap comes while the view still has its processes, so that a recording keeps it. */
    if (!source_is_down(daemon->source))
        source_disconnected(daemon->source);
    hang_up(daemon);
    source_set_down(daemon->source, true);
    daemon->retry_at_ms = clock_now_ms() + RETRY_MS;
    if (daemon->finishing)
        source_drained(daemon->source);
}

static void reconnect(struct daemon_source *daemon)
{
    if (clock_left_ms(daemon->retry_at_ms) == 0) {
        daemon->retry_at_ms = clock_now_ms() + RETRY_MS;
        if (request_open(daemon, &daemon->connection, daemon->dir, daemon->request))
            source_watch(daemon->source, daemon->connection.fd);
    }
    if (daemon->connection.fd < 0)
        source_wake(daemon->source, clock_left_ms(daemon->retry_at_ms));
}

static void take_error(struct daemon_source *daemon, const struct notice *error)
{
    if (strcmp(error->code, "shutdown") == 0 ||
        (source_is_down(daemon->source) && strcmp(error->code, "limit") == 0))
        lose_connection(daemon, error->message);
    else if (source_refuse(daemon->source, error->code, error->message))
        hang_up(daemon);
    else
        fail(daemon, "the daemon ended the subscription: ", error->message);
}

static void take_subscribed(struct daemon_source *daemon, const struct frame *frame)
{
    if (daemon->is_private && !daemon->finishing)
        feeder_start(&daemon->feeder);
    else if (source_is_down(daemon->source))
        source_say(daemon->source, "connected to the daemon again");
    else if (frame->subscribed.processes == 0 && frame->subscribed.hidden)
        source_say(daemon->source, "no process of yours%s is connected yet. " DELIVERY_HIDDEN,
                   daemon->request->filter ? " that the filter can match" : "");
    else if (frame->subscribed.processes == 0 && !daemon->is_private && !daemon->request->pid &&
             !options_attach(daemon->options))
        source_say(daemon->source,
                   "no process%s is connected yet. Waiting for a program that is built with "
                   "$(pkg-config --cflags --libs xrayd-gcc), or xrayd-clang, or that has sleds and "
                   "is linked with xrayd-producer",
                   daemon->request->filter ? " that the filter can match" : "");
    source_set_down(daemon->source, false);
}

/* Returns whether to go on with this connection. */
static bool take_frame(struct daemon_source *daemon, const struct frame *frame)
{
    if (frame->type == FRAME_ERROR) {
        take_error(daemon, &frame->notice);
        return false;
    }
    if (frame->type == FRAME_WARNING && strcmp(frame->notice.code, "loaded") == 0) {
        const char *bias = strrchr(frame->notice.message, ' ');
        if (bias && daemon->attachment.source && !daemon->finishing)
            attachment_add_library(&daemon->attachment, (pid_t)frame->pid,
                                   strtoull(bias, NULL, 16));
        return true;
    }
    if (frame->type == FRAME_WARNING && daemon->has_busy_children &&
        strcmp(frame->notice.code, "silent") == 0)
        return true;
    if (!source_deliver(daemon->source, &daemon->catalog, daemon->connection.reader, frame))
        return false;

    if (frame->type == FRAME_SUBSCRIBED) {
        take_subscribed(daemon, frame);
    } else if (frame->type == FRAME_PROCESS) {
        daemon->feeder.advised = true;
        /* A process that has called exec has lost its grant. */
        if (daemon->consent && !frame->process.ended)
            consent_grant((pid_t)frame->pid, daemon->consent);
    } else if (frame->type == FRAME_END) {
        if (daemon->feeder.done)
            feeder_advise(&daemon->feeder);
        source_unwatch(daemon->source, daemon->connection.fd);
        connection_close(&daemon->connection);
        if (daemon->feeder.status == STATUS_FAILURE && !daemon->options->launch &&
            !source_refuse(daemon->source, "", "the trace could not be read to its end"))
            source_fail(daemon->source, STATUS_FAILURE);
        source_drained(daemon->source);
        return false;
    }
    return true;
}

static bool take_frames(struct daemon_source *daemon)
{
    const struct frame *frame = daemon->answer;
    daemon->answer = NULL;
    while (frame || (frame = frame_reader_next(daemon->connection.reader))) {
        if (!take_frame(daemon, frame))
            return false;
        frame = NULL;
    }
    const char *fault = frame_reader_fault(daemon->connection.reader);
    if (fault)
        fail(daemon, "malformed reply: ", fault);
    return !fault;
}

/* Returns whether the connection is still in use. */
static bool receive(struct daemon_source *daemon)
{
    if (daemon->answer && !take_frames(daemon))
        return false;
    enum connection_result result = connection_read(&daemon->connection, 0);
    if (result == CONNECTION_LOST) {
        lose_connection(daemon, daemon->connection.error);
        return false;
    }
    bool going = result == CONNECTION_IDLE || take_frames(daemon);
    if (result == CONNECTION_READ)
        daemon->heard_ms = clock_now_ms();
    return going;
}

static void children_look(struct daemon_source *daemon)
{
    daemon->has_busy_children = busy_children_look(&daemon->children);
    daemon->look_pause_ms *= daemon->look_pause_ms < LOOK_MAX_MS ? 2 : 1;
    daemon->look_at_ms = daemon->has_busy_children ? 0 : clock_now_ms() + daemon->look_pause_ms;
    if (!daemon->has_busy_children)
        return;
    source_say(
        daemon->source,
        "process %d has busy children, which this view leaves out. Add --children to see them",
        daemon->options->pid);
    source_note_explained(daemon->source);
}

static void daemon_source_finish(void *self)
{
    struct daemon_source *daemon = self;
    if (daemon->look_at_ms > 0)
        children_look(daemon);
    if (daemon->is_private)
        feeder_cut_short(&daemon->feeder);
    if (daemon->request->op || source_is_down(daemon->source) || daemon->connection.fd < 0) {
        source_drained(daemon->source);
    } else if (!daemon->finishing &&
               !connection_send(&daemon->connection, &(struct request){.op = "finish"})) {
        fail(daemon, daemon->connection.error, "");
    }
    daemon->finishing = true;
    daemon->heard_ms = clock_now_ms();
}

static void mind_patience(struct daemon_source *daemon)
{
    uint64_t left_ms = clock_left_ms(daemon->heard_ms + PATIENCE_MS);
    if (left_ms > 0)
        source_wake(daemon->source, left_ms);
    else
        fail(daemon, "the daemon does not answer, so the last results are missing", "");
}

/* The view ends with its process. One that has called exec or lost its daemon is attached again. */
static void mind_attachment(struct daemon_source *daemon)
{
    struct attachment *attachment = &daemon->attachment;
    bool is_over = attachment_has_ended(attachment);
    if (daemon->catalog.processes.count > 0) {
        daemon->renew_at_ms = 0;
    } else if (daemon->renew_at_ms == 0) {
        daemon->renew_at_ms = clock_now_ms() + RENEW_MS;
    } else if (!is_over && clock_left_ms(daemon->renew_at_ms) == 0) {
        is_over = !attachment_renew(attachment);
        daemon->renew_at_ms = clock_now_ms() + RENEW_MS;
        if (daemon->connection.fd >= 0 && strcmp(daemon->connection.dir, daemon->dir) != 0)
            lose_connection(daemon, "");
    }
    if (is_over) {
        source_unwatch(daemon->source, attachment->pid_fd);
        daemon_source_finish(daemon);
    } else if (daemon->renew_at_ms > 0) {
        source_wake(daemon->source, clock_left_ms(daemon->renew_at_ms));
    }
}

static void mind_children(struct daemon_source *daemon)
{
    if (daemon->look_at_ms > 0 && clock_left_ms(daemon->look_at_ms) == 0)
        children_look(daemon);
    if (daemon->look_at_ms > 0)
        source_wake(daemon->source, clock_left_ms(daemon->look_at_ms));
}

/* A view of a family ends with the last of it. A unit or control group may be started again. */
static void mind_service(struct daemon_source *daemon)
{
    bool has_lost_own_daemon =
        source_is_down(daemon->source) && !daemon->attachment.is_running_daemon;
    if (!following_step(&daemon->following, &daemon->catalog) ||
        (has_lost_own_daemon && !attachment_renew(&daemon->attachment)))
        daemon_source_finish(daemon);
}

static void daemon_source_step(void *self)
{
    struct daemon_source *daemon = self;
    bool going = daemon->connection.fd >= 0 && receive(daemon);
    if (options_attach(daemon->options) && !daemon->finishing && !daemon->request->op &&
        (going || source_is_down(daemon->source))) {
        mind_children(daemon);
        (daemon->options->follows_service ? mind_service : mind_attachment)(daemon);
    }
    if (!going && source_is_down(daemon->source) && !daemon->finishing && daemon->connection.fd < 0)
        reconnect(daemon);
    if (!going)
        return;

    if (daemon->is_private && !daemon->finishing &&
        feeder_is_done(&daemon->feeder, daemon->catalog.processes.count))
        daemon_source_finish(daemon);
    /* The tail of a command or a file that has ended may take as long as it does. */
    if (!daemon->feeder.done && (daemon->finishing || daemon->request->op))
        mind_patience(daemon);
}

const struct source_driver daemon_driver = {
    .create = daemon_source_create,
    .subscribe = daemon_source_subscribe,
    .step = daemon_source_step,
    .finish = daemon_source_finish,
    .obstacle = daemon_source_obstacle,
    .dir = daemon_source_dir,
    .lend = daemon_source_lend,
    .destroy = daemon_source_destroy,
};
