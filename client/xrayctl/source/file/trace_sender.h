/* Sends a trace's bytes as TRACE messages, with an FDR file's buffers in time order. */
#pragma once

#include "proto/trace/trace_reader.h"
#include "xrayctl/source/file/trace_input.h"
#include "xrayctl/source/file/uplink.h"

struct trace_sender {
    struct trace_input *input;
    struct uplink *uplink;
    struct trace_reader *witness;          /* Gets the same bytes as the daemon. Or NULL. */
    struct progress_board *progress_board; /* Or NULL. */
    const struct progress *whole; /* If the trace is one of several, the progress of them all. */

    struct progress progress;
    uint64_t sent_bytes;
};

/* Returns false after saying why. */
bool trace_sender_run(struct trace_sender *sender);
