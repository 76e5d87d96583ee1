#include "xrayctl/views/stacks/stack_report.h"

#include <stdlib.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/short_names.h"
#include "xrayctl/model/json_causes.h"
#include "xrayctl/model/saved_causes.h"
#include "xrayctl/source/process/helper.h"
#include "xrayctl/source/process/stacks.h"
#include "xrayctl/views/stacks/ages.h"
#include "xrayctl/views/stacks/missing.h"
#include "xrayctl/views/stacks/sleeps.h"

enum { NAME_COLUMNS = 44, LISTED_THREADS_MAX = 8, REPEATS_SHOWN = 3 };

struct report {
    const char *dir;
    bool json;
    struct output output;
    struct short_names names;
    struct thread_stack *stacks;
    struct wait_row *waits; /* One for each stack. */
    pid_t pid;
    size_t count;
};

static const char *state_name(char state)
{
    switch (state) {
    case 'R':
        return "running";
    case 'D':
        return "uninterruptible";
    case 'T':
    case 't':
        return "stopped";
    default:
        return "sleeping";
    }
}

static void put_json(struct buffer *out, pid_t pid, const struct thread_stack *stack,
                     const struct wait_row *wait)
{
    json_row_begin(out, "stack", NULL);
    json_key_u64(out, "pid", (uint64_t)pid);
    json_key_u64(out, "tid", (uint64_t)stack->tid);
    json_key_string(out, "thread", stack->status.name);
    json_key_string(out, "state", state_name(stack->status.state));
    json_key_optional(out, "asleep_ns", stack->asleep_ns > 0, stack->asleep_ns);
    json_key_named_waits(out, &(struct cause_rows){wait, .wait_count = wait->syscall != NULL},
                         ID_NONE);
    json_key_bool(out, "whole", stack->is_whole);
    json_array_begin(out, "frames");
    for (size_t i = 0; i < stack->depth; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        json_object_begin(out, NULL);
        json_key_string(out, "function", frame->function);
        json_key_optional(out, "age_ns", frame->age_ns > 0, frame->age_ns);
        json_key_bool(out, "inlined", frame->is_inlined);
        json_key_string(out, "file", frame->file);
        json_key_optional(out, "line", frame->line > 0, frame->line);
        json_key_string(out, "object", frame->object);
        json_object_end(out);
    }
    json_array_end(out);
    json_row_end(out);
}

static void put_frame(struct report *report, const struct stack_frame *frame)
{
    struct buffer *out = &report->output.text;
    text_printf(out, "  %9s  ", frame->age_ns ? text_duration(frame->age_ns, false).text : "");
    text_column(out, short_names_get(&report->names, frame->function), NAME_COLUMNS);
    output_style(&report->output, STYLE_DIM);
    const char *place = frame->file ? frame->file : frame->object;
    text_name(out, place ? basename(place) : "no file");
    if (frame->line > 0)
        text_printf(out, ":%u", frame->line);
    text_put(out, frame->is_inlined ? ", inlined" : "");
    output_style(&report->output, STYLE_PLAIN);
    text_char(out, '\n');
}

static bool frames_are_equal(const struct stack_frame *a, const struct stack_frame *b)
{
    return a->function == b->function; /* Each address has strings of its own. */
}

static void put_frames(struct report *report, const struct thread_stack *stack)
{
    struct buffer *out = &report->output.text;
    if (!stack->is_whole)
        text_printf(out, "%13s(%s unknown)\n", "", stack->depth > 0 ? "callers" : "stack");
    for (size_t i = 0, run = 1; i < stack->depth; i += run) {
        const struct stack_frame *frame = &stack->frames[i];
        for (run = 1; i + run < stack->depth && frames_are_equal(frame, frame + run);)
            run++;
        put_frame(report, frame);
        if (run > REPEATS_SHOWN)
            text_printf(out, "%13s(%s more of the same)\n", "", text_count(run - 1).text);
        else
            run = 1;
    }
}

static void put_thread(struct report *report, const struct thread_stack *stack)
{
    struct buffer *out = &report->output.text;
    output_style(&report->output, STYLE_CYAN);
    text_printf(out, "  %d ", stack->tid);
    text_name(out, stack->status.name);
    output_style(&report->output, STYLE_PLAIN);
    text_printf(out, "  %s", state_name(stack->status.state));
    if (stack->asleep_ns > 0)
        text_printf(out, " for %s", text_duration(stack->asleep_ns, false).text);
    const struct wait_row *wait = &report->waits[stack - report->stacks];
    if (wait->syscall && strcmp(wait->syscall, "(stopped)") != 0) {
        text_char(out, ' ');
        wait_put_cause(out, wait, (uint32_t)report->pid, "");
    }
    text_char(out, '\n');
}

static bool stacks_are_equal(const struct thread_stack *a, const struct thread_stack *b)
{
    bool equal = a->depth == b->depth && a->status.state == b->status.state;
    for (size_t i = a->depth; equal && i-- > 0;)
        equal = frames_are_equal(&a->frames[i], &b->frames[i]);
    return equal;
}

