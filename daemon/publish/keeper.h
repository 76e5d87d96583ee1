/*
 * Keeps the history of a subscription's processes within one cap on memory, also after they have
 * ended. It is the `view_state` of the subscriptions that snapshot.h describes.
 */
#pragma once

#include "daemon/analysis/history.h"
#include "daemon/publish/observation.h"

/* What is kept of one process: its observation's `view_state`. It outlives a process that ends. */
struct recorded_process {
    struct keeper *keeper;
    struct list link;
    struct history history;
    struct observation *observation; /* NULL once the process has ended. */
    uint32_t pid;
    uint32_t uid;
    char name[NAME_BYTES];
    struct lineage lineage;
    bool is_replay;
    bool is_seen_from_start;

    /* Once the process has ended: when, and the frames that go before and after its history. */
    uint64_t end_ns;
    struct chunk *introduction;
    struct chunk *farewell;
    size_t charged_bytes;
};

/* The first call that passed the filter of a `snapshot` view. */
struct match {
    struct recorded_process
        *recorded; /* NULL until there is one. Nothing else is kept from then on. */
    struct period period;
    char *function;
    uint32_t tid;
    uint64_t duration_ns;
    bool is_running;
    size_t bytes_since;
    bool is_cut_short; /* What came after it outgrew its share of the memory. */
};

struct keeper {
    struct subscription *subscription;
    struct quota quota;
    struct list living;
    struct list ended; /* The earliest first. */
    size_t ended_bytes;
    struct match match;
    uint64_t running_due_ms; /* When to look at the calls that have not ended. */
};

/* The functions of a view that records: see view.h. */
void keeper_start(struct subscription *subscription);
void keeper_stop(struct subscription *subscription);
void keeper_open(struct observation *observation);
void keeper_close(struct observation *observation);
void keeper_take_records(struct observation *observation, const struct numbered_batch *batch);
void keeper_take_gap(struct observation *observation, const struct gap *gap);
void keeper_take_muting(struct observation *observation, const struct muting *muting);
void keeper_end_thread(struct observation *observation, uint32_t tid);
void keeper_end_process(struct observation *observation, const char *state);

bool keeper_is_flight_recorder(const struct keeper *keeper);
/* Drops the oldest history until the rest is within the cap. */
void keeper_trim(struct keeper *keeper);
/* Keeps the match's process alone from now on, and only up to the end of its period. */
void keeper_hold(struct keeper *keeper, struct match match);

/* The time that it has reached: the present, unless it has ended or is a replay. */
uint64_t recorded_now_ns(const struct recorded_process *recorded);
/* The frames that go before its history. The caller holds one reference. */
struct chunk *recorded_introduce(const struct recorded_process *recorded);
