/*
 * The stub is a few instructions through which a stopped thread makes a call for xrayctl. It is
 * written into the unused end of a page of code. The thread's registers and signal mask are saved
 * in a frame on its own stack, and every way through the stub ends by restoring them from there.
 * So the thread needs no tracer to get back to its work, and the tracer may die at any moment.
 */
#pragma once

#include "xrayctl/source/process/arch/stub_code.h"
#include "xrayctl/source/process/tracee.h"

struct stub {
    struct stub_place place;
    uint64_t displaced[STUB_BYTES / sizeof(uint64_t)]; /* What was there before the code. */
};

/* Where the code can go, or 0. */
uint64_t stub_find_room(const struct target *target);

/* The caller holds target_lock(), since all threads share the room. False with nothing changed. */
bool stub_install(struct stub *stub, const struct tracee *tracee, uint64_t signal_mask);
/* Gives the thread its registers back, and takes the code away. */
void stub_remove(const struct stub *stub, const struct tracee *tracee);
