/*
 * The *lookout* passes over all the watched threads every 2 ms, or less often if that would take
 * over 5% of a core. It runs in a thread of its own, so that slow unwinding leaves no holes.
 */
#pragma once

#include <pthread.h>

#include "xrayctl/source/witness/thread_watch.h"

/* Hold `lock` to use it, or any function below but the first. */
struct lookout {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct watch_context context;
    struct watched_process *processes; /* The newest first. */
    bool is_thin;                      /* It has too many threads to see their short waits. */
    uint64_t passed_ns;                /* When the last pass began. */
};

/* It then runs until this process ends, and must stay where it is. */
bool lookout_start(struct lookout *lookout, double budget_percent, uint64_t sample_period_ns);

void lookout_watch(struct lookout *lookout, uint32_t proc, pid_t pid);
/* What was seen of it stays for a while, since it may have woken another. */
void lookout_forget(struct lookout *lookout, uint32_t proc);
/* Or NULL. */
struct watched_process *lookout_process(const struct lookout *lookout, uint32_t proc);

/* Three lists of one length. For each wait in `own`, the others have a sighting, or a blank. */
struct findings {
    struct sightings own;
    struct sightings holders; /* What the holder of its mutex was in meanwhile. */
    struct sightings wakers;
};

/*
 * Copies the samples and waits of the thread `tid` that were first seen between the two times. With
 * `tid` 0, those of all the process's threads that ended between them, or by UINT64_MAX will.
 */
struct findings lookout_collect(struct lookout *lookout, uint32_t proc, pid_t tid, uint64_t from_ns,
                                uint64_t to_ns);
void findings_release(struct findings *findings);
