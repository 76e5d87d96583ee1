/*
 * What the kernel knows of the program's threads. Asking it, and not hooking each thread's end,
 * lets a thread record to its last instruction, in its destructors too.
 */
#pragma once

#include "record/kernel.h"

bool thread_has_ended(int tid);

/* False if the name cannot be read. */
bool thread_read_name(int tid, char name[THREAD_NAME_BYTES]);

/* How many threads there are, an ended main thread included. 0 if that cannot be known. */
unsigned threads_count(void);
