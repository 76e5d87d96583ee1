/*
 * What every layer may use: the host, the limits, the time, and the accounts of users and peers.
 * It holds nothing of any process or subscription.
 */
#pragma once

#include "daemon/base/host.h"
#include "daemon/base/limits.h"
#include "daemon/base/list.h"
#include "daemon/base/quota.h"

/* Room for a message to a user. */
enum { MESSAGE_BYTES = 640 };

/* Each peer keeps its own counts. `status` adds them up. */
enum counter {
    COUNTER_PRODUCERS,
    COUNTER_SUBSCRIBERS,
    COUNTER_PEERS_REFUSED,
    COUNTER_PEERS_FAILED,
    COUNTER_RECEIVED_BYTES,
    COUNTER_SENT_BYTES,
    COUNTER_RECORDS,
    COUNTER_RECORDS_LOST,
    COUNTER_ROWS_ENCODED,
    COUNTER_ROWS_DELIVERED,
    COUNTER_ROWS_FILTERED,
    COUNTER_ROWS_LOST,
    COUNTER_FUNCTIONS_MUTED,
    COUNTER_COUNT
};

struct daemon_state {
    struct engine_host host;
    struct limits limits;
    uint64_t started_ms;
    /* Timeouts are counted in ticks, so that they do not run out while the daemon is held up. */
    uint64_t ticks;
    uint64_t tick_ms;      /* When the latest was. */
    uint64_t tick_late_ms; /* How much later than due. */
    bool is_stopping;

    struct quota quota;
    struct id_map users; /* By uid. */
    struct list peers[PEER_ROLE_COUNT];
    uint32_t peer_counts[PEER_ROLE_COUNT];
    struct list pending_peers[PEER_ROLE_COUNT]; /* See peer_mark_pending(). */
    struct list changed_peers;                  /* See peer_mark_changed(). */
    struct id_map closed_counters;              /* By uid: the counts of the peers that are gone. */
    /* The highest service time of any user, at the moment that user was picked. */
    uint64_t served_ns;
};

void daemon_state_init(struct daemon_state *daemon, const struct engine_host *host,
                       const struct limits *limits);
/* Every peer must be released, and every task finished. */
void daemon_state_release(struct daemon_state *daemon);

void daemon_count_tick(struct daemon_state *daemon);
/* For how long the daemon has just been kept from looking at its peers. Nearly always 0. */
uint64_t daemon_held_ms(const struct daemon_state *daemon);

static inline uint64_t daemon_now_ms(const struct daemon_state *daemon)
{
    return daemon->host.now_ms(daemon->host.context);
}
