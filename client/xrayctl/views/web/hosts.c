#include "xrayctl/views/web/hosts.h"

#include <stdlib.h>

#define OVERDUE_NS (2500 * NS_PER_MS)
/* A host that stays away for this long is taken to have left the fleet. */
#define MEMORY_NS (600 * NS_PER_SECOND)

struct host {
    uint64_t owner;
    uint64_t heard_ns; /* When its last report came. */
    uint64_t reported_ns;
    bool is_away;
};

static void mark_silence(const struct host *host, struct gap_times *gaps, uint64_t now_ns)
{
    gap_times_add(gaps, (struct gap_time){host->heard_ns, now_ns, .owner = host->owner});
}

void hosts_add_report(struct hosts *hosts, struct gap_times *gaps, const char *name,
                      uint64_t length_ns, uint64_t now_ns)
{
    uint64_t owner = gap_owner_of_host(name);
    struct host *host = id_map_enter(&hosts->by_owner, owner, sizeof *host);
    bool is_late = now_ns > host->heard_ns + length_ns + OVERDUE_NS;
    if (host->owner && (host->is_away || is_late))
        mark_silence(host, gaps, now_ns);
    *host = (struct host){owner, now_ns, .reported_ns = host->reported_ns + length_ns};
}

uint64_t hosts_reported_ns(const struct hosts *hosts, const char *name)
{
    const struct host *host = id_map_get(&hosts->by_owner, gap_owner_of_host(name));
    return host ? host->reported_ns : 0;
}

void hosts_note_away(struct hosts *hosts, const char *name)
{
    struct host *host = id_map_get(&hosts->by_owner, gap_owner_of_host(name));
    if (host)
        host->is_away = true;
}

void hosts_end_slice(struct hosts *hosts, struct gap_times *gaps, uint64_t now_ns)
{
    struct host *host;
    for (size_t at = 0; (host = id_map_next(&hosts->by_owner, &at));) {
        host->reported_ns = 0;
        if (host->is_away)
            mark_silence(host, gaps, now_ns);
        if (now_ns < host->heard_ns + MEMORY_NS)
            continue;
        /* Removing moves a later entry into the slot. */
        id_map_remove(&hosts->by_owner, host->owner);
        free(host);
        at--;
    }
}

void hosts_release(struct hosts *hosts)
{
    id_map_release(&hosts->by_owner, free);
}
