/* A --format of `xrayctl subscribe`. */
#pragma once

#include "proto/trace/pairing.h"
#include "xrayctl/source/open/open.h"

/* Beyond this many threads of a process, a printer drops what it can do without. */
enum { THREADS_KEPT_MAX = 2 * THREAD_NAMES_PER_GENERATION };

/* The context of a printer's handlers. */
struct printing {
    struct output output;
    const struct options *options;
    bool calls; /* The view is `calls`, and not `records`. */
    bool symbolize;
    bool cut;       /* --count has lowered this frame's count, but its bytes hold all the rows. */
    void *state;    /* The printer's own. */
    uint64_t stack; /* Of the `records` frame that comes next. */
};

/* A handler of `state` frames, for a printer that keeps fibers apart. */
static inline void printing_take_state(void *printing, struct process *process,
                                       const struct frame *frame)
{
    (void)process;
    ((struct printing *)printing)->stack = frame->state.stack;
}

/* Once for each `records` frame: the number of the fiber that it is of, or 0. */
static inline uint32_t printing_take_fiber(struct printing *printing)
{
    uint32_t fiber = (uint32_t)printing->stack;
    printing->stack = 0;
    return fiber;
}

/* All members are optional, and those that struct handlers has too mean the same. */
struct printer {
    /* Before subscribing. It may call options_refuse(), and should write nothing yet. */
    void (*begin)(struct printing *printing);
    /* After the last frame and the last forget(), even if subscribing failed. */
    void (*end)(struct printing *printing);
    frame_handler *on[FRAME_TYPE_COUNT];
    frame_handler *raw;
    void (*forget)(void *context, struct process *process);
};

static inline bool process_infers_unwinding(const struct process *process)
{
    return pairing_infers_unwinding(process->facts.has_header ? &process->facts.header : NULL);
}

extern const struct printer text_printer;
extern const struct printer json_printer;
extern const struct printer yaml_printer;
extern const struct printer msgpack_printer;
extern const struct printer trace_event_printer;
