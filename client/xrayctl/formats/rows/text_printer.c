#include <inttypes.h>

#include "proto/trace/pairing.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/short_names.h"

#include "xrayctl/formats/rows/printer.h"

enum { ORIGIN_WIDTH = 24, INDENT_MAX = 32, CALLERS_SHOWN = 12 };

/* Of one process. The printer's own state is its short names. */
struct shown {
    struct id_map stacks; /* From tid to open calls. */
    bool is_introduced;
};

static void begin(struct printing *printing)
{
    printing->state = allocated(calloc(1, sizeof(struct short_names)));
}

static void end(struct printing *printing)
{
    short_names_release(printing->state);
    free(printing->state);
}

static void stack_free(void *value)
{
    entry_stack_release(value);
    free(value);
}

static struct shown *shown_of(struct process *process)
{
    return process_user(process, sizeof(struct shown));
}

static void forget(void *context, struct process *process)
{
    (void)context;
    id_map_release(&shown_of(process)->stacks, stack_free);
    free(process->user);
    process->user = NULL;
}

static struct entry_stack *stack_for(struct process *process, uint64_t key)
{
    struct entry_stack *stack = id_map_enter(&shown_of(process)->stacks, key, sizeof *stack);
    stack->pairing.infers_unwinding = process_infers_unwinding(process);
    return stack;
}

static void drop_stack(struct process *process, uint64_t key)
{
    stack_free(stack_for(process, key));
    id_map_remove(&shown_of(process)->stacks, key);
}

/* With it go all fibers, since any may have run on it. */
static void drop_thread(struct process *process, uint32_t tid)
{
    const struct id_map *stacks = &shown_of(process)->stacks;
    for (size_t at = 0; stacks->slots && id_map_next(stacks, &at);)
        if (stacks->slots[at - 1].id == tid || stacks->slots[at - 1].id > UINT32_MAX)
            drop_stack(process, stacks->slots[--at].id);
}

/* How far to indent a record, and for an exit whose entry was seen, how long its call took. */
struct placement {
    size_t depth;
    bool paired;
    uint64_t ticks;
};

static struct placement place(struct entry_stack *stack, const struct record_row *row)
{
    struct placement placement = {.depth = entry_stack_depth(stack)};
    if (row->kind == RECORD_ENTER || row->kind == RECORD_ENTER_ARG) {
        entry_stack_push(stack, (struct open_entry){.tsc = row->tsc, .id = row->id});
    } else if (row->kind < RECORD_CUSTOM_EVENT) {
        struct exit_match match =
            entry_stack_match(stack, row->id, pairing_call_end(row->kind, row->unwound));
        if (!match.found)
            return placement;
        uint64_t start = entry_stack_at(stack, match.depth)->tsc;
        placement = (struct placement){match.depth, row->tsc >= start, row->tsc - start};
        entry_stack_pop(stack, match);
    }
    return placement;
}

static void put_styled(struct output *output, enum style style, const char *text)
{
    output_style(output, style);
    text_put(&output->text, text);
    output_style(output, STYLE_PLAIN);
}

/* Starts a line with when and where. */
static void put_origin(struct output *output, const struct process *process,
                       const struct frame *frame, uint64_t time_ns)
{
    struct buffer *out = &output->text;
    const char *thread = process_thread_name(process, frame->tid);
    output_style(output, STYLE_DIM);
    text_put(out, describe_time(process, time_ns).text);
    text_put(out, "  ");

    size_t start = out->size;
    if (process->host) {
        text_name(out, process->host);
        text_char(out, ' ');
    }
    text_u64(out, frame->pid);
    text_char(out, '/');
    text_u64(out, frame->tid);
    text_char(out, ' ');
    text_name(out, thread ? thread : "");
    text_spaces(out, out->size - start < ORIGIN_WIDTH ? ORIGIN_WIDTH + 2 - (out->size - start) : 2);
    output_style(output, STYLE_PLAIN);
}

static void put_function(struct printing *printing, struct process *process, uint32_t id)
{
    struct function *function = process_function(process, id);
    const char *label = short_names_label(printing->state, function);
    if (function->plain)
        text_put(&printing->output.text, label);
    else
        text_name(&printing->output.text, label);
}

