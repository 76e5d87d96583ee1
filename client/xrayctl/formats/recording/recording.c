#include "xrayctl/formats/recording/recording.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/formats/recording/map_writer.h"
#include "xrayctl/formats/recording/trace_file.h"
#include "xrayctl/formats/rows/printer.h"
#include "xrayctl/source/witness/stored_testimony.h"
#include "xrayctl/source/witness/witness.h"

enum {
    FLUSH_INTERVAL_MS = 1000,
    GATHERED_MAX_BYTES = 12 << 20,
    FILE_NAME_MAX_BYTES = 100,
    SAMPLE_PERIOD_NS = 4000000,
};

struct recorded_process {
    char *path;
    struct trace_file trace;
    struct map_writer maps;
    const struct timebase *clock;
    uint32_t pid;
    bool is_snapshot;
    uint64_t gap_count;
    uint64_t lost;
    uint64_t end_ns; /* How far the trace reaches, or 0. */
};

struct recording {
    const char *dir;
    struct output output;
    struct id_map processes; /* By `proc`. */
    struct witness *witness; /* Or NULL. */
    size_t gathered_bytes;
    bool failed;

    bool is_snapshot; /* Only the processes that a `snapshot` frame announces are saved. */
    uint32_t announced_proc;
    uint64_t announced_end_ns;
    size_t saved_count;
};

static void check_write(struct recording *recording, const struct recorded_process *recorded,
                        bool written)
{
    if (written || recording->failed)
        return;
    recording->failed = true;
    message("cannot write %s: %s; the recording stops here, and what it has written can be read",
            recorded->path, strerror(errno));
}

/* Any process chooses its own name, so little of it is trusted in a file's. */
static char *trace_path(const char *dir, const struct process *process, unsigned attempt)
{
    struct buffer path = {0};
    text_printf(&path, "%s%s", dir, dir[strlen(dir) - 1] == '/' ? "" : "/");
    const char *name = process->facts.name[0] ? process->facts.name : "process";
    for (size_t i = 0; name[i] && i < FILE_NAME_MAX_BYTES; i++) {
        bool is_safe = isalnum((unsigned char)name[i]) || (i > 0 && strchr(".-+", name[i]));
        buffer_append(&path, is_safe ? &name[i] : "_", 1);
    }
    text_printf(&path, ".%u", process->pid);
    if (attempt > 1)
        text_printf(&path, "-%u", attempt);
    text_put(&path, ".xray");
    return text_finish(&path);
}

static struct recorded_process *begin_process(struct recording *recording,
                                              const struct process *process)
{
    struct recorded_process *recorded = allocated(calloc(1, sizeof *recorded));
    id_map_keep(&recording->processes, process->proc, recorded);
    recorded->pid = process->pid;
    recorded->clock = &process->clock;
    recorded->is_snapshot = recording->is_snapshot;
    recorded->end_ns = recording->announced_end_ns;
    recorded->trace.is_from_stock = process_infers_unwinding(process);
    recording->saved_count++;

    bool created = false;
    unsigned attempt = 0;
    do {
        free(recorded->path);
        recorded->path = trace_path(recording->dir, process, ++attempt);
        recorded->trace.path = recorded->maps.trace_path = recorded->path;
        created = trace_file_create(&recorded->trace);
    } while (!created && errno == EEXIST);

    struct annotation name = {.kind = ANNOTATION_PROCESS, .name = process->facts.name};
    check_write(recording, recorded, created && map_writer_annotate(&recorded->maps, name));
    if (created && recording->witness && !process->facts.replayed) {
        char *path = stored_testimony_path(recorded->path);
        unlink(path); /* It would be that of an earlier trace of this name. */
        witness_watch(recording->witness, process, path);
        free(path);
    }
    return recorded;
}

/* The calls that are still open then have their age. */
static bool add_end(struct recorded_process *recorded)
{
    uint64_t end_ns = recorded->end_ns;
    recorded->end_ns = 0;
    return end_ns == 0 || recorded->trace.record_count == 0 ||
           trace_file_add_end(&recorded->trace, recorded->pid,
                              timebase_tsc_at(recorded->clock, end_ns));
}

