/*
 * Copies from the program's memory, for --capture, and never faults.
 *
 * Another thread may unmap a page between any check and the read. So the kernel must do the
 * copying, with process_vm_readv. But a seccomp filter may kill the process for that call. So it is
 * made only once the sender has found the filters harmless (send/vetting.h), and only until the
 * program adds one that is not.
 *
 * Otherwise only what no other thread can take away is read: the thread's own stack, or anything if
 * there is no other thread.
 */
#pragma once

#include "producer/record/stack.h"

/* The calling thread. */
struct copier {
    int tid;
    struct stack stack;
};

/* False if the bytes cannot be read, or not safely. */
bool copier_copy(const struct copier *copier, void *to, uint64_t address, size_t size);

/* For the sender. */
void copier_use_kernel(bool is_allowed);
/* Whether a read has been refused as unsafe, since the last time that this was asked. */
bool copier_take_refusal(void);

/* For a thread that is about to add a filter. If that may be fatal, it waits for calls under way.
 */
void copier_note_filter(bool is_harmless);
unsigned copier_harmless_filters(void);