/* Large values are nearly always addresses. */
static void put_args(struct output *output, const uint64_t *args, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        text_printf(&output->text, "  arg%zu=", i);
        if (args[i] >> 40)
            text_printf(&output->text, "%#" PRIx64, args[i]);
        else
            text_u64(&output->text, args[i]);
    }
}

static void put_event(struct output *output, const struct process *process,
                      const struct record_row *event)
{
    output_style(output, STYLE_CYAN);
    text_put(&output->text, "* ");
    describe_event(&output->text, process, event);
    output_style(output, STYLE_PLAIN);
}

static void put_exit(struct printing *printing, struct process *process,
                     const struct record_row *row, struct placement placement)
{
    struct output *output = &printing->output;
    put_styled(output, STYLE_DIM, "<- ");
    put_function(printing, process, row->id);
    if (placement.paired) {
        text_put(&output->text, "  ");
        put_styled(output, STYLE_BOLD,
                   text_duration(timebase_span_ns(&process->clock, placement.ticks),
                                 process->clock.ticks_per_second == 0)
                       .text);
    }
    if (row->unwound)
        put_styled(output, STYLE_YELLOW, "  unwound");
    else if (row->kind == RECORD_TAIL_EXIT)
        put_styled(output, STYLE_DIM, "  tail-call");
}

static void put_record(struct printing *printing, struct process *process,
                       const struct record_row *row, struct placement placement)
{
    struct output *output = &printing->output;
    text_spaces(&output->text, 2 * (placement.depth < INDENT_MAX ? placement.depth : INDENT_MAX));
    if (row->kind >= RECORD_CUSTOM_EVENT) {
        put_event(output, process, row);
    } else if (row->kind == RECORD_EXIT || row->kind == RECORD_TAIL_EXIT) {
        put_exit(printing, process, row, placement);
    } else {
        put_styled(output, STYLE_DIM, "-> ");
        put_function(printing, process, row->id);
        put_args(output, row->args, row->size);
    }
    if (row->kind < RECORD_CUSTOM_EVENT)
        describe_captured(&output->text, row->captured, "  ", "");
    text_char(&output->text, '\n');
}

static void introduce(struct printing *printing, struct process *process);

static void print_records(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    introduce(printing, process);
    uint32_t fiber = printing_take_fiber(printing);
    uint64_t key = fiber ? (uint64_t)fiber << 32 : frame->tid;
    struct entry_stack *stack = stack_for(process, key);
    for (size_t i = 0; i < frame->count; i++) {
        const struct record_row *row = &frame->records[i];
        put_origin(&printing->output, process, frame, timebase_time_ns(&process->clock, row->tsc));
        /* What a filter lets through need not pair up. */
        put_record(printing, process, row,
                   printing->options->request.filter ? (struct placement){0} : place(stack, row));
        output_pace(&printing->output);
    }
    if (entry_stack_depth(stack) == 0)
        drop_stack(process, key);
}

static void put_callers(struct printing *printing, struct process *process,
                        const struct call_row *call)
{
    struct buffer *out = &printing->output.text;
    size_t first = call->depth > CALLERS_SHOWN ? call->depth - CALLERS_SHOWN : 0;
    output_style(&printing->output, STYLE_DIM);
    text_put(out, "    in ");
    if (first > 0)
        text_printf(out, "(%zu more) > ", first);
    for (size_t i = first; i < call->depth; i++) {
        text_put(out, i > first ? " > " : "");
        put_function(printing, process, call->stack[i]);
    }
    output_style(&printing->output, STYLE_PLAIN);
    text_char(out, '\n');
}

