/* A call that `top` keeps after its frame and its process are gone. */
#pragma once

#include "xrayctl/base/short_names.h"
#include "xrayctl/base/text.h"

struct slow_call {
    uint64_t end_ns, duration_ns, self_ns;
    uint32_t pid, tid;
    uint32_t holders;
    bool ticks;
    struct short_text start;
    const char *arguments; /* These three are ready to show, and lie in `text`. */
    const char *stack;
    const char *events; /* A line for each. */
    char text[];
};

/* `labels` must outlive the process, whose functions keep them. */
struct slow_call *slow_call_make(struct process *process, uint32_t tid, const struct call_row *row,
                                 struct short_names *labels);
/* Adds a holder. Each releases it, as does its maker. */
struct slow_call *slow_call_share(struct slow_call *call);
void slow_call_release(struct slow_call *call);
