/* One line on a terminal that shows how far long work on a file has come. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *activity; /* NULL if nothing is to be shown. */
    uint64_t total_bytes; /* 0 if unknown. */
    uint64_t due_ms;
    bool visible;
};

/* Shows nothing unless `wanted` and standard error is a terminal, nor for work that is quick. */
struct progress progress_begin(bool wanted, const char *activity, uint64_t total_bytes);
void progress_update(struct progress *progress, uint64_t done_bytes);
/* Takes the line away, until the next update. */
void progress_erase(struct progress *progress);
