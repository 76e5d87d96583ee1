/* Records and calls as a timeline for Perfetto and chrome://tracing. */
#include "xrayctl/formats/rows/printer.h"

#include <stdlib.h>

#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/formats/rows/json_rows.h"
#include "xrayctl/formats/rows/track.h"

/* Above any pid of Linux. Processes of other hosts, and fibers, get numbers from here on. */
enum { REMOTE_PID_FIRST = 1 << 23 };

struct state {
    struct trace_events events;
    uint32_t remote_count;
    bool has_subscribed;
    bool is_filtered;
};

struct tracks {
    struct id_map by_thread;
    size_t kept_count; /* How many drop_idle_tracks() last left. */
    uint32_t remote_pid;
    uint32_t fiber_count;
};

static struct tracks *tracks_of(struct state *state, struct process *process)
{
    if (!process->user) {
        struct tracks *tracks = process->user = allocated(calloc(1, sizeof *tracks));
        tracks->remote_pid = process->host ? REMOTE_PID_FIRST + state->remote_count++ : 0;
    }
    return process->user;
}

static uint32_t pid_shown(struct state *state, struct process *process, const struct frame *frame)
{
    uint32_t remote_pid = process ? tracks_of(state, process)->remote_pid : 0;
    return remote_pid ? remote_pid : frame->pid;
}

static void track_free(void *track)
{
    track_release(track);
    free(track);
}

/* No frame says that a thread has ended. One that comes back is named again. */
static void drop_idle_tracks(struct tracks *tracks)
{
    struct track *track;
    for (size_t at = 0; (track = id_map_next(&tracks->by_thread, &at));) {
        if (entry_stack_depth(&track->open) > 0)
            continue;
        id_map_remove(&tracks->by_thread, tracks->by_thread.slots[--at].id);
        track_free(track);
    }
    tracks->kept_count = tracks->by_thread.count;
}

/* A replayed trace can hold several pids. */
static struct track *track_of(struct state *state, struct process *process,
                              const struct frame *frame, uint32_t fiber)
{
    struct tracks *tracks = tracks_of(state, process);
    struct id_map *by_thread = &tracks->by_thread;
    uint64_t key = fiber ? thread_key(fiber, ~frame->pid) : thread_key(frame->pid, frame->tid);
    struct track *track = id_map_get(by_thread, key);
    if (track)
        return track;
    if (by_thread->count >= 2 * tracks->kept_count + THREADS_KEPT_MAX)
        drop_idle_tracks(tracks);
    track = allocated(malloc(sizeof *track));
    *track = (struct track){.events = &state->events,
                            .process = process,
                            .pid = pid_shown(state, process, frame),
                            .tid = fiber ? REMOTE_PID_FIRST + tracks->fiber_count++ : frame->tid,
                            .fiber = fiber};
    /* A filter may have left out the exits of the calls above one that ends. */
    track->open.pairing.infers_unwinding = state->is_filtered || process_infers_unwinding(process);
    id_map_keep(by_thread, key, track);
    track_introduce(track);
    return track;
}

static void on_records(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    struct track *track = track_of(printing->state, process, frame, printing_take_fiber(printing));
    for (const struct record_row *row = frame->records; row < frame->records + frame->count;
         row++) {
        track_put_record(track, row);
        output_pace(&printing->output);
    }
}

static void on_calls(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    struct track *track = track_of(printing->state, process, frame, 0);
    for (const struct call_row *call = frame->calls; call < frame->calls + frame->count; call++) {
        track_put_call(track, call);
        output_pace(&printing->output);
    }
}

/* Ends the open slices of one thread and all fibers, or of all. Returns their latest time, or 0. */
static uint64_t tracks_close(struct tracks *tracks, uint32_t tid, const char *end)
{
    uint64_t latest_ns = 0;
    struct track *track;
    for (size_t at = 0; (track = id_map_next(&tracks->by_thread, &at));) {
        if (tid == ID_NONE || tid == track->tid || track->fiber) {
            track_close(track, end);
            latest_ns = track->latest_ns > latest_ns ? track->latest_ns : latest_ns;
        }
    }
    return latest_ns;
}

/* A mark on a thread, on a process, or across the whole events, with the frame's JSON row. */
static void notice_mark(struct state *state, struct process *process, const struct frame *frame,
                        const char *name, uint64_t time_ns)
{
    struct buffer keys = {0};
    uint32_t pid = pid_shown(state, process, frame);
    bool has_thread = process && frame->tid != ID_NONE;
    json_key_u64(&keys, "pid", pid);
    json_key_u64(&keys, "tid", has_thread ? frame->tid : pid);
    json_key_string(&keys, "name", name);
    json_key_string(&keys, "cat", name);
    json_key_string(&keys, "s", has_thread ? "t" : process ? "p" : "g");
    json_key(&keys, "args");
    json_row_notice(&keys, process, frame);
    keys.size -= strlen("\n");
    trace_events_mark(&state->events, &keys, time_ns);
    buffer_release(&keys);
}

static void on_thread(void *context, struct process *process, const struct frame *frame)
{
    struct state *state = ((struct printing *)context)->state;
    const struct track *track = id_map_get(&tracks_of(state, process)->by_thread,
                                           (uint64_t)process->pid << 32 | frame->tid);
    if (track)
        track_put_name(track, "thread_name", frame->thread_name);
}

static void muting_take(struct state *state, struct process *process, const struct frame *frame)
{
    struct track *track;
    for (size_t at = 0; (track = id_map_next(&tracks_of(state, process)->by_thread, &at));)
        track_close_muted(track, frame->muting.time_ns);
    notice_mark(state, process, frame, frame->muting.is_over ? "unmuted" : "muted",
                frame->muting.time_ns);
}

/* Not the handler of gaps and mutings, so that the source still reports them in words. */
static void on_frame(void *context, struct process *process, const struct frame *frame)
{
    struct state *state = ((struct printing *)context)->state;
    state->has_subscribed = true;
    if (frame->type == FRAME_GAP)
        notice_mark(state, process, frame, "gap",
                    process ? tracks_close(tracks_of(state, process), frame->tid, "gap") : 0);
    else if (frame->type == FRAME_MUTED && process)
        muting_take(state, process, frame);
}

static void forget(void *context, struct process *process)
{
    struct tracks *tracks = tracks_of(((struct printing *)context)->state, process);
    struct track *track;
    for (size_t at = 0; (track = id_map_next(&tracks->by_thread, &at));)
        if (process->facts.lasted_ns > track->latest_ns)
            track->latest_ns = process->facts.lasted_ns;
    tracks_close(tracks, ID_NONE, call_end_names[CALL_OPEN]);
    id_map_release(&tracks->by_thread, track_free);
    free(tracks);
}

static void begin(struct printing *printing)
{
    struct state *state = printing->state = allocated(calloc(1, sizeof *state));
    state->events.out = &printing->output.text;
    state->is_filtered = printing->options->request.filter != NULL;
}

static void end(struct printing *printing)
{
    struct state *state = printing->state;
    if (state->has_subscribed)
        trace_events_finish(&state->events);
    free(state);
}

const struct printer trace_event_printer = {
    .begin = begin,
    .end = end,
    .on = {[FRAME_RECORDS] = on_records,
           [FRAME_CALLS] = on_calls,
           [FRAME_THREAD] = on_thread,
           [FRAME_STATE] = printing_take_state},
    .raw = on_frame,
    .forget = forget,
};
