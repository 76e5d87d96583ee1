/*
 * Follows one thread from one *pass* of the lookout to the next, and makes sightings of it.
 *
 * The scheduler counts a thread's turns on a CPU. While that count stands still, a thread that was
 * asleep is in the same wait. So a pass costs one short read for each thread, and a wait is named
 * once, when it has lasted for about a pass.
 */
#pragma once

#include <time.h>

#include "xrayctl/source/witness/cpu_quota.h"
#include "xrayctl/source/witness/images.h"
#include "xrayctl/source/witness/sightings.h"
#include "xrayctl/source/witness/wakers.h"

enum { PASS_NS = 2000000 };

/* What the watches of all threads share. */
struct watch_context {
    struct perf_rights rights;
    double cost_share;         /* Of a thread's CPU time, what each kind of perf event may take. */
    uint64_t sample_period_ns; /* 0 for no samples of running threads. */
    struct id_map threads;     /* By tid. */
    struct id_map images;
    struct sockets sockets;
    struct sightings sightings;
    struct wakers wakers;
};

struct watched_process {
    struct watched_process *next;
    uint32_t proc;
    pid_t pid;
    /* Opened at the first sighting, so that stacks can be unwound after the process has ended. */
    struct target target;
    struct image *image; /* Or NULL. */
    uint64_t refreshed_ns;
    struct cpu_quota quota;
    bool has_sender; /* So its pid is that of a traced process in our pid namespace too. */
    int tasks_fd;
    uint64_t task_count;
    uint64_t listed_ns;
    uint64_t forgotten_ns; /* 0 while it is watched. */
    struct thread_watch *threads;
};

/* Opens the target, or brings its mappings up to date. It stays as it was if that fails. */
void watched_process_refresh(struct watch_context *context, struct watched_process *process);

struct thread_watch {
    struct thread_watch *next;
    struct watched_process *process;
    pid_t tid;
    pid_t inner_tid; /* In its own pid namespace. */
    char name[16];
    int counts_fd, call_fd;

    uint64_t pass_ns, cpu_ns, turn_count; /* At the last pass. */
    uint64_t off_cpu_ns;                  /* Since the pass before its last turn. */
    uint64_t ran_ns;                      /* When it was last seen to run. */
    uint64_t running_since_ns; /* 0 unless it has been seen running at each pass since. */
    bool is_waiting;
    struct sighting wait;   /* Its latest. Only the times stay once that is over. */
    struct holding holding; /* Of the mutex that it waits for, as last read. */
    uint64_t wait_ended_ns; /* When a wait was last found to be over. */
    uint64_t ended_wait_ns; /* How long that one was. */
    uint64_t slept_ns;      /* When it was last seen in a wait, before this pass. */

    /* See stopping.h. */
    uint64_t considered_ns;
    uint64_t unsampled_ns; /* The CPU time since its last sample or named wait. */
    bool is_stopped_by_us;

    struct perf_stream samples;
    bool is_in_crowd;   /* Many others wait at the same place as it does. */
    bool wants_wakers;  /* It has waited, and is not woken too often. */
    bool is_listed;     /* In the context's `wakers`. */
    uint64_t listed_ns; /* Since when. */
    double credit_ns[PERF_KIND_COUNT];
};

/* NULL, with errno, if the thread has ended or this user may not look at it. */
struct thread_watch *thread_watch_new(struct watch_context *context,
                                      struct watched_process *process, pid_t tid);
void thread_watch_free(struct watch_context *context, struct thread_watch *thread);

/* Before a pass: the process's CPU quota has just held it back for so long. */
void thread_watch_throttle(struct watch_context *context, const struct thread_watch *thread,
                           uint64_t throttled_ns);

/* The parts of a pass. The first returns false if the thread has ended. */
bool thread_watch_poll(struct watch_context *context, struct thread_watch *thread);
void thread_watch_take_samples(struct watch_context *context, struct thread_watch *thread);
void thread_watches_take_wakers(struct watch_context *context);
void thread_watches_list_waiters(struct watch_context *context);

/* With no stack yet. */
struct sighting thread_watch_sighting(const struct thread_watch *thread, enum sighting_kind kind,
                                      uint64_t time_ns);

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
