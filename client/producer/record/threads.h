/*
 * The slow path of a record: who is asking, and what to do if the thread has no recorder, is inside
 * a record already, or must wait for room.
 */
#pragma once

#include "producer/record/recorder.h"

/* With NULL, it only writes what signal handlers have deferred. */
void thread_record(const struct request *request, uintptr_t here);

/*
 * A thread's name, and why it waited, can be read only while it lives. So the key's destructor
 * gives the sender a moment. Call this at start-up. It takes no lock.
 */
void threads_watch_ends(void);
