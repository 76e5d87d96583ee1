/* The open calls of all the threads of a process. A thread that has none takes no memory. */
#pragma once

#include "daemon/analysis/calls.h"
#include "daemon/analysis/functions.h"

/* Zero it, and fill in `tracker`, which delivers the calls that end. */
struct thread_stacks {
    struct call_tracker tracker;
    struct id_map stacks; /* Each is a struct call_stack. By thread_key(). */
};

/* Returns how many open calls were forgotten, because the thread went too deep. */
size_t thread_stacks_feed(struct thread_stacks *threads, const struct slotted_batch *batch);

/* Drops open calls without a word. `tid` may be GAP_ANY_THREAD, which frees everything. */
void thread_stacks_forget(struct thread_stacks *threads, uint32_t pid, uint32_t tid);
/* Forgets the open calls of functions that are no longer selected. */
void thread_stacks_prune(struct thread_stacks *threads);

/* The thread has ended: its open calls were unwound. */
void thread_stacks_end_thread(struct thread_stacks *threads, uint32_t pid, uint32_t tid);
/* The process has ended, at `tsc`: every open call ends as `open`. */
void thread_stacks_end_all(struct thread_stacks *threads, uint64_t tsc);
