/*
 * Borrows one of a program's threads to make system calls and call functions, wherever it was. Its
 * signals wait meanwhile. Only for a job of helper.h.
 */
#pragma once

#include "xrayctl/source/process/stub.h"

struct borrowed {
    struct tracee tracee;
    struct stub stub;
    uint64_t signal_mask;
    uint64_t scratch; /* Memory for calls, or 0. */
};

/* One of the program's threads, or the `wanted` one, that can be stopped now. 0 after a wait. */
pid_t borrow_choose(struct target *target, pid_t wanted);

/*
 * Takes a thread that tracee_stop() has stopped. False, with nothing changed, if this is a bad
 * moment: then release `thread->tracee`.
 */
bool borrow_begin(struct borrowed *thread, const struct tracee *tracee);
/* Puts it back as it was, and lets it go. */
void borrow_end(struct borrowed *thread);

/* BORROW_CALL(thread, close, fd). The result is negative for an errno. */
#define BORROW_CALL(thread, name, ...)                                                             \
    borrow_system_call(thread, SYS_##name, (const uint64_t[6]){__VA_ARGS__})
int64_t borrow_system_call(struct borrowed *thread, long number, const uint64_t arguments[6]);

/* Copies a few pages at most into the process, over the last such. Returns their address, or 0. */
uint64_t borrow_place(struct borrowed *thread, const void *bytes, size_t size);

/* Calls a function, on a stack of its own. It needs an earlier borrow_place(). */
bool borrow_call(struct borrowed *thread, uint64_t function, uint64_t argument, uint32_t *result);
