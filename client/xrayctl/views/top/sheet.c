#include "xrayctl/views/top/sheet.h"

#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"
#include "xrayctl/model/explanation.h"
#include "xrayctl/views/top/terminal.h"

#include <inttypes.h>
#include <stdlib.h>

enum { EDGES_SHOWN = 6, NAME_LINES_MAX = 4, CALLERS_SHOWN = 12, EVENTS_SHOWN = 4 };

static void sheet_clear(struct sheet *sheet)
{
    buffer_clear(&sheet->text);
    sheet->count = 0;
}

void sheet_release(struct sheet *sheet)
{
    buffer_release(&sheet->text);
    free(sheet->lines);
}

/* Starts a line. The caller appends the rest of it to the sheet's text. */
static struct sheet_line *sheet_add(struct sheet *sheet, enum ink ink, const char *start)
{
    if (sheet->count == sheet->capacity) {
        sheet->capacity = 2 * sheet->capacity + 64;
        sheet->lines = allocated(reallocarray(sheet->lines, sheet->capacity, sizeof *sheet->lines));
    }
    text_char(&sheet->text, '\n');
    sheet->lines[sheet->count] = (struct sheet_line){.offset = sheet->text.size};
    line_put(&sheet->text, ink, start);
    return &sheet->lines[sheet->count++];
}

static void sheet_add_section(struct sheet *sheet, const char *title)
{
    sheet_add(sheet, INK_PLAIN, "");
    sheet_add(sheet, INK_ACCENT, title);
}

/* The whole name, which the table may have shortened. */
static void sheet_add_name(struct sheet *sheet, const char *function, int width)
{
    struct buffer name = {0};
    text_name(&name, function);
    for (size_t at = 0, lines = 0; at < name.size && lines < NAME_LINES_MAX; lines++) {
        size_t start = at;
        uint32_t code_point;
        for (int x = 0; x < width - 2 && at < name.size; x++)
            at += utf8_decode(name.data + at, name.size - at, &code_point);
        sheet_add(sheet, INK_PLAIN, " ");
        line_ink(&sheet->text, INK_BOLD);
        buffer_append(&sheet->text, name.data + start, at - start);
    }
    buffer_release(&name);
}

static void figure_put(struct buffer *line, const char *label, struct short_text value)
{
    line_put(line, INK_DIM, label);
    text_printf(line, " %s  ", value.text);
}

static void sheet_add_figures(struct sheet *sheet, const struct top_row *row)
{
    sheet_add(sheet, INK_PLAIN, " ");
    figure_put(&sheet->text, "calls", text_count(row->values[COLUMN_CALLS]));
    for (enum column column = 0; column < (row->has_waits ? COLUMN_NAME : COLUMN_RUNNING);
         column++) {
        if (column == COLUMN_RUNNING)
            sheet_add(sheet, INK_PLAIN, " ");
        if (column != COLUMN_CALLS && column != COLUMN_RATE)
            figure_put(&sheet->text, column_names[column],
                       column > COLUMN_RUNNING && row->is_unsplit
                           ? figures_text_at_least(row->values[column])
                           : text_duration(row->values[column], row->ticks));
    }
}

static int compare_edges(const void *left, const void *right)
{
    const struct tree_node *a = left, *b = right;
    if (a->total_ns != b->total_ns)
        return a->total_ns < b->total_ns ? 1 : -1;
    return strcmp(a->symbol->label, b->symbol->label);
}

/* Lists the function's callers, or its callees. */
static void sheet_add_edges(struct sheet *sheet, const struct call_tree *graph,
                            const struct symbol *symbol, bool callers, struct top_rows *rows)
{
    bool ticks = rows->count > 0 && rows->items[0].ticks;
    struct tree_node *edges = allocated(calloc(graph->count + 1, sizeof *edges));
    size_t count = 0;
    for (size_t i = 0; i < graph->count; i++) {
        const struct tree_node *edge = &graph->nodes[i];
        struct symbol *caller = edge->parent == ID_NONE ? NULL : graph->nodes[edge->parent].symbol;
        if (!caller || symbol != (callers ? edge->symbol : caller))
            continue;
        edges[count] = *edge;
        edges[count++].symbol = callers ? caller : edge->symbol;
    }
    qsort(edges, count, sizeof *edges, compare_edges);

    sheet_add_section(sheet, callers ? " Callers" : " Callees");
    for (size_t i = 0; i < count && i < EDGES_SHOWN; i++) {
        sheet_add(sheet, INK_PLAIN, "")->symbol = edges[i].symbol;
        text_printf(&sheet->text, "%10s %11s call%s  ",
                    text_duration(edges[i].total_ns, ticks).text, text_count(edges[i].count).text,
                    edges[i].count == 1 ? " " : "s");
        text_name(&sheet->text, short_names_get(&rows->labels, edges[i].symbol->label));
    }
    if (count == 0 || count > EDGES_SHOWN) {
        sheet_add(sheet, INK_PLAIN, "   ");
        line_ink(&sheet->text, INK_DIM);
        if (count == 0)
            text_put(&sheet->text, "none that is traced");
        else
            text_printf(&sheet->text, "and %zu more, with less time", count - EDGES_SHOWN);
    }
    free(edges);
}

