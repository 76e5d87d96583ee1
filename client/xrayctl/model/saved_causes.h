/* A slow call's causes in words, kept after their frame is gone. The strings are escaped. */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"

struct saved_wait {
    uint32_t node; /* An index into the call's tree, or ID_NONE for the call itself. */
    uint64_t off_cpu_ns;
    char *cause;  /* "in fsync /var/lib/app/journal", or "on mutex cache_lock, held by ..." */
    char *others; /* Lines on who ended it, and on what was captured there. Or "". */
    char *syscall;
    uint32_t other_pid, other_tid; /* Its holder, or else its waker. Or 0. */
    char *other_stack; /* That thread's functions, a line each, innermost first. Not escaped. */
};

struct saved_sample {
    uint32_t node;
    uint32_t parent; /* An earlier one's index, or ID_NONE. */
    uint64_t total_ns, self_ns;
    char *function;
    char *library; /* "" in the executable. */
};

/* A zeroed struct has none. */
struct saved_causes {
    struct saved_wait *waits; /* The longest first. */
    size_t wait_count;
    struct saved_sample *samples;
    size_t sample_count;
    size_t size_bytes;
};

/* Appends a `cause`. The wait is in the process `pid`, and in `function` or "". */
void wait_put_cause(struct buffer *out, const struct wait_row *wait, uint32_t pid,
                    const char *function);

struct saved_causes saved_causes_make(struct process *process, const struct call_row *call);
void saved_causes_release(struct saved_causes *causes);
