/* What a kind of source implements, and what source.c offers it. Views do not need this. */
#pragma once

#include "subscriber/clock.h"
#include "xrayctl/source/common/source.h"

/* `self` is what create() returned. */
struct source_driver {
    /* Returns NULL after saying why, and may choose the exit status with source_fail(). */
    void *(*create)(struct source *source, const struct options *options);
    /*
     * Starts a subscription in place of any earlier one, which a refusal leaves alone. Delivers
     * nothing: a step follows. `request` lasts until the next success.
     */
    bool (*subscribe)(void *self, const struct request *request, struct refusal *refusal);
    /* Delivers what has arrived, without waiting. It may be called when there is nothing to do. */
    void (*step)(void *self);
    /* Asks for the last frames. source_drained() follows, now or in a later step. */
    void (*finish)(void *self);
    /* Optional. NULL, or why subscribe() would refuse any request now. */
    const char *(*obstacle)(const void *self);
    const char *(*dir)(const void *self);                    /* Optional. */
    void (*lend)(const void *self, struct request *request); /* Optional. As source_lend(). */
    /* Returns an exit status of its own, or STATUS_OK. */
    int (*destroy)(void *self);
};

/* As source_open(), with this driver. */
struct source *source_start(const struct source_driver *driver, const struct options *options,
                            const struct request *request, const struct handlers *handlers,
                            int *status);

/* A step follows whenever `fd` is readable. Unwatch it before closing it. */
void source_watch(struct source *source, int fd);
void source_unwatch(struct source *source, int fd);
/* A step follows within `delay_ms`. Any step cancels this, so ask again in each. */
void source_wake(struct source *source, uint64_t delay_ms);

/*
 * Hands the frame that `reader` has just returned to the catalog, which is one host's, and to
 * the view. Returns false if the source has stopped.
 */
bool source_deliver(struct source *source, struct catalog *catalog, struct frame_reader *reader,
                    const struct frame *frame);
/* Reports a `disconnected` gap of unknown size. */
void source_disconnected(struct source *source);
/* Tells the view to forget each of the catalog's processes, and empties it. */
void source_forget(struct source *source, struct catalog *catalog);

/* Whether the view's results go to standard output. */
bool source_prints_to_stdout(const struct source *source);

__attribute__((format(printf, 2, 3))) void source_say(struct source *source, const char *format,
                                                      ...);
/* The subscription has failed. Returns whether the view has taken the reason, and goes on. */
bool source_refuse(struct source *source, const char *code, const char *why);
/* What has been said accounts for an empty result, so no other reason is given at the end. */
void source_note_explained(struct source *source);
void source_set_down(struct source *source, bool is_down);
/* No more frames will come. */
void source_drained(struct source *source);
/* Stops the source, with this exit status. Say why first. */
void source_fail(struct source *source, int status);