static void ages_merge(struct thread_stack *into, const struct thread_stack *other)
{
    for (size_t i = 0; i < into->depth; i++)
        if (other->frames[i].age_ns > into->frames[i].age_ns)
            into->frames[i].age_ns = other->frames[i].age_ns;
}

/* Threads with equal stacks are listed together. Each frame shows the greatest age among them. */
static void put_groups(struct report *report)
{
    struct buffer *out = &report->output.text;
    bool *is_listed = allocated(calloc(report->count + 1, sizeof *is_listed));
    for (size_t first = 0; first < report->count; first++) {
        if (is_listed[first])
            continue;
        text_char(out, '\n');
        size_t members = 0;
        for (size_t i = first; i < report->count; i++) {
            if (is_listed[i] || !stacks_are_equal(&report->stacks[first], &report->stacks[i]))
                continue;
            is_listed[i] = true;
            ages_merge(&report->stacks[first], &report->stacks[i]);
            if (members++ < LISTED_THREADS_MAX)
                put_thread(report, &report->stacks[i]);
        }
        if (members > LISTED_THREADS_MAX)
            text_printf(out, "  and %s more\n", text_count(members - LISTED_THREADS_MAX).text);
        put_frames(report, &report->stacks[first]);
    }
    free(is_listed);
}

static void put_text(struct report *report, const struct target *target)
{
    struct buffer *out = &report->output.text;
    output_style(&report->output, STYLE_BOLD);
    text_name(out, target->name);
    text_printf(out, "[%d]", target->pid);
    output_style(&report->output, STYLE_PLAIN);
    text_printf(out, "  %s thread%s\n", text_count(report->count).text,
                report->count == 1 ? "" : "s");
    put_groups(report);
    text_char(out, '\n');
}

/* A job whose result is the size of a list of struct missing, that list, and the text. */
static bool report_job(struct target *target, void *context, struct buffer *out)
{
    struct report *report = context;
    struct stack_reader reader;
    if (!stack_reader_open(&reader, target))
        return false;
    struct buffer tids = {0};
    size_t count = target_threads(target, &tids);
    report->stacks = allocated(calloc(count + 1, sizeof *report->stacks));
    for (size_t i = 0; i < count; i++)
        report->count +=
            stack_read(&reader, ((pid_t *)tids.data)[i], &report->stacks[report->count]);
    report->waits = sleeps_read(&reader, report->stacks, report->count);
    report->pid = target->pid;
    ages_fill(report->dir, target->pid, report->stacks, report->count);

    const char *problem = NULL;
    struct buffer missing = {0};
    for (size_t i = 0; i < report->count; i++) {
        problem = report->stacks[i].problem ? report->stacks[i].problem : problem;
        missing_add(&missing, reader.namer.objects, &report->stacks[i]);
        if (report->json)
            put_json(&report->output.text, target->pid, &report->stacks[i], &report->waits[i]);
    }
    if (!report->json)
        put_text(report, target);
    buffer_append(out, &missing.size, sizeof missing.size);
    buffer_append(out, missing.data, missing.size);
    buffer_append(out, report->output.text.data, report->output.text.size);
    return !problem || target_fail(target, "%s", problem);
}

/* Replaces `missing` and `text`, unless nothing could be read. */
static bool report_run(struct target *target, struct report *report, struct buffer *missing,
                       struct buffer *text)
{
    struct buffer reply = {0};
    bool is_read = helper_run(target, report_job, report, &reply);
    size_t size = SIZE_MAX;
    if (reply.size >= sizeof size) {
        memcpy(&size, reply.data, sizeof size);
        buffer_consume(&reply, sizeof size);
    }
    if (size <= reply.size && size % sizeof(struct missing) == 0) {
        buffer_clear(missing);
        buffer_clear(text);
        buffer_append(missing, reply.data, size);
        buffer_append(text, reply.data + size, reply.size - size);
    }
    buffer_release(&reply);
    return is_read;
}

bool stack_report_write(struct output *output, const char *dir, pid_t pid, bool json,
                        struct key_map *said)
{
    struct report report = {.dir = dir, .json = json, .output.colour = output->colour};
    struct target target;
    struct buffer missing = {0};
    struct buffer text = {0};
    bool is_read = target_open(&target, pid) && report_run(&target, &report, &missing, &text);
    /* If the process has ended during the download, the first answer stands. */
    if (missing_fetch(&missing, &target) && target_read_mappings(&target))
        is_read = report_run(&target, &report, &missing, &text);
    bool has_some = text.size > 0;
    buffer_append(&output->text, text.data, text.size);
    output_flush(output);
    missing_explain(&missing, &target, said);
    buffer_release(&missing);
    buffer_release(&text);
    if (!is_read)
        message("cannot read %s stacks of %s[%d]: %s", has_some ? "all" : "the", target.name, pid,
                target.error);
    target_close(&target);
    return is_read;
}