/* The nearest caller comes first, since the screen cuts off the end. */
static void sheet_add_callers(struct sheet *sheet, const struct slow_call *call,
                              struct short_names *labels)
{
    size_t depth = (size_t)call->caller_count + call->callers_omitted;
    if (depth > 0)
        sheet_add(sheet, INK_DIM, "            from ");
    for (size_t shown = 0; shown < depth && shown < CALLERS_SHOWN; shown++) {
        text_put(&sheet->text, shown > 0 ? " < " : "");
        text_name(&sheet->text,
                  short_names_get(labels, call->stack[call->caller_count - 1 - shown]->label));
    }
    if (depth > CALLERS_SHOWN)
        text_printf(&sheet->text, " < %zu more", depth - CALLERS_SHOWN);
}

static void sheet_add_events(struct sheet *sheet, const struct slow_call *call)
{
    size_t shown = 0;
    for (; shown < call->event_count && shown < EVENTS_SHOWN; shown++) {
        sheet_add(sheet, INK_DIM, "            logged ");
        text_put(&sheet->text, call->events[shown].line);
    }
    uint64_t more = call->event_count - shown + call->events_omitted;
    if (more > 0) {
        sheet_add(sheet, INK_DIM, "            logged ");
        text_printf(&sheet->text, "and %s more", text_count(more).text);
    }
}

static void sheet_add_lines(struct sheet *sheet, const char *lines)
{
    for (const char *line = lines; *line; line += strcspn(line, "\n") + 1) {
        sheet_add(sheet, INK_PLAIN, "            ");
        buffer_append(&sheet->text, line, strcspn(line, "\n"));
    }
}

static void sheet_add_tree(struct sheet *sheet, const struct slow_call *call,
                           struct short_names *labels)
{
    struct output lines = {0};
    explanation_put_waits(&lines.text, call);
    text_put(&lines.text, call->waits.is_known ? "\n" : "");
    explanation_put_tree(&lines, call, labels, 0);
    text_put(&lines.text, call->callees ? "" : "This source gives no callees.\n");
    sheet_add_lines(sheet, text_finish(&lines.text));
    buffer_release(&lines.text);
}

static void sheet_add_call(struct sheet *sheet, const struct slow_call *call,
                           struct short_names *labels)
{
    struct buffer *text = &sheet->text;
    bool ticks = call->time_form == TIME_IN_TICKS;
    size_t first_line = sheet->count;
    sheet_add(sheet, INK_PLAIN, "");
    line_ink(text, INK_BOLD);
    text_printf(text, "%10s  ", text_duration(call->duration_ns, ticks).text);
    figure_put(text, "at", describe_time_as(call->time_form, call->start_ns));
    figure_put(text, "self", text_duration(call->self_ns, ticks));
    line_put(text, INK_DIM, "thread");
    text_printf(text, " %u/%u", call->process->pid, call->tid);
    for (size_t i = 0; i < call->arg_count; i++)
        text_printf(text, call->args[i] > UINT32_MAX ? "  arg%zu 0x%" PRIx64 : "  arg%zu %" PRIu64,
                    i, call->args[i]);
    if (call->end != CALL_RETURN && call->end < CALL_END_COUNT)
        text_printf(text, "  (%s%s)", call_end_names[call->end],
                    call->at_least ? ": at least" : "");
    sheet_add_lines(sheet, call->captured);
    sheet_add_callers(sheet, call, labels);
    if (call->start_ns == sheet->opened_call_ns)
        sheet_add_tree(sheet, call, labels);
    else
        sheet_add_events(sheet, call);
    for (size_t i = first_line; i < sheet->count; i++)
        sheet->lines[i].call_ns = call->start_ns;
}