static void put_call(struct printing *printing, struct process *process,
                     const struct call_row *call)
{
    struct output *output = &printing->output;
    bool ticks = process->clock.ticks_per_second == 0;
    output_style(output, STYLE_BOLD);
    text_printf(&output->text, "%8s  ", text_duration(call->duration_ns, ticks).text);
    put_function(printing, process, call->func_id);
    output_style(output, STYLE_PLAIN);
    put_args(output, call->args, call->arg_count);
    text_printf(&output->text, "  self %s", text_duration(call->self_ns, ticks).text);
    if (call->end != CALL_RETURN && call->end < CALL_END_COUNT) {
        text_put(&output->text, "  ");
        put_styled(output, call->end == CALL_TAIL_CALL ? STYLE_DIM : STYLE_YELLOW,
                   call_end_names[call->end]);
        text_put(&output->text, call->at_least ? " (at least)" : "");
    }
    text_char(&output->text, '\n');
}

static void put_call_events(struct output *output, const struct process *process,
                            const struct call_row *call)
{
    for (size_t i = 0; i < call->event_count; i++) {
        text_put(&output->text, "    ");
        put_event(output, process, &call->events[i]);
        text_char(&output->text, '\n');
    }
    if (call->events_omitted > 0)
        text_printf(&output->text, "    and %s more events\n",
                    text_count(call->events_omitted).text);
}

static void print_calls(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    introduce(printing, process);
    for (size_t i = 0; i < frame->count; i++) {
        const struct call_row *call = &frame->calls[i];
        put_origin(&printing->output, process, frame, call->start_ns);
        put_call(printing, process, call);
        describe_captured(&printing->output.text, call->captured, "    ", "\n");
        if (call->depth > 0)
            put_callers(printing, process, call);
        put_call_events(&printing->output, process, call);
        output_pace(&printing->output);
    }
}

/* A process is `started` however old it is, and has `died` if it so much as called _exit(). */
static const char *state_in_words(const struct process_facts *facts)
{
    bool has_died = strcmp(facts->state, "died") == 0;
    if (!facts->ended)
        return facts->replayed ? ": its trace begins" : " is connected";
    if (facts->replayed)
        return has_died ? ": its trace ends, with no exit seen" : ": its trace ends";
    if (facts->cut_off)
        return " is no longer traced";
    return has_died ? " ended" : " exited";
}

static void put_state(struct output *output, const struct process *process)
{
    const struct process_facts *facts = &process->facts;
    output_style(output, STYLE_BOLD);
    text_put(&output->text, "== ");
    describe_process(&output->text, process);
    text_name(&output->text, state_in_words(facts));
    output_style(output, STYLE_PLAIN);
    text_char(&output->text, '\n');
}

static void introduce(struct printing *printing, struct process *process)
{
    if (!shown_of(process)->is_introduced)
        put_state(&printing->output, process);
    shown_of(process)->is_introduced = true;
}

/* Where a request picks among a host's processes, only those that have had a row are named. */
static void print_process(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    const struct options *options = printing->options;
    bool picks = (options->request.filter || options->request.functions.count > 0) &&
                 (!options->pid || options->follows_service) && !options_are_private(options);
    if (!frame->process.ended && !picks)
        introduce(printing, process);
    else if (frame->process.ended && (shown_of(process)->is_introduced || !picks))
        put_state(&printing->output, process);
}

/* A gap or a muting. No duration may span either. */
static void print_break(void *context, struct process *process, const struct frame *frame)
{
    struct output *output = &((struct printing *)context)->output;
    output_style(output, frame->type == FRAME_GAP ? STYLE_RED : STYLE_YELLOW);
    text_put(&output->text, "!! ");
    describe_notice(&output->text, process, frame);
    output_style(output, STYLE_PLAIN);
    text_char(&output->text, '\n');

    if (process && frame->tid != ID_NONE)
        drop_thread(process, frame->tid);
    else if (process && (frame->type == FRAME_GAP || !frame->muting.is_over))
        id_map_release(&shown_of(process)->stacks, stack_free);
}

const struct printer text_printer = {
    .begin = begin,
    .end = end,
    .forget = forget,
    .on[FRAME_PROCESS] = print_process,
    .on[FRAME_GAP] = print_break,
    .on[FRAME_MUTED] = print_break,
    .on[FRAME_STATE] = printing_take_state,
    .on[FRAME_RECORDS] = print_records,
    .on[FRAME_CALLS] = print_calls,
};
