/*
 * Finishes a large read or write that a stop has cut short.
 *
 * Say that a thread was 64 KiB into write(fd, bytes, 1 MiB). The kernel has ended that call with
 * the result 65536, which a program without signal handlers never expects. So the thread makes the
 * same call through the stub, for the bytes that are left, and gets the sum as its result. If that
 * takes long, as when the reader stalls, xrayctl leaves it to the stub to add up and return.
 */
#pragma once

#include "xrayctl/source/process/tracee.h"

/* Does nothing to a thread that was not cut short. Afterwards see whether the tracee `is_lost`. */
void transfer_finish(struct tracee *tracee);
