/* Lets the sender order its writes for the program's threads, which then need no fences. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * When it returns, every thread sees the code and data that the sender has written, and the sender
 * sees all that they wrote before.
 */
void barrier_all_threads(void);

/*
 * Waits until every thread has left the few instructions that it was among: it sleeps in a system
 * call, or has run on. A signal handler would go back to where it interrupted, so
 * `may_be_in_handler`, unless NULL, is asked about a thread that blocks a signal that the program
 * catches. False if all this cannot be shown in time.
 */
bool barrier_await_progress(uint32_t timeout_ms, bool (*may_be_in_handler)(int tid));
