#include "xrayctl/source/common/sieve.h"

#include <stdio.h>

#include "proto/base/pack.h"
#include "xrayctl/base/frame_edit.h"
#include "xrayctl/base/message.h"

/* The judging of one frame. */
struct sifting {
    struct sieve *sieve;
    struct filter *filter; /* NULL if all pass. */
    struct process *process;
    struct filter_subject subject;
};

struct filter *sieve_compile(const struct request *request, const char *text, size_t size,
                             struct filter_error *error)
{
    bool records = strcmp(request->view, "records") == 0;
    return filter_compile(text, size, records ? FILTER_RECORDS : FILTER_CALLS, error);
}

bool sieve_init(struct sieve *sieve, const struct request *request, struct refusal *refusal)
{
    *sieve = (struct sieve){.request = request};
    if (!request->filter)
        return true;
    struct filter_error error;
    sieve->filter = sieve_compile(request, request->filter, strlen(request->filter), &error);
    if (sieve->filter)
        return true;
    *refusal = (struct refusal){.code = "filter", .column = (unsigned)error.column};
    snprintf(refusal->message, sizeof refusal->message, "%s", error.message);
    return false;
}

void sieve_release(struct sieve *sieve)
{
    if (sieve->filter)
        filter_free(sieve->filter);
    key_map_release(&sieve->names, free);
    buffer_release(&sieve->rows);
    buffer_release(&sieve->bytes);
    buffer_release(&sieve->marks);
    buffer_release(&sieve->events);
    buffer_release(&sieve->captured);
}

const char *sieve_failure(const struct sieve *sieve)
{
    return sieve->filter ? filter_failure(sieve->filter) : NULL;
}

static void *scratch(struct buffer *buffer, size_t count, size_t size)
{
    buffer_clear(buffer);
    return allocated(buffer_reserve(buffer, (count + 1) * size));
}

static bool any_matches(struct string_list globs, const char *name)
{
    for (size_t i = 0; i < globs.count; i++)
        if (glob_matches(globs.items[i], name))
            return true;
    return false;
}

const struct name_verdict *sieve_judge(struct sieve *sieve, const char *name)
{
    struct key_entry *entry = key_map_enter(&sieve->names, name, strlen(name));
    if (entry->value)
        return entry->value;
    const struct request *request = sieve->request;
    struct name_verdict *verdict = entry->value = allocated(calloc(1, sizeof *verdict));
    verdict->chosen = (request->functions.count == 0 || any_matches(request->functions, name)) &&
                      !any_matches(request->skip, name);
    if (sieve->filter) {
        verdict->process_bits = filter_match_name(sieve->filter, FILTER_PROCESS, name);
        verdict->function_bits = filter_match_name(sieve->filter, FILTER_FUNCTION, name);
        verdict->stack_bits = filter_match_name(sieve->filter, FILTER_STACK, name);
    }
    return verdict;
}

static const struct name_verdict *judge_function(const struct sifting *sifting, uint32_t id)
{
    return sieve_judge(sifting->sieve, process_function(sifting->process, id)->name);
}

/* Returns whether the globs choose it. */
static bool subject_add_function(const struct sifting *sifting, struct filter_subject *subject,
                                 uint32_t id)
{
    const struct name_verdict *verdict = judge_function(sifting, id);
    subject->known |= FILTER_FUNCTION | FILTER_FUNC_ID;
    subject->name_bits |= verdict->function_bits;
    subject->func_id = id;
    return verdict->chosen;
}

static void subject_add_events(const struct sifting *sifting, struct filter_subject *subject,
                               const struct record_row *rows, size_t count)
{
    struct filter_event *events = scratch(&sifting->sieve->events, count, sizeof *events);
    subject->events = events;
    for (const struct record_row *row = rows; row < rows + count; row++) {
        if (row->kind < RECORD_CUSTOM_EVENT)
            continue;
        bool typed = row->kind == RECORD_TYPED_EVENT;
        const struct event_type *type =
            typed ? process_event_type(sifting->process, row->id) : NULL;
        events[subject->event_count++] = (struct filter_event){
            .data = row->payload,
            .size_bytes = row->size,
            .typed = typed,
            .type = (uint16_t)row->id,
            .type_name = type ? type->name : NULL,
            .encoding = type ? type->encoding : ENCODING_BYTES,
        };
    }
}

