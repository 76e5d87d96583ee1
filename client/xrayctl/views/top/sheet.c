#include "xrayctl/views/top/sheet.h"

#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"
#include "xrayctl/views/top/terminal.h"

#include <stdlib.h>

enum { LINKS_SHOWN = 6, NAME_LINES_MAX = 4 };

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
    for (enum column column = 0; column < COLUMN_NAME; column++)
        if (column != COLUMN_CALLS && column != COLUMN_RATE)
            figure_put(&sheet->text, column_names[column],
                       text_duration(row->values[column], row->ticks));
}

static int compare_links(const void *left, const void *right, void *context)
{
    const struct link *a = left, *b = right;
    enum side side = *(const enum side *)context;
    if (a->total_ns != b->total_ns)
        return a->total_ns < b->total_ns ? 1 : -1;
    return strcmp(a->functions[side], b->functions[side]);
}

static void sheet_add_links(struct sheet *sheet, const struct function_notes *notes, enum side side,
                            struct top_rows *rows, bool ticks)
{
    struct buffer list = {0};
    for (const struct link *link = notes->links[side]; link; link = link->next[side])
        buffer_append(&list, link, sizeof *link);
    struct link *links = (struct link *)list.data;
    size_t count = list.size / sizeof *links;
    if (count > 0)
        qsort_r(links, count, sizeof *links, compare_links, &side);
    for (size_t i = 0; i < count && i < LINKS_SHOWN; i++) {
        const struct link *link = &links[i];
        sheet_add(sheet, INK_PLAIN, "")->function = rows_intern(rows, link->functions[side]);
        text_printf(&sheet->text, "%10s %11s call%s  ", text_duration(link->total_ns, ticks).text,
                    text_count(link->count).text, link->count == 1 ? " " : "s");
        text_name(&sheet->text, short_names_get(&rows->labels, link->functions[side]));
    }
    if (count == 0 || count > LINKS_SHOWN) {
        sheet_add(sheet, INK_PLAIN, "   ");
        line_ink(&sheet->text, INK_DIM);
        if (count == 0)
            text_put(&sheet->text, "none that is traced");
        else
            text_printf(&sheet->text, "and %zu more, with less time", count - LINKS_SHOWN);
    }
    buffer_release(&list);
}

static void sheet_add_call(struct sheet *sheet, const struct slow_call *call)
{
    struct buffer *text = &sheet->text;
    sheet_add(sheet, INK_PLAIN, "");
    line_ink(text, INK_BOLD);
    text_printf(text, "%10s  ", text_duration(call->duration_ns, call->ticks).text);
    figure_put(text, "at", call->start);
    figure_put(text, "self", text_duration(call->self_ns, call->ticks));
    line_put(text, INK_DIM, "thread");
    text_printf(text, " %u/%u%s", call->pid, call->tid, call->arguments);
    if (call->stack[0] != '\0') {
        sheet_add(sheet, INK_DIM, "            from ");
        text_put(text, call->stack);
    }
    for (const char *event = call->events, *end; (end = strchr(event, '\n')); event = end + 1) {
        sheet_add(sheet, INK_DIM, "            logged ");
        buffer_append(text, event, (size_t)(end - event));
    }
}

void sheet_of_function(struct sheet *sheet, const char *function, struct top_rows *rows,
                       const struct ledger *ledger, int width)
{
    const struct top_row *row = rows_find(rows, function);
    const struct function_notes *notes = ledger_notes(ledger, function);
    bool ticks = rows->count > 0 && rows->items[0].ticks;
    sheet_clear(sheet);
    sheet_add_name(sheet, function, width);
    if (row)
        sheet_add_figures(sheet, row);
    else
        sheet_add(sheet, INK_DIM, " None of its calls has ended in this time.");
    if (!notes)
        return;
    if (notes->is_muted) {
        sheet_add(sheet, INK_PLAIN, " ");
        line_ink(&sheet->text, INK_WARNING);
        text_printf(&sheet->text,
                    "Muted by the budget at %.8s: later calls count as callers' self time.",
                    text_time_of_day(notes->muted_ns).text);
    }
    sheet_add_section(sheet, " Callers");
    sheet_add_links(sheet, notes, SIDE_CALLERS, rows, ticks);
    sheet_add_section(sheet, " Callees");
    sheet_add_links(sheet, notes, SIDE_CALLEES, rows, ticks);
    sheet_add_section(sheet, " Slowest recent calls");
    for (size_t i = 0; i < notes->slow_count; i++)
        sheet_add_call(sheet, notes->slowest[i]);
}

static void ledger_put(struct buffer *line, const struct ledger *ledger)
{
    uint64_t count = 0, self_ns = 0;
    bool ticks = false;
    for (size_t i = 0; i < ledger->overall.count; i++) {
        count += ledger->overall.entries[i]->count;
        self_ns += ledger->overall.entries[i]->self_ns;
        ticks |= ledger->overall.entries[i]->ticks;
    }
    text_printf(line, "%14s%12s", text_count(count).text, text_duration(self_ns, ticks).text);
    line_ink(line, ledger->losses.gaps > 0 ? INK_ALARM : INK_PLAIN);
    text_printf(line, "%7s", text_count(ledger->losses.gaps).text);
    line_ink(line, ledger->muted_count > 0 ? INK_WARNING : INK_PLAIN);
    text_printf(line, "%7zu  ", ledger->muted_count);
    line_ink(line, INK_PLAIN);
}

void sheet_of_processes(struct sheet *sheet, const struct model *model)
{
    sheet_clear(sheet);
    sheet_add(sheet, INK_PLAIN, "");
    text_spaces(&sheet->text, strlen("     PID  STATE  "));
    ledger_put(&sheet->text, &model->all);
    text_put(&sheet->text, "All processes");
    for (const struct watched *watched = model->processes; watched; watched = watched->next) {
        const char *ending = watched->has_died ? "died" : "ended";
        sheet_add(sheet, INK_PLAIN, "")->serial = watched->serial;
        text_printf(&sheet->text, "%8u  %-7s", watched->pid,
                    watched->has_ended ? ending : "running");
        ledger_put(&sheet->text, model_ledger_of(model, watched));
        text_name(&sheet->text, watched->name);
    }
}

void sheet_of_keys(struct sheet *sheet)
{
    static const char *const keys[][2] = {
        {"Up Down k j", "Move; also PgUp, PgDn, Home and End"},
        {"Enter", "Open a function: its callers, callees and slowest recent calls"},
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
