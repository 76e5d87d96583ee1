/*
 * The recent past of one process, kept as frames that are ready to send.
 *
 * Beside each frame is what it does to the stack that it is on. As the oldest frames go, that is
 * applied, so the calls that were open at any point are known with no need to decode a frame.
 */
#pragma once

#include "daemon/analysis/workspace.h"
#include "daemon/base/list.h"
#include "daemon/base/outbox.h"
#include "proto/frames/frames.h"

struct history {
    struct quota quota;    /* All that it holds. */
    uint32_t proc;         /* What its frames say. */
    bool infers_unwinding; /* See pairing.h. */
    struct list segments;
    struct id_map threads;
    uint64_t forgotten_until_ns; /* The latest time of anything that was dropped, or 0. */
    uint64_t last_ns;
};

/* Times are those of timebase_time_ns(). */
struct period {
    uint64_t from_ns;
    uint64_t until_ns;
};

void history_init(struct history *history, struct quota *parent, uint32_t proc,
                  bool infers_unwinding);
/* Leaves it empty, and still of use. */
void history_clear(struct history *history);

/* `thread_name` may be NULL. */
void history_add_records(struct history *history, const struct record_batch *batch,
                         const struct row_context *context, const char *thread_name);
void history_add_gap(struct history *history, const struct gap *gap, uint64_t time_ns);
/* A mute cuts off the open calls of its functions, in every thread. */
void history_add_muting(struct history *history, uint32_t pid, const struct muting *muting);
/* Its calls are over. */
void history_end_thread(struct history *history, uint32_t pid, uint32_t tid, const char *name);

/* Returns false if only the stacks of its threads are left. */
bool history_drop_oldest(struct history *history);
void history_drop_before(struct history *history, uint64_t time_ns);

struct history_sink {
    void *context;
    /* Takes a reference of its own, if it keeps the chunk. */
    void (*send)(void *context, struct chunk *chunk, uint64_t rows);
};

/*
 * Sends each thread's name, the entries of the calls that were open when the period began, and
 * the records and gaps in the period. Up to 10 ms more may come at either end.
 */
void history_send(struct history *history, struct period period, struct history_sink sink);
