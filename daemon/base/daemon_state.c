#include "daemon/base/daemon_state.h"

#include <stdlib.h>

void daemon_state_init(struct daemon_state *daemon, const struct engine_host *host,
                       const struct limits *limits)
{
    *daemon = (struct daemon_state){.host = *host, .limits = *limits};
    daemon->started_ms = daemon_now_ms(daemon);
    for (unsigned role = 0; role < PEER_ROLE_COUNT; role++) {
        list_init(&daemon->peers[role]);
        list_init(&daemon->pending_peers[role]);
    }
    list_init(&daemon->changed_peers);
}

void daemon_state_release(struct daemon_state *daemon)
{
    id_map_release(&daemon->closed_counters, free);
    id_map_release(&daemon->users, NULL);
}

static uint64_t overdue_ms(const struct daemon_state *daemon)
{
    uint64_t since_ms = daemon_now_ms(daemon) - daemon->tick_ms;
    return since_ms > ENGINE_TICK_MS ? since_ms - ENGINE_TICK_MS : 0;
}

void daemon_count_tick(struct daemon_state *daemon)
{
    daemon->ticks++;
    daemon->tick_late_ms = overdue_ms(daemon);
    daemon->tick_ms = daemon_now_ms(daemon);
}

uint64_t daemon_held_ms(const struct daemon_state *daemon)
{
    return daemon->tick_late_ms + overdue_ms(daemon);
}
