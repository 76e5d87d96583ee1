#include "xrayctl/formats/rows/explain_text.h"

#include <inttypes.h>

#include "xrayctl/base/key_map.h"

enum { INDENT = 2, CALLERS_SHOWN = 12, EVENTS_SHOWN = 32 };

static void name_put(struct explain_text *text, struct buffer *out, struct process *process,
                     uint32_t func_id)
{
    text_name(out,
              short_names_get(&text->labels, names_symbol(&text->names, process, func_id)->label));
}

static void origin_put(struct buffer *out, const struct process *process, const struct frame *frame,
                       const struct slow_call *call)
{
    struct short_text time = describe_time_as(call->time_form, call->start_ns);
    if (call->time_form == TIME_OF_DAY)
        time.text[strlen("15:40:39.580")] = '\0';
    text_printf(out, "%s  ", time.text);
    describe_process(out, process);
    if (frame->tid == frame->pid)
        return;
    text_printf(out, " thread %" PRIu32 "%s", frame->tid, call->thread ? " " : "");
    text_name(out, call->thread ? call->thread : "");
}

static void heading_put(struct explain_text *text, struct output *output,
                        const struct slow_call *call)
{
    static const char *const ends[CALL_END_COUNT + 1] = {
        [CALL_UNWOUND] = ", left by an exception or longjmp",
        [CALL_OPEN] = ", and had not ended",
        [CALL_RUNNING] = " so far, still running",
    };
    struct buffer *out = &output->text;
    output_style(output, STYLE_BOLD);
    text_put(out, "  ");
    text_name(out, short_names_get(&text->labels, slow_call_function(call)->label));
    text_printf(out, call->at_least ? "  at least %s" : "  %s",
                text_duration(call->duration_ns, call->time_form == TIME_IN_TICKS).text);
    output_style(output, STYLE_YELLOW);
    text_put(out, ends[call->end] ? ends[call->end] : "");
    text_put(out, call->at_least && call->end == CALL_TAIL_CALL ? ", then a tail call" : "");
    output_style(output, STYLE_PLAIN);
    text_put(out, call->waits.is_known ? "   " : "");
    explanation_put_waits(out, call);
    text_char(out, '\n');
    for (size_t i = 0; i < call->arg_count; i++)
        text_printf(out,
                    call->args[i] >> 40 ? "  arg%zu = %#" PRIx64 "\n" : "  arg%zu = %" PRIu64 "\n",
                    i, call->args[i]);
}

static void callers_put(struct explain_text *text, struct output *output, struct process *process,
                        const struct call_row *row)
{
    size_t first = row->depth > CALLERS_SHOWN ? row->depth - CALLERS_SHOWN : 0;
    output_style(output, STYLE_DIM);
    text_put(&output->text, "  in ");
    if (first > 0)
        text_printf(&output->text, "(%zu more) > ", first);
    for (size_t i = first; i < row->depth; i++) {
        text_put(&output->text, i > first ? " > " : "");
        name_put(text, &output->text, process, row->stack[i]);
    }
    output_style(output, STYLE_PLAIN);
    text_char(&output->text, '\n');
}

static void whereabouts_put(struct explain_text *text, struct output *output,
                            struct process *process, const struct call_row *row)
{
    const struct tree_row *tree = row->tree;
    struct buffer *out = &output->text;
    size_t first = tree->inside_count > CALLERS_SHOWN ? tree->inside_count - CALLERS_SHOWN : 0;
    output_style(output, STYLE_YELLOW);
    text_put(out, row->end == CALL_RUNNING ? "  now in " : "  last in ");
    name_put(text, out, process, row->func_id);
    if (first > 0)
        text_printf(out, " > (%zu more)", first);
    for (size_t i = first; i < tree->inside_count; i++) {
        text_put(out, " > ");
        name_put(text, out, process, tree->inside[i].func_id);
    }
    if (tree->inside_count > 0)
        text_printf(out, ", for %s",
                    text_duration(tree->inside[tree->inside_count - 1].age_ns,
                                  time_form_of(process) == TIME_IN_TICKS)
                        .text);
    output_style(output, STYLE_PLAIN);
    if (row->end == CALL_RUNNING && !row->waits.is_known &&
        row->causes.wait_count + row->causes.sampled_count == 0)
        text_printf(out, "; `xrayctl stacks --pid %" PRIu32 "` shows what holds it", process->pid);
    text_char(out, '\n');
}

static void muted_put(struct output *output, const struct process *process, uint64_t start_ns)
{
    size_t count = 0;
    const struct function *function;
    for (size_t at = 0; (function = id_map_next(&process->functions, &at));)
        count += function_is_muted_since(function, start_ns);
    if (count == 0)
        return;
    output_style(output, STYLE_DIM);
    text_printf(&output->text,
                "  (muted by the budget: %s function%s, whose time counts as a caller's self time)",
                text_count(count).text, count > 1 ? "s" : "");
    output_style(output, STYLE_PLAIN);
    text_char(&output->text, '\n');
}

void explain_text_put(struct explain_text *text, struct output *output, struct process *process,
                      const struct frame *frame, const struct call_row *row)
{
    struct slow_call *call = slow_call_make(&text->names, process, frame->tid, row, EVENTS_SHOWN);
    if (text->shows_dates)
        text_printf(&output->text, "%.10s ", text_date(call->start_ns).text);
    origin_put(&output->text, process, frame, call);
    heading_put(text, output, call);
    describe_captured(&output->text, row->captured, "  ", "\n");
    if (row->depth > 0)
        callers_put(text, output, process, row);
    if (row->tree && (row->end == CALL_RUNNING || row->end == CALL_OPEN))
        whereabouts_put(text, output, process, row);
    explanation_put_tree(output, call, &text->labels, INDENT);
    if (row->tree)
        muted_put(output, process, row->start_ns);
    text_char(&output->text, '\n');
    slow_call_release(call);
}

void explain_text_release(struct explain_text *text)
{
    short_names_release(&text->labels);
    names_release(&text->names);
}
