#include "xrayctl/source/witness/causes.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/frame_edit.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/witness/placing.h"

enum { SAMPLE_PERIOD_NS = 2000000 };
/*
 * Statistics bring a call for each function and interval, and on a busy machine each answer takes
 * a turn of the scheduler. So asking gets a third of a view's time, and half a second at a stretch.
 */
enum { TIME_PER_ASKING = 3, ASKING_MAX_MS = 500 };

void causes_open(struct causes *causes, const struct options *options,
                 const struct request *request)
{
    bool has_trees = request->explain || request->trees;
    if (options->file)
        stored_testimony_open(&causes->stored, options->files);
    else
        causes->witness = witness_start(request->budget_percent, has_trees ? SAMPLE_PERIOD_NS : 0);
}

void causes_follow(struct causes *causes, const struct request *request, const char *dir)
{
    if (!causes->witness || !dir)
        return;
    causes->recall.token = request->token;
    causes->is_rationed = strcmp(request->view, "stats") == 0;
    causes->recalls_values = request->capture.count > 0;
    snprintf(causes->recall.dir, sizeof causes->recall.dir, "%s", dir);
    if (request->explain)
        witness_aim(causes->witness, &causes->recall, request->over_ns);
}

void causes_close(struct causes *causes)
{
    witness_stop(causes->witness);
    stored_testimony_close(&causes->stored);
    frame_reader_free(causes->reader);
    buffer_release(&causes->advice);
}

void causes_forget(struct causes *causes, const struct process *process)
{
    if (causes->witness)
        witness_forget(causes->witness, process);
}

static bool has_waits(const json_t *testimony)
{
    const json_t *sightings = json_object_get(testimony, "sightings");
    for (size_t i = 0; i < json_array_size(sightings); i++)
        if (json_object_get(json_array_get(sightings, i), "syscall"))
            return true;
    return false;
}

/* Says each thing once, and only when a call has lacked something for it. */
static void advise(struct causes *causes, const struct process *process, const json_t *testimony)
{
    struct buffer *advice = &causes->advice;
    const char *problem = json_string_value(json_object_get(testimony, "problem"));
    if (advice->size > 0)
        return;
    if (!testimony && !causes->has_failed) {
        causes->has_failed = true;
        text_put(advice, "the process that names waits and takes samples has crashed or is stuck, "
                         "so calls will be shown without those");
    } else if (problem && !causes->has_told_problem) {
        causes->has_told_problem = true;
        text_put(advice, "cannot see what ");
        describe_process(advice, process);
        text_printf(advice, " waits for, or sample it: %s", problem);
    } else if (json_object_get(testimony, "lacks_wakers") && has_waits(testimony) &&
               !causes->has_told_of_wakers) {
        causes->has_told_of_wakers = true;
        text_put(advice, geteuid() != 0 ? "with sudo, xrayctl would also say who ended each wait"
                                        : "who ended a wait is not known: that needs the kernel's "
                                          "tracepoints, and root on the host, not in a container");
    } else if (json_object_get(testimony, "is_thin") && !causes->has_told_of_crowd) {
        causes->has_told_of_crowd = true;
        text_put(advice, "there are too many threads to see every wait, so short ones may have no "
                         "cause, or an estimated time");
    }
}

/* A view that is far behind must still end soon after Ctrl-C. */
static bool may_ask(const struct causes *causes)
{
    return !(causes->is_rationed || signals_interrupted()) ||
           clock_left_ms(causes->rested_until_ms) < (uint64_t)(TIME_PER_ASKING - 1) * ASKING_MAX_MS;
}

/* The first answer about a program may take seconds, and must not silence the next ones. */
static void asking_charge(struct causes *causes, uint64_t start_ms)
{
    uint64_t spent_ms = clock_now_ms() - start_ms;
    if (causes->rested_until_ms < start_ms)
        causes->rested_until_ms = start_ms;
    causes->rested_until_ms +=
        TIME_PER_ASKING * (spent_ms < ASKING_MAX_MS ? spent_ms : ASKING_MAX_MS);
}

static bool call_causes_write(struct causes *causes, struct process *process, uint32_t tid,
                              const struct call_row *call, struct buffer *out)
{
    bool may_have_waited =
        !call->waits.is_known || waits_off_cpu_ns(call->waits) >= NAMED_WAIT_MIN_NS;
    if (call->duration_ns < NAMED_WAIT_MIN_NS || !(call->tree || may_have_waited))
        return false;
    uint64_t end_ns = call->start_ns + call->duration_ns;
    json_t *testimonies =
        stored_testimony_find(&causes->stored, process->pid, call->start_ns, end_ns);
    if (causes->witness && may_ask(causes)) {
        uint64_t start_ms = clock_now_ms();
        json_t *testimony = witness_ask(causes->witness, process, tid, call->start_ns, end_ns);
        asking_charge(causes, start_ms);
        advise(causes, process, testimony);
        json_array_append_new(testimonies, testimony);
    }
    bool has_causes =
        json_array_size(testimonies) > 0 &&
        placing_write(out, process, tid, call, testimonies,
                      causes->recalls_values ? &causes->recall : &(struct recall_address){0});
    json_decref(testimonies);
    return has_causes;
}

const struct frame *causes_add(struct causes *causes, struct process *process,
                               const struct frame *frame)
{
    bool is_live = causes->witness && !process->facts.replayed;
    if (frame->type == FRAME_PROCESS && is_live && !process->facts.ended)
        witness_watch(causes->witness, process, NULL);
    if (frame->type != FRAME_CALLS || !(is_live || causes->stored.lines.size > 0))
        return frame;

    struct buffer *added = allocated(calloc(frame->count + 1, sizeof *added)), fuller = {0};
    bool has_any = false;
    for (size_t i = 0; i < frame->count; i++)
        has_any |= call_causes_write(causes, process, frame->tid, &frame->calls[i], &added[i]);
    if (has_any)
        frame_write_with_causes(&fuller, frame, added);
    for (size_t i = 0; has_any && i < frame->count; i++)
        buffer_release(&added[i]);
    free(added);
    if (!has_any)
        return frame;
    frame_reader_free(causes->reader);
    causes->reader = frame_reader_of(fuller.data, fuller.size);
    buffer_release(&fuller);
    const struct frame *read = frame_reader_next(causes->reader);
    return read ? read : frame;
}
