/* A call that `top` keeps after its frame and its process are gone. */
#pragma once

#include "xrayctl/core/short_names.h"
#include "xrayctl/core/text.h"

struct slow_call {
    uint64_t end_ns, duration_ns, self_ns;
    uint32_t pid, tid;
    bool ticks;
    struct short_text start;
    char *arguments; /* These three are ready to show. */
    char *stack;
    char *events; /* A line for each. */
};

/* `labels` must outlive the process, whose functions keep them. */
struct slow_call slow_call_make(struct process *process, uint32_t tid, const struct call_row *row,
                                struct short_names *labels);
void slow_call_release(struct slow_call *call);
