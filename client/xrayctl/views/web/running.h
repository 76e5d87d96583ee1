/*
 * Calls that have lasted a second and have not ended. The daemon reports one for each thread, and
 * most are no news: `main`, and the loop of each worker, run for ever. So each is judged by how
 * long its functions have taken when they did end.
 *
 * - A *loop* is left out. None of its functions has ever returned, and the innermost either calls
 *   something again and again, or is a thread's first function and as old as the process.
 * - A *hang* is announced. One of its functions has lasted ten times as long as it does on average.
 *   If none has ever returned, any call is a hang unless it is as old as the process.
 * - The rest are only listed. So is a thread that waits for work: in epoll_wait or accept, or for
 *   the next job of its pool.
 *
 * "Its functions" are the call's own, and those under it that have lasted a second too.
 */
#pragma once

#include "xrayctl/model/slow_call.h"

enum { RUNNING_CALLS_KEPT = 30 };

struct running_call {
    struct slow_call *call;
    uint64_t id; /* The same from one interval to the next. */
    bool is_hang;
    bool is_idle; /* It was waiting for work when its waits were last known. */
};

/* A zeroed struct has none. */
struct running_calls {
    struct running_call items[RUNNING_CALLS_KEPT]; /* Hangs first, and then the oldest. */
    size_t count;
};

/* The mean duration of each function's calls so far. A zeroed struct knows no function. */
struct usual_times {
    struct id_map by_symbol;
};

/* Takes a `stats` frame. */
void usual_times_add(struct usual_times *usual, struct names *names, struct process *process,
                     const struct frame *frame);
void usual_times_release(struct usual_times *usual);

/* Holds the call too, unless it is a loop. `earlier` is the last interval's list, or NULL. */
void running_calls_offer(struct running_calls *list, const struct running_calls *earlier,
                         const struct usual_times *usual, struct slow_call *call);
/* Replaces what `into` holds. */
void running_calls_copy(struct running_calls *into, const struct running_calls *from);
void running_calls_release(struct running_calls *list);

/* The innermost of its functions, with its age in `row.total_ns`. */
struct callee running_call_place(const struct slow_call *call);
