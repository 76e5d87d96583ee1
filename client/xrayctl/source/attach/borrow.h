/*
 * Borrows one of a program's threads to make system calls and call functions, wherever it was. Its
 * signals wait meanwhile. Only for a job of helper.h.
 */
#pragma once

#include "xrayctl/source/process/tracee.h"

enum { BORROW_STUB_MAX_BYTES = 160 };

struct borrowed {
    struct tracee tracee;
    uint64_t signal_mask;
    uint64_t frame;                           /* The address of its stub_frame. */
    uint64_t stub;                            /* Where the stub has been written, */
    uint8_t displaced[BORROW_STUB_MAX_BYTES]; /* and what was there. */
    uint64_t scratch;                         /* Memory for calls, or 0. */
    bool is_lost; /* The thread has ended or does not answer. Nothing more is done with it. */
};

/* The thread that would notice least, or 0 if each would. */
pid_t borrow_choose(struct target *target);

/*
 * Takes a thread that tracee_stop() has stopped. `room` is unused code memory for the stub. False,
 * with nothing changed and the thread still stopped, if this is a bad moment.
 */
bool borrow_begin(struct borrowed *thread, const struct tracee *tracee, uint64_t room);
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
