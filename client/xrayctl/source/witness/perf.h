/*
 * The kernel's perf events on one thread. At each event the kernel copies the thread's registers
 * and the top of its stack into a ring that we read. The thread gets no signal, and is not stopped.
 */
#pragma once

#include "xrayctl/source/process/unwinder.h"

enum perf_kind {
    PERF_RUNNING, /* The thread has used another period of CPU time. */
    PERF_WAKING,  /* It wakes another thread. Only root may see this. */
    PERF_KIND_COUNT
};

/* What this user may open. */
struct perf_rights {
    bool may[PERF_KIND_COUNT];
    bool may_sample_kernel; /* Without it, the time in system calls gives no samples. */
    uint64_t waking_id;
    size_t woken_offset; /* Of the woken thread's tid, in that tracepoint's record. */
};

/* Keeps a few descriptors open for good, since the kernel is slow to open its first of a kind. */
struct perf_rights perf_rights_find(void);

/* A zeroed struct is closed. */
struct perf_stream {
    struct perf_event_mmap_page *ring;
};

struct perf_sample {
    uint64_t time_ns; /* By CLOCK_MONOTONIC. */
    uint64_t count;   /* 1, and those that were lost before it. */
    pid_t woken;
    struct thread_copy copy; /* Its stack is the caller's to release. */
};

/* The stream stays closed if that fails. */
void perf_stream_open(struct perf_stream *stream, const struct perf_rights *rights,
                      enum perf_kind kind, pid_t tid, uint64_t period_ns);
void perf_stream_close(struct perf_stream *stream);
/* False if there is no more for now. */
bool perf_stream_next(struct perf_stream *stream, const struct perf_rights *rights,
                      struct perf_sample *sample);
