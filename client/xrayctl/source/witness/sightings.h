/*
 * A *sighting* is a thread seen waiting, running or waking another, with a copy of its stack. They
 * are kept raw, since most are never asked about, and unwinding costs far more than copying.
 */
#pragma once

#include "xrayctl/source/process/unwinder.h"
#include "xrayctl/source/witness/wait_cause.h"

enum sighting_kind { SIGHTING_RUNNING, SIGHTING_WAITING, SIGHTING_WAKING };

/* From the first reading of a mutex that named one holder, to the last. */
struct holding {
    pid_t holder; /* By the tid that the process knows. */
    uint64_t first_ns, last_ns;
};

/* Its times are by CLOCK_MONOTONIC. */
struct sighting {
    enum sighting_kind kind;
    uint32_t proc;
    pid_t pid, tid;
    char thread[16];
    uint64_t time_ns;       /* When it was first seen so. */
    uint64_t end_ns;        /* Of a wait: when it was found to be over, or last seen to go on. */
    uint64_t sure_until_ns; /* When it was last seen so. */
    uint64_t ns;            /* The time that it stands for. That of a wait is an upper bound. */
    uint64_t seen_ns;       /* Of a wait: for how much of that it is known to have lasted. */
    uint64_t count;         /* How many waits it stands for. */
    bool began_unseen;      /* It was asleep already when it was first looked at. */
    pid_t other;            /* The thread that holds its mutex, or that it wakes. Or 0. */
    struct holding held;    /* The longest, of a wait for a mutex. */
    struct wait_cause cause;
    struct thread_copy copy;
};

void sighting_release(struct sighting *sighting);

/* A zeroed struct is empty. */
struct sightings {
    struct sighting *items;
    size_t count;
    size_t capacity;
    size_t size_bytes;
};

/* Takes the sighting over. */
void sightings_add(struct sightings *sightings, const struct sighting *sighting);
void sightings_add_copy(struct sightings *sightings, const struct sighting *sighting);
/* Brings their memory within a bound, by making the older ones coarser. */
void sightings_thin(struct sightings *sightings, uint64_t now_ns);
void sightings_release(struct sightings *sightings);