static void subject_add_arguments(struct filter_subject *subject, const uint64_t *args,
                                  size_t count)
{
    if (count > 0)
        subject->arg0 = args[0];
    else
        subject->absent |= FILTER_ARG0;
}

static void subject_add_captured(const struct sifting *sifting, struct filter_subject *subject,
                                 const msgpack_object *captured)
{
    struct buffer *packed = &sifting->sieve->captured;
    if (!captured || !sifting->filter || !(filter_fields(sifting->filter) & FILTER_CAPTURED))
        return;
    buffer_clear(packed);
    pack_object(packed, *captured);
    subject->captured = packed->data;
    subject->captured_bytes = packed->size;
}

static bool may_pass(const struct sifting *sifting, const struct filter_subject *subject)
{
    return !sifting->filter || filter_evaluate(sifting->filter, subject) != VERDICT_NO;
}

static bool function_passes(const struct sifting *sifting, uint32_t id)
{
    struct filter_subject subject = sifting->subject;
    return subject_add_function(sifting, &subject, id) && may_pass(sifting, &subject);
}

static bool record_passes(const struct sifting *sifting, const struct record_row *row)
{
    struct filter_subject subject = sifting->subject;
    subject.known = FILTER_ALL_FIELDS;
    subject.kind = row->kind;
    if (row->kind >= RECORD_CUSTOM_EVENT) {
        subject.absent |= FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_ARG0;
        subject_add_events(sifting, &subject, row, 1);
        return may_pass(sifting, &subject);
    }
    subject.absent |= FILTER_DATA | FILTER_EVENT_TYPE;
    subject_add_arguments(&subject, row->args, row->size);
    subject_add_captured(sifting, &subject, row->captured);
    return subject_add_function(sifting, &subject, row->id) && may_pass(sifting, &subject);
}

static void subject_add_causes(struct filter *filter, struct filter_subject *subject,
                               const struct cause_rows *causes)
{
    subject->known |= FILTER_CAUSES;
    for (size_t i = 0; filter && i < causes->wait_count; i++) {
        const struct wait_row *wait = &causes->waits[i];
        subject->name_bits |= filter_match_name(filter, FILTER_SYSCALL, wait->syscall);
        for (size_t j = 0; j < wait->on_count; j++)
            subject->name_bits |= filter_match_name(filter, FILTER_ON, wait->on[j]);
    }
}

static bool call_passes(const struct sifting *sifting, const struct call_row *call)
{
    struct filter_subject subject = sifting->subject;
    subject.known = FILTER_ALL_FIELDS;
    subject.cpu = call->cpu;
    subject.duration_ns = call->duration_ns;
    subject.self_ns = call->self_ns;
    subject.end = call->end;
    filter_subject_add_waits(&subject, call->waits);
    subject_add_causes(sifting->filter, &subject, &call->causes);
    subject.depth = (uint32_t)call->depth;
    subject_add_arguments(&subject, call->args, call->arg_count);
    subject_add_captured(sifting, &subject, call->captured);
    subject_add_events(sifting, &subject, call->events, call->event_count);
    for (size_t i = 0; sifting->filter && i < call->depth; i++)
        subject.name_bits |= judge_function(sifting, call->stack[i])->stack_bits;
    return subject_add_function(sifting, &subject, call->func_id) && may_pass(sifting, &subject);
}

/* An event that comes with statistics names no call, so only its process can be judged. */
static bool sampled_event_passes(const struct sifting *sifting)
{
    if (!sifting->filter || !sifting->sieve->request->matching_events)
        return may_pass(sifting, &sifting->subject);
    return filter_evaluate(sifting->filter, &sifting->subject) == VERDICT_YES;
}

static bool row_passes(const struct sifting *sifting, const struct frame *frame, size_t index)
{
    switch (frame->type) {
    case FRAME_RECORDS:
        return strcmp(sifting->sieve->request->view, "stats") == 0
                   ? sampled_event_passes(sifting)
                   : record_passes(sifting, &frame->records[index]);
    case FRAME_CALLS:
        return call_passes(sifting, &frame->calls[index]);
    case FRAME_STATS:
        return function_passes(sifting, frame->stats[index].func_id);
    default:
        return function_passes(sifting, frame->muted[index]);
    }
}

