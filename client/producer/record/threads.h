/*
 * The slow path of a record: who is asking, and what to do if the thread has no recorder, is inside
 * a record already, or must wait for room.
 *
 * The fast path knows a thread by its thread pointer, which other tasks can have too: a child of
 * fork or vfork, a helper made with clone(CLONE_VM), or a new thread on an ended thread's stack. So
 * the fast path is closed before any of those can run, and the slow path asks the kernel.
 *
 *     fork, vfork        the binding is held busy while the system call lasts
 *     clone(CLONE_VM)    the binding is marked as shared, for good
 *     a thread's end     the same
 *
 * A helper from before the hooks shows itself by a record from another stack, or in a busy binding.
 */
#pragma once

#include "producer/record/recorder.h"

/* A thread that waits for room looks again after this long. */
enum { ROOM_WAIT_US = 10000 };

/* With NULL, it only writes what signal handlers have deferred. */
void thread_record(const struct request *request, uintptr_t here);

/*
 * Whether the caller is in another process than the sender. A child of vfork shares the memory, and
 * must only keep out of it. One that was forked without the fork handlers has a copy that lacks the
 * ring file, and from now on neither records nor makes a system call for the library.
 */
bool thread_is_stranger(void);

/* Around a system call that gives a child the caller's thread pointer. */
void thread_clone_begins(void);
void thread_clone_ends(void);

/* Before a call that makes a task which will run beside the caller, with its thread pointer. */
void thread_share_pointer(uintptr_t stack);

/*
 * A thread's name, and why it waited, can be read only while it lives. So the key's destructor
 * gives the sender a moment. Call this at start-up. It takes no lock.
 */
void threads_watch_ends(void);