static bool add_gap(struct recorded_process *recorded, const struct frame *frame)
{
    struct gap gap = {
        .pid = frame->proc == ID_NONE ? recorded->pid : frame->pid,
        .tid = frame->tid == ID_NONE ? GAP_ANY_THREAD : frame->tid,
        .lost = frame->gap.lost,
        .cause = frame->gap.cause < GAP_CAUSE_COUNT ? frame->gap.cause : GAP_LIMIT,
        .detail = frame->gap.detail,
        .offset = frame->gap.offset,
    };
    bool is_outage = gap.cause == GAP_DISCONNECTED && frame->proc == ID_NONE;
    recorded->gap_count++;
    recorded->lost += gap.lost == GAP_LOST_UNKNOWN ? 0 : gap.lost;
    return (!is_outage || add_end(recorded)) && trace_file_add_gap(&recorded->trace, &gap);
}

static bool add_event_type(struct recorded_process *recorded, const struct process *process,
                           uint32_t type)
{
    const struct event_type *described = process_event_type(process, type);
    return !described ||
           map_writer_annotate(&recorded->maps,
                               (struct annotation){ANNOTATION_EVENT_TYPE, type, described->encoding,
                                                   described->name});
}

static bool add_frame(struct recorded_process *recorded, struct process *process,
                      const struct frame *frame)
{
    struct map_writer *maps = &recorded->maps;
    switch (frame->type) {
    case FRAME_RECORDS:
        return map_writer_add_arguments(maps, process, frame) &&
               trace_file_add_records(&recorded->trace, frame);
    case FRAME_STATE:
        recorded->trace.state = frame->state;
        return true;
    case FRAME_INTERVAL:
        recorded->end_ns = frame->interval.end_ns;
        return true;
    case FRAME_GAP:
        return add_gap(recorded, frame);
    case FRAME_MUTED:
        return trace_file_add_muting(&recorded->trace, frame, &process->clock);
    case FRAME_CLOCK:
        return trace_file_add_clock(&recorded->trace, process->pid, &frame->clock);
    case FRAME_NAMES:
        return map_writer_add_names(maps, frame->functions, frame->count);
    case FRAME_THREAD:
        return map_writer_annotate(
            maps, (struct annotation){ANNOTATION_THREAD, frame->tid, 0, frame->thread_name});
    case FRAME_EVENT_TYPE:
        return add_event_type(recorded, process, frame->event_type.type);
    default:
        if (process->facts.lasted_ns > 0 && !recorded->is_snapshot)
            recorded->end_ns = process->facts.lasted_ns;
        return strcmp(process->facts.state, "died") != 0 ||
               map_writer_annotate(maps, (struct annotation){.kind = ANNOTATION_DIED, .name = ""});
    }
}

static void flush_all(struct recording *recording)
{
    struct recorded_process *recorded;
    for (size_t at = 0; (recorded = id_map_next(&recording->processes, &at));) {
        if (!recording->failed)
            check_write(recording, recorded, trace_file_flush(&recorded->trace));
    }
    recording->gathered_bytes = 0;
}

static void take_frame(struct recording *recording, struct recorded_process *recorded,
                       struct process *process, const struct frame *frame)
{
    if (recording->failed)
        return;
    recording->gathered_bytes -= recorded->trace.gathered_bytes;
    check_write(recording, recorded, add_frame(recorded, process, frame));
    recording->gathered_bytes += recorded->trace.gathered_bytes;
    if (recording->gathered_bytes >= GATHERED_MAX_BYTES)
        flush_all(recording);
}

static void on_frame(void *context, struct process *process, const struct frame *frame)
{
    struct recording *recording = context;
    if (process) {
        if (!process->user &&
            (!recording->is_snapshot || process->proc == recording->announced_proc))
            process->user = begin_process(recording, process);
        if (process->user)
            take_frame(recording, process->user, process, frame);
        return;
    }
    for (size_t i = 0; frame->type == FRAME_GAP && i < recording->processes.capacity; i++)
        if (recording->processes.slots[i].value)
            take_frame(recording, recording->processes.slots[i].value, NULL, frame);
}

/* Not the handler of mutings, so that the source still reports them in words. */
static void on_any(void *context, struct process *process, const struct frame *frame)
{
    if (frame->type == FRAME_MUTED)
        on_frame(context, process, frame);
}

static void on_snapshot(void *context, struct process *process, const struct frame *frame)
{
    struct recording *recording = context;
    recording->announced_proc = frame->proc;
    recording->announced_end_ns = frame->snapshot.end_ns;
    if (frame->snapshot.function)
        message("%s %s %s, in thread %u of process %u", frame->snapshot.function,
                frame->snapshot.is_running ? "is still running after" : "took",
                text_duration(frame->snapshot.duration_ns, false).text, frame->tid, process->pid);
}