/* Returns the rows that pass, of which `frame` then has the count. */
static const void *sift_rows(const struct sifting *sifting, struct frame *frame, const void *rows,
                             size_t row_bytes)
{
    struct sieve *sieve = sifting->sieve;
    bool *keep = scratch(&sieve->marks, frame->count, sizeof *keep);
    uint8_t *kept = scratch(&sieve->rows, frame->count, row_bytes);
    size_t count = 0;
    for (size_t i = 0; i < frame->count; i++) {
        keep[i] = row_passes(sifting, frame, i);
        if (keep[i])
            memcpy(kept + count++ * row_bytes, (const uint8_t *)rows + i * row_bytes, row_bytes);
    }
    buffer_clear(&sieve->bytes);
    bool is_printed = frame->type == FRAME_RECORDS || frame->type == FRAME_CALLS;
    if (is_printed && count > 0 && count < frame->count &&
        frame_write_rows(&sieve->bytes, frame, keep)) {
        frame->bytes = sieve->bytes.data;
        frame->size_bytes = sieve->bytes.size;
    }
    frame->count = count;
    return kept;
}

/* A caller that does not pass stays, with no figures, if it leads to one that does. */
static void sift_paths(const struct sifting *sifting, struct frame *frame)
{
    uint32_t *places = scratch(&sifting->sieve->marks, frame->count, sizeof *places);
    struct path_row *rows = scratch(&sifting->sieve->rows, frame->count, sizeof *rows);
    memset(places, 0, frame->count * sizeof *places);
    for (size_t i = frame->count; i-- > 0;) {
        const struct path_row *row = &frame->paths[i];
        bool passes = row->count > 0 && function_passes(sifting, row->func_id);
        rows[i] = passes ? *row : (struct path_row){.parent = row->parent, .func_id = row->func_id};
        places[i] |= passes;
        if (row->parent != ID_NONE)
            places[row->parent] |= places[i];
    }
    uint32_t count = 0;
    for (size_t i = 0; i < frame->count; i++) {
        if (!places[i])
            continue;
        if (rows[i].parent != ID_NONE)
            rows[i].parent = places[rows[i].parent];
        places[i] = count;
        rows[count++] = rows[i];
    }
    frame->paths = rows;
    frame->count = count;
}

static bool sift(const struct sifting *sifting, struct frame *frame)
{
    switch (frame->type) {
    case FRAME_RECORDS:
        frame->records = sift_rows(sifting, frame, frame->records, sizeof *frame->records);
        break;
    case FRAME_CALLS:
        frame->calls = sift_rows(sifting, frame, frame->calls, sizeof *frame->calls);
        break;
    case FRAME_STATS:
        frame->stats = sift_rows(sifting, frame, frame->stats, sizeof *frame->stats);
        return frame->count > 0 ||
               (frame->events.count > 0 && may_pass(sifting, &sifting->subject));
    case FRAME_MUTED:
        frame->muted = sift_rows(sifting, frame, frame->muted, sizeof *frame->muted);
        break;
    case FRAME_PATHS:
        sift_paths(sifting, frame);
        break;
    default:
        return true;
    }
    return frame->count > 0;
}

bool sieve_apply(struct sieve *sieve, struct process *process, bool filtered, struct frame *frame)
{
    const struct request *request = sieve->request;
    struct sifting sifting = {
        .sieve = sieve, .filter = filtered ? NULL : sieve->filter, .process = process};
    if (!sifting.filter && request->functions.count == 0 && request->skip.count == 0)
        return true;
    sifting.subject = (struct filter_subject){
        .known = FILTER_PID | FILTER_UID | FILTER_PROCESS,
        .name_bits = sieve_judge(sieve, process->facts.name)->process_bits,
        .pid = frame->pid,
        .uid = process->facts.uid,
        .tid = frame->tid,
        .cpu = frame->cpu,
    };
    if (sifting.filter)
        filter_subject_add_lineage(&sifting.subject, sifting.filter, process->facts.ppid,
                                   process->facts.cgroup);
    return sift(&sifting, frame);
}
