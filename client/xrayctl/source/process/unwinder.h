/* Turns a copy of a thread's registers and stack into the addresses of its calls. */
#pragma once

#include "xrayctl/source/process/arch/machine.h"
#include "xrayctl/source/process/objects.h"

struct thread_copy {
    uint64_t registers[REGISTER_COUNT];
    uint32_t known;   /* A bit for each register. */
    bool is_still;    /* It sleeps, so what the copy lacks may be read from the process. */
    uint64_t address; /* Of the first byte of `stack`. */
    struct buffer stack;
};

struct unwinder {
    const struct target *target;
    Dwfl *objects;
    const struct thread_copy *copy;
    struct buffer addresses; /* uint64_t, innermost first. Each lies within a call or at the pc. */
    uint64_t last_sp;        /* Of the outermost frame that was reached. */
};

/* It must then stay where it is. */
bool unwinder_open(struct unwinder *unwinder, struct target *target);
void unwinder_close(struct unwinder *unwinder);

/* Sets `addresses`. Returns whether they reach the start of the thread. */
bool unwinder_run(struct unwinder *unwinder, const struct thread_copy *copy);

/*
 * For after a run that fell short for want of the frame pointer: works that out from the first
 * instructions of the last function, and runs again. Keeps the result only if it is whole.
 */
bool unwinder_run_with_frame_pointer(struct unwinder *unwinder, const struct thread_copy *copy);
