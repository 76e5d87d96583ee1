#include "xrayctl/source/witness/stopping.h"

#include <unistd.h>

enum {
    THREADS_MAX = 4,
    SLOW_MIN_NS = 10000000,
    /* A call is sampled from this fraction of the threshold on. */
    OVER_SHARE = 4,
    KEPT_BYTES = (32 << 10) - 8,
};

struct candidate {
    struct sighting sighting;
    bool holds_up_another;
};

static bool holds_up_another(const struct watched_process *process, pid_t tid, uint64_t slow_ns)
{
    for (const struct thread_watch *thread = process->threads; thread; thread = thread->next)
        if (thread->is_waiting && thread->wait.other == tid && thread->wait.ns >= slow_ns)
            return true;
    return false;
}

/* Of the threads that have been running for a while, the one that has waited longest for its turn.
 */
static bool candidate_take(struct lookout *lookout, uint64_t round_ns, uint64_t slow_ns,
                           struct candidate *candidate)
{
    struct thread_watch *best = NULL;
    for (struct watched_process *process = lookout->processes; process; process = process->next)
        for (struct thread_watch *thread = process->threads; thread; thread = thread->next)
            if (thread->running_since_ns > 0 && thread->running_since_ns < thread->pass_ns &&
                thread->considered_ns < (best ? best->considered_ns : round_ns))
                best = thread;
    if (!best)
        return false;
    best->considered_ns = round_ns;
    *candidate = (struct candidate){thread_watch_sighting(best, SIGHTING_RUNNING, round_ns),
                                    holds_up_another(best->process, best->tid, slow_ns)};
    return true;
}

/* Tells the thread's watch that a stop which it sees is ours. Returns the watch, or NULL. */
static struct thread_watch *thread_mark(struct lookout *lookout, pid_t tid, bool is_stopped)
{
    struct thread_watch *thread = id_map_get(&lookout->context.threads, (uint64_t)tid);
    if (thread)
        thread->is_stopped_by_us = is_stopped;
    return thread;
}

/*
 * A helper process does the stopping. If it were forked while the lookout's thread held a lock of
 * an allocator or a library, it could hang with the program's thread stopped. That thread works
 * only under the lookout's lock, so the fork takes it.
 */
static _Thread_local pthread_mutex_t *held_over_fork;

static void fork_prepare(void)
{
    if (held_over_fork)
        pthread_mutex_lock(held_over_fork);
}

static void fork_finish(void)
{
    if (held_over_fork)
        pthread_mutex_unlock(held_over_fork);
}

static void forks_follow(void)
{
    pthread_atfork(fork_prepare, fork_finish, NULL);
}

/* The sample stands for the CPU time since the one before, but for `most_ns` at most. */
static void sample(struct lookout *lookout, struct sighting *sighting, uint64_t most_ns)
{
    pthread_mutex_lock(&lookout->lock);
    thread_mark(lookout, sighting->tid, true);
    pthread_mutex_unlock(&lookout->lock);
    struct target target;
    struct thread_copy copy = {0};
    sighting->time_ns = sighting->end_ns = clock_ns(CLOCK_MONOTONIC);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, forks_follow);
    held_over_fork = &lookout->lock;
    if (target_open(&target, sighting->pid))
        thread_copy_by_stopping(&target, sighting->tid, &copy);
    held_over_fork = NULL;
    target_close(&target);

    pthread_mutex_lock(&lookout->lock);
    struct thread_watch *thread = thread_mark(lookout, sighting->tid, false);
    if (thread && copy.known) {
        watched_process_refresh(&lookout->context, thread->process);
        sighting->ns = thread->unsampled_ns < most_ns ? thread->unsampled_ns : most_ns;
        thread->unsampled_ns = 0;
        sighting->copy = copy;
        sighting->copy.stack.size = copy.stack.size < KEPT_BYTES ? copy.stack.size : KEPT_BYTES;
        sightings_add_copy(&lookout->context.sightings, sighting);
    }
    pthread_mutex_unlock(&lookout->lock);
    buffer_release(&copy.stack);
}

void stopping_sample(struct lookout *lookout, const struct recall_address *address,
                     uint64_t over_ns)
{
    uint64_t slow_ns = over_ns / OVER_SHARE > SLOW_MIN_NS ? over_ns / OVER_SHARE : SLOW_MIN_NS;
    uint64_t round_ns = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < THREADS_MAX; i++) {
        struct candidate candidate;
        pthread_mutex_lock(&lookout->lock);
        bool is_found = candidate_take(lookout, round_ns, slow_ns, &candidate);
        pthread_mutex_unlock(&lookout->lock);
        if (!is_found)
            return;
        struct sighting *sighting = &candidate.sighting;
        uint64_t age_ns =
            recall_explained_ns(address, (uint32_t)sighting->pid, (uint32_t)sighting->tid);
        if (age_ns >= slow_ns || candidate.holds_up_another)
            sample(lookout, sighting, age_ns > slow_ns ? age_ns : slow_ns);
    }
}
