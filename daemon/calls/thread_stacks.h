/*
 * The open calls of a process, apart for each stack: a thread's own, or a fiber's, whichever
 * threads it runs on. A stack that has none takes no memory.
 */
#pragma once

#include "daemon/calls/tail_calls.h"
#include "daemon/calls/tracker.h"
#include "daemon/functions/functions.h"

/* Zero it, and fill in `tracker`, which delivers the calls that end. */
struct thread_stacks {
    struct call_tracker tracker;
    struct id_map threads; /* By thread_key(). */
    struct id_map fibers;  /* Likewise, with the stack's number for a tid. */
};

static inline bool thread_stacks_are_empty(const struct thread_stacks *threads)
{
    return threads->threads.count + threads->fibers.count == 0;
}

/* Returns how many open calls were forgotten, because the thread went too deep. */
size_t thread_stacks_feed(struct thread_stacks *threads, const struct numbered_batch *batch);

/*
 * Drops a thread's open calls without a word, and those of all fibers, since any may have run on
 * it. `tid` may be GAP_ANY_THREAD.
 */
void thread_stacks_forget(struct thread_stacks *threads, uint32_t pid, uint32_t tid);
/*
 * In place of that, for a gap that has lost no record of the explained functions or of their tail
 * callees: keeps such calls open, with their callers. False if one was forgotten all the same,
 * because it was on a fiber.
 */
bool thread_stacks_bridge_gap(struct thread_stacks *threads, const struct gap *gap,
                              const struct tail_callees *tail_callees);
void thread_stacks_release(struct thread_stacks *threads);
/* Forgets the open calls of functions that are no longer selected. */
void thread_stacks_prune(struct thread_stacks *threads);
/* See tail_calls_settle(). */
void thread_stacks_settle(struct thread_stacks *threads, uint64_t tsc);

/* The thread has ended: the calls on its own stack were unwound. A fiber may outlive it. */
void thread_stacks_end_thread(struct thread_stacks *threads, uint32_t pid, uint32_t tid);
/* The process has ended, at `tsc`: every open call ends as `open`. */
void thread_stacks_end_all(struct thread_stacks *threads, uint64_t tsc);

/*
 * Gives `deliver` the open calls, as call_tracker_show_running() does, of each stack that has one
 * at least `age_ns` old.
 */
void thread_stacks_show_running(struct thread_stacks *threads, uint64_t tsc, uint64_t age_ns,
                                void (*deliver)(void *context, const struct call_batch *batch),
                                void *context);
