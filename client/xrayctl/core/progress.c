#include "xrayctl/core/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "subscriber/clock.h"

enum { DELAY_MS = 300, REFRESH_MS = 100 };

struct progress progress_begin(bool wanted, const char *activity, uint64_t total_bytes)
{
    const char *terminal = getenv("TERM");
    bool shown = wanted && isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    return (struct progress){shown ? activity : NULL, total_bytes, clock_now_ms() + DELAY_MS,
                             false};
}

void progress_update(struct progress *progress, uint64_t done_bytes)
{
    if (!progress->activity || clock_now_ms() < progress->due_ms)
        return;
    progress->due_ms = clock_now_ms() + REFRESH_MS;
    progress->visible = true;

    /* The cursor goes back, so that a message from another process replaces the line. */
    if (progress->total_bytes > 0)
        fprintf(stderr, "%s: %" PRIu64 "%% of %" PRIu64 " MiB\033[K\r", progress->activity,
                done_bytes * 100 / progress->total_bytes, progress->total_bytes >> 20);
    else
        fprintf(stderr, "%s: %" PRIu64 " MiB\033[K\r", progress->activity, done_bytes >> 20);
}

void progress_erase(struct progress *progress)
{
    if (progress->visible)
        fputs("\033[K", stderr);
    progress->visible = false;
}
