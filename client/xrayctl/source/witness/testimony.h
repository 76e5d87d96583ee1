/*
 * A *testimony* is some of a process's sightings with their stacks named, as one line of JSON. The
 * witness answers with one, and a recording keeps them in NAME.waits.jsonl: docs/files.md has the
 * keys.
 */
#pragma once

#include "xrayctl/source/witness/lookout.h"

/*
 * Appends the testimony on what lookout_collect() finds, and returns how many sightings that is. It
 * takes the lookout's lock as it needs it.
 */
size_t testimony_write(struct buffer *out, struct lookout *lookout, uint32_t proc, pid_t tid,
                       uint64_t from_ns, uint64_t to_ns);

/* What to add to CLOCK_MONOTONIC for Unix time. */
static inline uint64_t clock_boot_ns(void)
{
    return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
}
