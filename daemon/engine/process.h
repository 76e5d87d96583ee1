/*
 * A traced process or a replayed trace, as subscribers see it. Its producer tells it what
 * happens, and it passes that on to every feed whose user may see it.
 */
#pragma once

#include "engine/functions.h"
#include "engine/patching.h"
#include "engine/state.h"
#include "proto/frames/frames.h"

enum { NAME_BYTES = 256 };

struct event_type {
    enum event_encoding encoding;
    char name[];
};

struct process {
    struct peer *peer;
    struct list link;
    struct quota quota; /* Pays for all that is kept about it, for subscribers too. */
    struct frame_origin origin;
    char name[NAME_BYTES];
    struct live_clock *clock; /* NULL for a replay. */
    struct timebase timebase;
    bool has_header;
    struct trace_header header;
    bool announced;

    struct functions functions;
    struct id_map thread_names;
    struct id_map event_types;
    struct buffer warnings; /* Each code and text, terminated, for those who come later. */
    bool misfit_reported;

    struct list taps;
    struct list lenses;
    struct patching patching;

    uint64_t records;
    uint64_t lost;
    uint64_t last_tsc;
};

/* A batch, with what is worked out once for all who take it. */
struct delivery {
    const struct record_batch *batch;
    const uint32_t *slots;
    size_t event_count;
};

void process_init(struct process *process, struct peer *peer);
/* It must have ended, if it was announced. */
void process_release(struct process *process);

/* Makes it visible. Until then it only collects names and warnings. */
void process_announce(struct process *process);
/* Ends its open calls and takes it from every feed. `state` is "exited" or "died". */
void process_end(struct process *process, const char *state);

/* Takes the table over. */
void process_add_object(struct process *process, unsigned object, const struct symbols *symbols);
void process_set_timebase(struct process *process, const struct timebase *timebase);
/* Corrects the drift of the clocks that live processes use. */
void processes_update_clocks(struct engine *engine);
void process_name_thread(struct process *process, uint32_t tid, const void *name, size_t size);
void process_describe_event(struct process *process, uint16_t type, enum event_encoding encoding,
                            const void *name, size_t size);
__attribute__((format(printf, 3, 4))) void process_warn(struct process *process, const char *code,
                                                        const char *format, ...);

void process_take_records(struct process *process, const struct record_batch *batch);
/* No call spans a gap that is taken. One that is only reported leaves the calls open. */
void process_report_gap(struct process *process, const struct gap *gap);
void process_take_gap(struct process *process, const struct gap *gap);
/* Calls that the thread still has open were unwound. */
void process_end_thread(struct process *process, uint32_t tid);
/* Nothing is known of the calls that the thread had open. */
void process_forget_calls(struct process *process, uint32_t pid, uint32_t tid);

/* Whether its producer should not be read, until subscribers have caught up. */
bool process_is_congested(const struct process *process);

/* `peer_memory`, for each subscription that traces it. */
size_t process_memory_cap_bytes(const struct process *process);

/* Append frames: its `process` frame alone, or all that a new subscriber needs but for names. */
void process_write_state(const struct process *process, const char *state, struct buffer *out);
void process_write_introduction(const struct process *process, struct buffer *out);
void process_write_warnings(const struct process *process, struct buffer *out);

static inline bool process_is_replay(const struct process *process)
{
    return process->clock == NULL;
}

/* The description of a typed event, or NULL. */
static inline const struct event_type *process_event_type(const struct process *process,
                                                          const struct record *event)
{
    return event->kind == RECORD_TYPED_EVENT ? id_map_get(&process->event_types, event->id) : NULL;
}
