/*
 * Learns who wakes some threads. The kernel reports that in the waker's context, and the waker may
 * be anyone. So each CPU has an event on sched_waking, with a filter that lists the threads. Other
 * wake-ups then cost only the filter's test, however busy the waker is.
 */
#pragma once

#include "xrayctl/source/witness/perf.h"

/* The kernel goes through the list at each wake-up, so it must be short. */
enum { WAKERS_LISTED_MAX = 64 };

/* A zeroed struct lists none. */
struct wakers {
    struct waker_cpu {
        int ring_fd; /* An event that is never turned on, and only holds the ring. */
        int fd;
        struct perf_stream stream;
    } * cpus;
    int cpu_count;
    size_t listed_count;
};

/* Replaces the list. A filter cannot be changed, so this opens an event for each CPU. */
void wakers_list(struct wakers *wakers, const struct perf_rights *rights, const pid_t *tids,
                 size_t count);
/* False if there is no more for now. */
bool wakers_next(struct wakers *wakers, const struct perf_rights *rights,
                 struct perf_sample *sample);
/* Whether some wakings may have been lost since they were last taken. */
bool wakers_are_full(const struct wakers *wakers);
