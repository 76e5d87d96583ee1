/*
 * A view is what a subscription makes of records and calls. To add one, write a `struct view`,
 * name it in request.h, and list it in session.c. Any of its functions may be NULL.
 */
#pragma once

#include "daemon/calls/calls.h"
#include "daemon/functions/function_set.h"
#include "daemon/publish/recipients.h"
#include "proto/filter/filter.h"

struct observation;
struct subscription;

struct view {
    enum filter_scope scope; /* The fields that its filter may use. */
    enum gap_unit unit;      /* What its rows are. */
    bool is_shareable;       /* Whether equal requests may have one subscription. */
    bool has_few_rows;       /* It calls observation_catch_up() before each. */

    /* For the subscription as a whole. The first two make and free its `view_state`. */
    void (*start)(struct subscription *subscription);
    void (*stop)(struct subscription *subscription);
    void (*tick)(struct subscription *subscription);
    /* Sends what is still owed to a subscriber who leaves. The others notice nothing. */
    void (*finish)(struct subscription *subscription, struct subscriber *subscriber);

    /* For each process that is traced. The first two make and free its `view_state`. */
    void (*open)(struct observation *observation);
    void (*close)(struct observation *observation);
    void (*take_records)(struct observation *observation, const struct numbered_batch *batch);
    void (*take_calls)(struct observation *observation, const struct call_batch *batch);
    /* Subscribers have been sent the gap, or the muting. */
    void (*take_gap)(struct observation *observation, const struct gap *gap);
    void (*take_muting)(struct observation *observation, const struct muting *muting);
    void (*end_thread)(struct observation *observation, uint32_t tid);
    void (*end_process)(struct observation *observation, const char *state);
    /* At the end of each interval: sends what it has gathered, and forgets it. */
    void (*report)(struct observation *observation);
};