static void list_trace(struct recording *recording, const struct recorded_process *recorded)
{
    struct buffer *out = &recording->output.text;
    text_name(out, recorded->path);
    text_printf(out, ": %s records", text_count(recorded->trace.record_count).text);
    if (recorded->gap_count > 0)
        text_printf(out, ", gaps: %s", text_count(recorded->gap_count).text);
    if (recorded->lost > 0)
        text_printf(out, ", lost: %s", text_count(recorded->lost).text);
    text_char(out, '\n');
    output_flush(&recording->output);
}

static void on_forget(void *context, struct process *process)
{
    struct recording *recording = context;
    struct recorded_process *recorded = process->user;
    if (!recorded)
        return;
    if (recording->witness)
        witness_forget(recording->witness, process);
    recording->gathered_bytes -= recorded->trace.gathered_bytes;
    if (!recording->failed)
        check_write(recording, recorded, add_end(recorded) && trace_file_flush(&recorded->trace));
    if (!recording->failed)
        list_trace(recording, recorded);

    id_map_remove(&recording->processes, process->proc);
    trace_file_release(&recorded->trace);
    map_writer_release(&recorded->maps);
    free(recorded->path);
    free(recorded);
    process->user = NULL;
}

static bool make_directory(const char *dir)
{
    char *path = allocated(strdup(dir));
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    free(path);

    struct stat status;
    bool exists = (mkdir(dir, 0777) == 0 || errno == EEXIST) && stat(dir, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode))
        errno = ENOTDIR;
    else if (exists && access(dir, W_OK | X_OK) == 0)
        return true;
    message("cannot record into %s: %s", dir, strerror(errno));
    return false;
}

static void run_source(struct recording *recording, struct source *source)
{
    uint64_t flush_ms = clock_now_ms() + FLUSH_INTERVAL_MS;
    while (source_step(source) == SOURCE_RUNNING && !recording->failed) {
        uint64_t now_ms = clock_now_ms();
        if (now_ms >= flush_ms) {
            flush_all(recording);
            flush_ms = now_ms + FLUSH_INTERVAL_MS;
        }
        struct pollfd work = {.fd = source_fd(source), .events = POLLIN};
        poll(&work, 1, recording->gathered_bytes > 0 ? (int)(flush_ms - now_ms) : -1);
    }
}

struct option_spec recording_dir_option(const char **dir)
{
    return (struct option_spec){
        .name = "output",
        .letter = 'o',
        .value = "DIR",
        .help = "The directory to save into, which is created if need be",
        .parse = option_text,
        .target = dir,
    };
}

int recording_run(const struct options *options, const struct request *request, const char *dir,
                  const char *if_empty)
{
    if (!dir || !dir[0])
        options_refuse(options->command, "say where to save the traces, with -o DIR");

    struct recording recording = {.dir = dir, .is_snapshot = request->last_ms > 0};
    struct handlers handlers = {
        .context = &recording,
        .on = {[FRAME_PROCESS] = on_frame,
               [FRAME_THREAD] = on_frame,
               [FRAME_CLOCK] = on_frame,
               [FRAME_NAMES] = on_frame,
               [FRAME_EVENT_TYPE] = on_frame,
               [FRAME_RECORDS] = on_frame,
               [FRAME_STATE] = on_frame,
               [FRAME_INTERVAL] = on_frame,
               [FRAME_GAP] = on_frame,
               [FRAME_SNAPSHOT] = on_snapshot},
        .raw = on_any,
        .forget = on_forget,
        .done = &recording.failed,
    };
    if (!make_directory(dir) || !output_open(&recording.output, NULL))
        return STATUS_FAILURE;

    int status = STATUS_OK;
    struct request with_states = *request;
    with_states.states = true;
    if (!recording.is_snapshot && !options->file)
        recording.witness = witness_start(request->budget_percent, SAMPLE_PERIOD_NS);
    struct source *source = source_open(options, &with_states, &handlers, &status);
    if (source) {
        run_source(&recording, source);
        status = source_close(source);
    }
    witness_stop(recording.witness);
    if (source && recording.saved_count == 0 && status != STATUS_FAILURE)
        message("%s", if_empty);
    id_map_release(&recording.processes, NULL);
    return output_close(&recording.output, recording.failed ? STATUS_FAILURE : status);
}
