/*
 * One request's stream of frames. Subscribers who ask the same and may see the same share a
 * feed, so its frames are worked out and encoded once. A feed lasts as long as it has subscribers.
 */
#pragma once

#include "engine/query.h"
#include "engine/views.h"
#include "proto/filter/filter.h"
#include "proto/frames/frames.h"

struct process;
struct subscriber;

struct feed {
    struct engine *engine;
    struct list link;
    struct query query;
    struct filter *filter;
    const struct view *view;
    struct peer_identity viewer;
    struct list subscribers;
    struct list taps;
    struct recorder *recorder; /* NULL unless it keeps the past. */
    struct debt debt;
    bool is_cheap;   /* Its last work was free: see cost.h. */
    bool is_refused; /* For its cost. What it has worked out is not whole. */
    uint64_t report_due_ms;
    uint64_t report_start_ns;
};

/* Takes the query and its filter over, and sends the subscriber what it needs to follow. */
void feed_join(struct subscriber *subscriber, struct query *query, struct filter *filter);
void feed_leave(struct subscriber *subscriber);

/* For a feed with no subscriber. Takes the query and filter over. */
struct feed *feed_new(struct engine *engine, struct query *query, struct filter *filter,
                      const struct peer_identity *viewer);
void feed_open_taps(struct feed *feed);
void feed_free(struct feed *feed);

/* Whether anything of the process could pass the filter, and its user may see it. */
bool feed_may_match(struct feed *feed, const struct process *process);
/* Ends the feed's subscribers, if its filter or globs went beyond a limit. Returns whether so. */
bool feed_check_filter(struct feed *feed);

/* Sends the statistics gathered so far. */
void feed_report(struct feed *feed);
void feed_tick(struct feed *feed, uint64_t now_ms);

/* What is never dropped: the scratch frame, or a chunk. */
void feed_send(struct feed *feed);
void feed_send_chunk(struct feed *feed, struct chunk *chunk);
void feed_send_gap(struct feed *feed, uint32_t proc, const struct gap *gap);
void feed_flush_gaps(struct feed *feed, uint32_t proc);

/* What a full queue turns into a gap of `rows`. Without room, skip the work and lose the rows. */
bool feed_has_room(const struct feed *feed, uint32_t proc);
void feed_send_rows(struct feed *feed, struct frame_origin origin, uint32_t tid, uint64_t rows);
void feed_send_rows_chunk(struct feed *feed, struct chunk *chunk, struct frame_origin origin,
                          uint32_t tid, uint64_t rows);
void feed_lose_rows(struct feed *feed, struct frame_origin origin, uint32_t tid, uint64_t rows);
void feed_count_filtered(struct feed *feed, uint64_t rows);

/* Counts of subscribers. */
struct feed_pace {
    size_t keeping_up;
    size_t behind;
    size_t stalled;
};

void feed_count_pace(const struct feed *feed, struct feed_pace *pace);
