/* Reads along with a replay that no view of ours watches, and tells the user what is wrong. */
#pragma once

#include "proto/trace/trace_reader.h"

struct damage_check {
    const char *name;
    struct batch_space *space;
    struct trace_reader *reader; /* Feed it what is sent. */
    uint64_t damage_count;
};

/* Borrows the trace's `name`. The check must stay where it is. */
void damage_check_init(struct damage_check *check, const char *name);
/* Returns whether there was damage. */
bool damage_check_end(struct damage_check *check);

/* Counts one more place of damage in `count`, and reports the first few. */
void damage_report(const char *name, uint64_t offset, const char *detail, uint64_t *count);
