/*
 * Measures the time that a thread spends off the CPU.
 *
 * A thread can only have been away for long where two of its records are far apart. At such a step
 * it reads its CPU clock, and what that has missed is the wait. Whether it was blocked or wanted a
 * CPU is for the sender to find out, since the calls that say so might be fatal under a seccomp
 * filter. So the thread leaves two notes that mean "unknown", and the sender rewrites them.
 */
#pragma once

#include "producer/record/ring.h"
#include "proto/trace/fdr.h"

enum {
    /* About 25 us. */
    WAITING_STEP_TICKS = 1 << 16,
    /* The clock is read at least this often, so that short waits never add up to a false one. */
    WAITING_READ_TICKS = 1 << 19,
    WAITING_NOTES_BYTES = 2 * FDR_METADATA_BYTES,
};

struct waiting {
    uint64_t due_ticks; /* When the clock must next be read. */
    uint64_t read_ticks;
    _Atomic uint64_t read_ns;
    uint64_t cpu_ns; /* 0 if the clock cannot be read. */
    uint64_t first_cpu_ns;
    uint64_t unwritten_ns;
    uint64_t long_position;         /* Of the newest notes of a wait that is worth explaining. */
    _Atomic uint64_t last_position; /* Of the newest notes, which say how far back the next are. */
};

/* False if the thread's CPU clock cannot be read. */
bool waiting_begin(struct waiting *waiting, uint64_t now_ticks);

/* At the end of a step of that length. */
void waiting_measure(struct waiting *waiting, uint64_t now_ticks, uint64_t step_ticks);

/* Writes the notes, if there has been a wait. Returns their end. */
uint64_t waiting_write(struct waiting *waiting, struct ring *ring, uint64_t position,
                       uint64_t ticks);

struct wait_sum {
    uint64_t total_ns;
    uint64_t from_ticks; /* None of them began earlier. */
};

/* For the sender: the waits between two positions, which it has not yet released. */
struct wait_sum waiting_sum(const struct waiting *waiting, const struct ring *ring, uint64_t from,
                            uint64_t to);

/* Rewrites those notes, sharing out `preempted_ns` of their `total_ns`. The rest was blocked. */
void waiting_explain(const struct waiting *waiting, struct ring *ring, uint64_t from, uint64_t to,
                     uint64_t preempted_ns, uint64_t total_ns);
