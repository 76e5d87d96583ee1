/*
 * The kernel's perf events. At each event the kernel copies the registers and the top of the stack
 * of the thread that runs, into a ring that we read. That thread gets no signal, and is not
 * stopped.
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

/* As perf_event_open(2) for `tid` and `cpu`. An event for waking begins turned off. */
int perf_event_on(const struct perf_rights *rights, enum perf_kind kind, pid_t tid, int cpu,
                  uint64_t period_ns);

/* A zeroed struct is closed. */
struct perf_stream {
    struct perf_event_mmap_page *ring;
};

struct perf_sample {
    pid_t pid, tid;   /* Of the thread that ran. 0 for an interrupt, or a thread of the kernel. */
    uint64_t time_ns; /* By CLOCK_MONOTONIC. */
    pid_t woken;
    uint64_t count;          /* 1, and those that were lost before it. */
    struct thread_copy copy; /* Its stack is the caller's to release. */
};

/* The ring keeps the event alive without `fd`. It stays closed if that is negative, or this fails.
 */
void perf_stream_open(struct perf_stream *stream, enum perf_kind kind, int fd);
void perf_stream_close(struct perf_stream *stream);
/* Whether events may have been lost for lack of room. The kernel says so only with the next one. */
bool perf_stream_is_full(const struct perf_stream *stream);
/* False if there is no more for now. */
bool perf_stream_next(struct perf_stream *stream, const struct perf_rights *rights,
                      struct perf_sample *sample);
