/*
 * The hosts on NATS, as the dashboard hears them. Their reports may come late, in a heap, or not at
 * all, so the reader's own clock does not say how much time a slice's calls were made in. The
 * reports do. A zeroed struct has no host.
 */
#pragma once

#include "xrayctl/views/web/gaps.h"

struct hosts {
    struct id_map by_owner;
};

/* A report that covers `length_ns` has arrived. A silence before it goes into `gaps`. */
void hosts_add_report(struct hosts *hosts, struct gap_times *gaps, const char *name,
                      uint64_t length_ns, uint64_t now_ns);
/* How much time the host's reports have covered since the last slice. */
uint64_t hosts_reported_ns(const struct hosts *hosts, const char *name);
/* The host, or its daemon, is known to be away until its next report. */
void hosts_note_away(struct hosts *hosts, const char *name);
/* Adds the silences that still last to `gaps`. */
void hosts_end_slice(struct hosts *hosts, struct gap_times *gaps, uint64_t now_ns);
void hosts_release(struct hosts *hosts);