void sheet_of_function(struct sheet *sheet, const struct symbol *symbol, struct top_rows *rows,
                       const struct watch *watch, int width)
{
    const struct top_row *shown = rows_find(rows, symbol);
    sheet_clear(sheet);
    sheet_add_name(sheet, symbol->label, width);
    if (shown)
        sheet_add_figures(sheet, shown);
    else
        sheet_add(sheet, INK_DIM, " None of its calls has ended in this time.");

    struct model model = watch_function(watch, symbol);
    const struct model_row *row = model_find(&model, symbol);
    if (row && row->figures.muted_ns > 0) {
        sheet_add(sheet, INK_PLAIN, " ");
        line_ink(&sheet->text, INK_WARNING);
        text_printf(&sheet->text,
                    "Muted by the budget at %.8s: calls left out count as callers' self time.",
                    text_time_of_day(row->figures.muted_ns).text);
    }
    sheet_add_edges(sheet, &model.tree, symbol, true, rows);
    sheet_add_edges(sheet, &model.tree, symbol, false, rows);
    sheet_add_section(sheet, " Slowest recent calls");
    line_put(&sheet->text, INK_DIM, "   Enter on one shows where its time went");
    for (size_t i = 0; row && i < SLOW_CALLS_MAX && row->slowest[i]; i++)
        sheet_add_call(sheet, row->slowest[i], &rows->labels);
    model_release(&model);
}

static void totals_put(struct buffer *line, const struct watch *watch,
                       const struct watched *watched)
{
    struct model scratch;
    const struct model *model = watch_figures(watch, watched, PERIOD_OVERALL, &scratch);
    struct totals totals = model_totals(model, NULL);
    uint64_t gaps = losses_sum(&watched->losses).gaps;
    size_t muted = model_count_muted(model);
    text_printf(line, "%14s%12s", text_count(totals.calls).text,
                text_duration(totals.self_ns, model->ticks).text);
    line_ink(line, gaps > 0 ? INK_ALARM : INK_PLAIN);
    text_printf(line, "%7s", text_count(gaps).text);
    line_ink(line, muted > 0 ? INK_WARNING : INK_PLAIN);
    text_printf(line, "%7zu  ", muted);
    line_ink(line, INK_PLAIN);
    model_release(&scratch);
}

void process_name_put(struct buffer *line, const struct known_process *process)
{
    text_name(line, process->name);
    text_put(line, process->host ? " on " : "");
    text_name(line, process->host ? process->host : "");
}

void sheet_of_processes(struct sheet *sheet, const struct watch *watch)
{
    static const char *const states[] = {[PROCESS_RUNNING] = "running",
                                         [PROCESS_EXITED] = "ended",
                                         [PROCESS_DIED] = "ended",
                                         [PROCESS_DISCONNECTED] = "unseen"};
    sheet_clear(sheet);
    sheet_add(sheet, INK_PLAIN, "");
    text_spaces(&sheet->text, strlen("     PID  STATE  "));
    totals_put(&sheet->text, watch, &watch->all);
    text_put(&sheet->text, "All processes");
    for (const struct watched *watched = watch->all.next; watched; watched = watched->next) {
        const struct known_process *process = watched->process;
        sheet_add(sheet, INK_PLAIN, "")->process_id = process->id;
        text_printf(&sheet->text, "%8u  %-7s", process->pid, states[process->state]);
        totals_put(&sheet->text, watch, watched);
        process_name_put(&sheet->text, process);
    }
}

void sheet_of_keys(struct sheet *sheet)
{
    static const char *const keys[][2] = {
        {"Up Down k j", "Move; also PgUp, PgDn, Home and End"},
        {"Enter", "Open a function: its callers, callees and slowest calls; or a call's tree"},
        {"Esc", "Go back, or clear the search"},
        {"Left Right s", "Sort by the column before, or after"},
        {"t", "Sort by total time, or by self time again"},
        {"/", "Show only the functions whose names contain a text"},
        {"f", "Count only the calls that pass a filter, such as: duration > 5ms"},
        {"p", "Pick a process"},
        {"w", "Show the latest interval alone, or everything since the start"},
        {"r", "Start counting again"},
        {"Space", "Pause the screen, or resume. Counting goes on"},
        {"q", "Quit"},
    };
    sheet_clear(sheet);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        sheet_add(sheet, INK_PLAIN, " ");
        line_ink(&sheet->text, INK_ACCENT);
        text_printf(&sheet->text, "%-14s", keys[i][0]);
        line_put(&sheet->text, INK_PLAIN, keys[i][1]);
    }
}
