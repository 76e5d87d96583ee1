/*
 * Measures the time that a thread spends off the CPU.
 *
 * A *step* is the time from one of a thread's records to its next. After a long step, and now and
 * then anyway, the thread reads its CPU clock. Whatever the wall clock has gained on it since the
 * last reading is a wait, and the thread writes a note of it before its record.
 *
 * The thread does not learn whether it was blocked or wanted a CPU, since the system calls that
 * tell might be fatal under a seccomp filter. The sender asks for it: see send/scheduler.h.
 */
#pragma once

#include "producer/record/ring.h"

enum { WAITING_NOTES_BYTES = NOTE_ENCODED_BYTES(0) };

struct waiting {
    uint64_t due_ticks; /* When the clock must next be read. */
    uint64_t read_ns;
    uint64_t idle_ns;       /* The wall clock less the CPU clock, at that reading. */
    uint64_t unwritten_ns;  /* Measured, and not yet in a note. */
    uint64_t long_position; /* Of the newest note of a wait that is worth explaining. */
    uint32_t alert_count;   /* For this many more readings, short steps are looked into too. */
    bool has_clock;
    /* For the sender. */
    _Atomic uint64_t noted_ns;      /* The sum of the waits in its notes. */
    _Atomic uint64_t noted_idle_ns; /* `idle_ns` when it last wrote, or had nothing to write. */
};

/* False if the thread's CPU clock cannot be read. */
bool waiting_begin(struct waiting *waiting, uint64_t now_ticks);

/* At the end of a step of that length. */
void waiting_measure(struct waiting *waiting, uint64_t now_ticks, uint64_t step_ticks);

/* Writes the note, if there has been a wait. Returns its end. */
uint64_t waiting_write(struct waiting *waiting, struct ring *ring, uint64_t position,
                       uint64_t ticks);
