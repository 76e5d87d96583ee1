/*
 * One request's stream of frames. It watches for processes, and has an observation of each that
 * its user may see. Subscribers who ask the same and may see the same share a subscription, so its
 * frames are worked out and encoded once. It lasts as long as it has subscribers.
 */
#pragma once

#include "daemon/ingest/process.h"
#include "daemon/publish/checks/inline_check.h"
#include "daemon/publish/checks/name_check.h"
#include "daemon/publish/recall.h"
#include "daemon/publish/request.h"
#include "daemon/publish/view.h"

/* All the subscriptions of a daemon. */
struct publisher {
    struct daemon_state *daemon;
    struct registry *registry;
    struct list subscriptions;
    struct subscription *flight_recorder; /* One of them, with no subscriber. Or NULL. */
};

/* Sends the reports that are due. */
void publisher_tick(struct publisher *publisher);

struct subscription {
    struct publisher *publisher;
    struct list link;
    struct watcher watcher;
    struct request request;
    struct filter *filter;
    struct peer_identity viewer;
    struct throttle throttle;

    struct recipients recipients;
    struct list observations;
    const struct view *view;
    void *view_state;
    struct recall_log recall_log;
    uint64_t report_due_ms;
    uint64_t report_start_ns;
    bool has_reported;
    bool awaits_turns; /* Its first processes are not all traced yet, so it adds nothing up. */
    struct name_check *names;
    uint64_t names_due_tick;
    struct inline_check *inlined;
};

/* Both take the request and its filter over. */
struct subscription *subscription_new(struct publisher *publisher, const struct view *view,
                                      struct request *request, struct filter *filter,
                                      const struct peer_identity *viewer);
/* Finds or makes the subscriber's subscription, and sends it all that it needs to follow. */
void subscription_join(struct publisher *publisher, struct subscriber *subscriber,
                       const struct view *view, struct request *request, struct filter *filter);

/* Begins to observe processes. subscription_join() does this itself. */
void subscription_start(struct subscription *subscription);
/* Frees the subscription, if that was its last subscriber. */
void subscription_leave(struct subscriber *subscriber);
void subscription_free(struct subscription *subscription);

/* Whether its user may see the process, and anything of the process could pass the filter. */
bool subscription_may_match(struct subscription *subscription, const struct process *process);
/* Ends its subscribers, if its filter or globs went beyond a limit. Returns whether so. */
bool subscription_check_limits(struct subscription *subscription);
/* While it starts: sets `awaits_turns`, and returns that. */
bool subscription_mind_turns(struct subscription *subscription);
/* Warns of the names in its request that nothing has matched so far. */
void subscription_judge_names(struct subscription *subscription);
void subscription_report_missed(struct subscription *subscription);
/* Sends the frame that closes the current interval, and returns the time of its end. */
uint64_t subscription_send_interval(const struct subscription *subscription, struct recipients *to);
