/*
 * What a thread is in now. One that sleeps is read where it lies, if that gives its whole stack.
 * Otherwise it is stopped for as long as copying takes, and unwound when it runs again.
 */
#pragma once

#include "xrayctl/source/process/frames.h"
#include "xrayctl/source/process/proc.h"
#include "xrayctl/source/process/unwinder.h"

struct thread_stack {
    pid_t tid;
    struct thread_status status;
    struct thread_call call;    /* Where it slept, if it did. */
    uint64_t read_ms;           /* By clock_now_ms(), just before it was. */
    uint64_t asleep_ns;         /* 0 if it runs, or if that is unknown. */
    bool is_whole;              /* The first frame is the start of the thread. */
    char *problem;              /* Why it could not be stopped, or NULL. */
    struct stack_frame *frames; /* Outermost first. */
    size_t depth;
};

struct stack_reader {
    struct target *target;
    struct unwinder unwinder;
    struct frame_namer namer;
};

bool stack_reader_open(struct stack_reader *reader, struct target *target);
/* This ends the life of the strings in frames. */
void stack_reader_close(struct stack_reader *reader);

/*
 * Stops the thread while it is copied. `copy->known` stays 0 if this is a bad moment for that, or
 * after a failure. The caller releases its stack.
 */
bool thread_copy_by_stopping(struct target *target, pid_t tid, struct thread_copy *copy);

/* False if the thread has ended, and then there is nothing to release. */
bool stack_read(struct stack_reader *reader, pid_t tid, struct thread_stack *stack);
void stack_release(struct thread_stack *stack);
