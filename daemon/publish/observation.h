/*
 * One process under one subscription. It is the process's observer: it sends the subscribers all
 * that rows need to be understood, and hands records and calls to the subscription's view.
 */
#pragma once

#include "daemon/analysis/row_filter.h"
#include "daemon/publish/subscription.h"

struct observation {
    struct subscription *subscription;
    struct process *process;
    struct list link;
    /* It has no selection if the filter rules the process out. The view then hears nothing. */
    struct observer observer;
    struct row_filter rows;
    size_t named_count; /* Subscribers have had the names of this many ordinals. */
    bool owes_mutes;    /* They have not been told of the mutes that the process has inherited. */
    void *view_state;
    uint64_t missed[GAP_UNIT_COUNT]; /* While it is shed, since that was last reported. */
};

void observation_open(struct subscription *subscription, struct process *process);
void observation_close(struct observation *observation);
/*
 * Sends the names and mutes that rows need. A view with few rows puts that off until it has one,
 * since most of a server's workers end without.
 */
void observation_catch_up(struct observation *observation);
/* Sends gaps for what it has missed while it was shed. */
void observation_report_missed(struct observation *observation);
/* Appends the frames that the subscribers have had about the process, but for rows. */
void observation_write_introduction(const struct observation *observation, uint32_t proc,
                                    struct buffer *out);

/*
 * For views: the rows that are selected and pass the filter. The subscribers are told what has
 * become of the others, and get an error if the filter fails.
 */
struct picks observation_pick_records(struct observation *observation,
                                      const struct numbered_batch *batch);
struct picks observation_pick_calls(struct observation *observation,
                                    const struct call_batch *batch);

/* A call that is this far past what was asked for is reported before it ends. */
#define RUNNING_GRACE_NS NS_PER_SECOND
enum { RUNNING_REVIEW_MS = 100 };

/*
 * For views: gives `take` the open calls of each stack of a live process that has one `age_ns` old,
 * with those that pass the filter. They are as of its last word: see last_word.h.
 */
typedef void running_taker(struct observation *observation, const struct call_batch *batch,
                           struct picks picks);
void observation_show_running(struct observation *observation, uint64_t age_ns,
                              running_taker *take);

static inline struct frame_origin observation_origin(const struct observation *observation)
{
    return observation->process->catalog.origin;
}

static inline struct recipients *observation_recipients(const struct observation *observation)
{
    return &observation->subscription->recipients;
}
