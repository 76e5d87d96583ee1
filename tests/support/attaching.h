/* Attaches to tests/programs/attach/busy.c again and again, and fails if it notices. */
#pragma once

#include <stddef.h>

extern const char *const BUSY_KINDS[7];

/*
 * In each round xrayctl runs to its end, or is killed at a random moment, or its helper is killed
 * while that holds a thread. Every few rounds there is a new process, to load the library into.
 * `batch` chooses the kind of program, and the random numbers.
 */
void attach_repeatedly(size_t batch, int rounds);
