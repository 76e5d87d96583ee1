/*
 * Where a view's frames come from: the running daemon, a command, or a file, as the options say.
 *
 * A source keeps each process's names, clock, threads and event types, honours --duration, SIGINT
 * and SIGTERM, reconnects to the running daemon, explains an empty result, and works out the exit
 * status. open/open.h opens one.
 */
#pragma once

#include <stdlib.h>

#include "subscriber/catalog.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/options.h"
#include "xrayctl/base/output.h"

struct source;

struct refusal {
    char code[32]; /* The `code` of the daemon's error, or empty. */
    char message[512];
    unsigned column; /* In the filter, from 1. Or 0. */
};

/*
 * `process` has already taken the frame in. It is NULL only for a frame with no `proc`, such as
 * an interval, a `disconnected` gap or some warnings. The frame lasts until the handler returns.
 */
typedef void frame_handler(void *context, struct process *process, const struct frame *frame);

/* The view's own state for the process: at first `size` zeroed bytes. Its forget() frees that. */
static inline void *process_user(struct process *process, size_t size)
{
    return process->user ? process->user : (process->user = allocated(calloc(1, size)));
}

/* What a view does with the frames. All members are optional. */
struct handlers {
    void *context;
    /* By type. Warnings, gaps and mutings that have no handler go to standard error. */
    frame_handler *on[FRAME_TYPE_COUNT];
    /* Gets every frame, before its handler. `records` rows are decoded only for a handler. */
    frame_handler *raw;
    /*
     * Runs after each step's frames, and before the output is flushed. Returns how many
     * milliseconds may pass before it runs again.
     */
    uint64_t (*stepped)(void *context);
    /* The process is about to be freed: it has ended, or the subscription has. */
    void (*forget)(void *context, struct process *process);
    /* Gets the source's own messages in place of standard error. */
    void (*message)(void *context, const char *text);
    /*
     * Gets the reason if the request is refused, at once or later, as when a filter needs too much
     * work. A later refusal then leaves the source idle, for the view to subscribe again or close.
     */
    struct refusal *refusal;
    /* Drops those messages, as when another subscription has said the same. */
    bool quiet;
    /* Flushed after each step. If it fails the source stops. */
    struct output *output;
    /* The source stops, and hands over no more frames, once this is true. */
    const bool *done;
    /* Leaves names out of the catalog, so that each function goes by its id. */
    bool anonymous;
    /* Adds to each slow call what it waited for, and samples of its self time. */
    bool wants_causes;
};

/* Ends a command that still runs, frees the source, and returns the exit status. */
int source_close(struct source *source);

/* One descriptor, readable when source_step() has work. Signals and timers wake it too. */
int source_fd(const struct source *source);

enum source_state {
    SOURCE_RUNNING,
    SOURCE_DRAINED, /* The file or command is over. A view may stay up, and go on stepping. */
    SOURCE_STOPPED, /* By a signal, --duration, source_finish(), the view or a failure. */
};

/* Does a bounded amount of work, and never waits for input. */
enum source_state source_step(struct source *source);
/* Waits until this source has work, or `other`, which may be NULL. */
void source_await(struct source *source, const struct source *other);
/* Asks for the last frames. Go on stepping until SOURCE_STOPPED. */
void source_finish(struct source *source);

/*
 * Replaces the subscription, as source_open() made it; a file is read again from its start.
 * Waits for the daemon's answer, and is not for use in a handler. Every process is forgotten, and
 * the frames start again with `subscribed`. After a refusal the old subscription goes on.
 */
bool source_resubscribe(struct source *source, const struct request *request,
                        struct refusal *refusal);

/*
 * The same, with another filter in `request`, or none if it is blank. The source owns the copy
 * that it puts there. After a refusal `request` is unchanged.
 */
bool source_set_filter(struct source *source, struct request *request, const char *filter,
                       struct refusal *refusal);

/* NULL, or why source_resubscribe() would refuse any request now. */
const char *source_obstacle(const struct source *source);

/* Whether the daemon or the NATS server has gone, and the source is trying to reach it again. */
bool source_is_down(const struct source *source);

/* The directory of the daemon's sockets, or NULL if there is no daemon. */
const char *source_dir(const struct source *source);
/*
 * Lets another subscription to that daemon have the library functions that this source has planned,
 * and capture where this one may.
 */
void source_lend(const struct source *source, struct request *request);
