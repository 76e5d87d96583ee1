/* A call that `top` keeps after its frame and its process are gone. */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/core/text.h"

struct slow_call {
    struct call_row row; /* Without what it pointed to. */
    uint32_t pid, tid;
    bool ticks;
    struct short_text start;
    char *arguments; /* These three are ready to show. */
    char *stack;
    char *events; /* A line for each. */
};

struct slow_call slow_call_make(struct process *process, uint32_t tid, const struct call_row *row);
void slow_call_release(struct slow_call *call);
