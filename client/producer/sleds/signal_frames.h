/* Looks on a thread's stack for the frame that the kernel puts there to run a signal handler. */
#pragma once

#include <stdbool.h>

/* False only if the thread sleeps, and has no such frame. For the sender. */
bool thread_may_be_in_handler(int tid);
