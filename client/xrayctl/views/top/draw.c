#include "xrayctl/views/top/top.h"

#include "xrayctl/base/progress.h"
#include "xrayctl/base/trace_list.h"

enum { NOTICE_SHOWN_S = 10 };

static void line_draw(const struct top *top, int y, struct buffer *line, enum ink ground)
{
    terminal_draw(&top->terminal, y, line->data, line->size, ground);
    buffer_clear(line);
}

static void line_separate(struct buffer *line)
{
    line_put(line, INK_PLAIN, "   ");
}

static void scope_put(const struct top *top, struct buffer *line)
{
    const struct known_process *chosen = watch_chosen(&top->watch)->process;
    size_t running = 0;
    for (const struct watched *watched = top->watch.all.next; watched; watched = watched->next)
        running += watched->process->state == PROCESS_RUNNING;
    if (chosen) {
        process_name_put(line, chosen);
        text_printf(line, " [%u]%s", chosen->pid, chosen->state != PROCESS_RUNNING ? " ended" : "");
    } else if (top->options->file) {
        struct buffer title = {0};
        text_name(line, trace_list_title(&title, top->options->files));
        buffer_release(&title);
    } else if (top->is_drained) {
        text_put(line, "the command has ended");
    } else {
        text_printf(line, "%zu process%s", running, running == 1 ? "" : "es");
    }
}

static void span_put(const struct top *top, struct buffer *line)
{
    unsigned long seconds = top->rows_span_ns / NS_PER_SECOND;
    if (top->latest_only && !top->is_drained)
        text_printf(line, "latest %s", text_duration(top->rows_span_ns, false).text);
    else
        text_printf(line, "over %lu:%02lu:%02lu", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

static void summary_put(const struct top *top, struct buffer *line)
{
    line_put(line, INK_ACCENT, " xrayctl top");
    line_separate(line);
    if (top->is_paused) {
        line_put(line, INK_CURSOR, " PAUSED ");
        line_separate(line);
    }
    scope_put(top, line);
    char progress[PROGRESS_TEXT_BYTES];
    if (!top->is_drained && progress_board_read(top->options->progress_board, progress)) {
        line_separate(line);
        line_put(line, INK_WARNING, progress);
    }
    if (top->rows.has_rates) {
        line_separate(line);
        text_printf(line, "%s calls/s", rate_text(top->rows.rate).text);
        line_separate(line);
        span_put(top, line);
    }
    line_separate(line);
    line_put(line, INK_DIM, "by ");
    text_put(line, column_names[top->rows.sort]);
}

static void setting_put(struct buffer *line, const char *label, const char *value)
{
    if (!value || value[0] == '\0')
        return;
    line_put(line, INK_DIM, label);
    text_name(line, value);
    line_separate(line);
}

/* All that keeps the figures from being the whole truth. */
static void caveats_put(struct top *top, struct buffer *line)
{
    const struct watched *chosen = watch_chosen(&top->watch);
    text_char(line, ' ');
    setting_put(line, "filter ", top->request.filter);
    setting_put(line, "search ", top->search);
    if (top->rows.muted_count > 0) {
        line_ink(line, INK_WARNING);
        text_printf(line, "%zu muted", top->rows.muted_count);
        line_separate(line);
    }
    if (losses_sum(&chosen->losses).gaps > 0) {
        line_ink(line, INK_ALARM);
        losses_describe(&chosen->losses, line);
        if (!top->options->file)
            text_printf(line, ", last at %.8s", text_time_of_day(chosen->last_loss_ns).text);
    }
}

static void cursor_settle(struct cursor *cursor, size_t count, size_t height)
{
    if (cursor->line >= count)
        cursor->line = count > 0 ? count - 1 : 0;
    if (cursor->first_shown + height > count)
        cursor->first_shown = count > height ? count - height : 0;
    if (cursor->first_shown > cursor->line)
        cursor->first_shown = cursor->line;
    if (cursor->first_shown + height <= cursor->line)
        cursor->first_shown = cursor->line + 1 - height;
}

static const char *emptiness_cause(const struct top *top)
{
    if (top->rows.count > 0)
        return "  No function's name contains that text. Esc clears the search.";
    if (top->is_drained)
        return top->request.filter ? "  No call passed the filter." : "  No call ended.";
    if (top->options->file)
        return "  Reading the trace...";
    if (!top->watch.all.next)
        return "  Waiting for a traced program to start...";
    return top->request.filter ? "  Waiting for a call that passes the filter..."
                               : "  Waiting for a call to end...";
}

static void table_draw(struct top *top, int height, struct buffer *line)
{
    struct top_rows *rows = &top->rows;
    struct cursor *cursor = &top->row_cursor;
    rows_put_heading(rows, COLS, line);
    line_draw(top, LINES_ABOVE - 1, line, INK_PLAIN);
    cursor_settle(cursor, rows->matching, (size_t)height);
    for (int y = 0; y < height && cursor->first_shown + y < rows->matching; y++) {
        size_t index = cursor->first_shown + y;
        rows_put_row(rows, &rows->items[index], COLS, line);
        line_draw(top, LINES_ABOVE + y, line, index == cursor->line ? INK_CURSOR : INK_PLAIN);
    }
    if (rows->matching == 0) {
        line_put(line, INK_DIM, emptiness_cause(top));
        line_draw(top, LINES_ABOVE + 1, line, INK_PLAIN);
    }
}

static void sheet_draw(struct top *top, int height, struct buffer *line)
{
    static const char *const headings[] = {
        [PAGE_FUNCTION] = " FUNCTION", [PAGE_PROCESSES] = PROCESSES_HEADING, [PAGE_KEYS] = " KEYS"};
    const struct sheet *sheet = &top->sheet;
    struct cursor *cursor = &top->sheet_cursor;
    text_put(line, headings[top->page]);
    line_draw(top, LINES_ABOVE - 1, line, INK_BAR);
    cursor_settle(cursor, sheet->count, (size_t)height);
    for (int y = 0; y < height && cursor->first_shown + y < sheet->count; y++) {
        size_t index = cursor->first_shown + y, offset = sheet->lines[index].offset;
        bool is_marked = index == cursor->line && (index > 0 || top->page == PAGE_PROCESSES);
        terminal_draw(&top->terminal, LINES_ABOVE + y, sheet->text.data + offset,
                      sheet->text.size - offset, is_marked ? INK_CURSOR : INK_PLAIN);
    }
}

/* Wraps the daemon's message into the rows above the last, and returns how many it took. */
static int notice_draw(const struct top *top, const char *text, enum ink ink, struct buffer *line)
{
    struct buffer lines = {0};
    int count = 0;
    for (size_t room = COLS > 20 ? (size_t)COLS - 2 : 18; *text && count < LINES / 4; count++) {
        size_t size = strnlen(text, room + 1);
        const char *space = size > room ? memrchr(text, ' ', size) : NULL;
        size = space ? (size_t)(space - text) + 1 : size;
        text_escaped(&lines, text, size);
        text_char(&lines, '\0');
        text += size;
    }
    const char *next = (const char *)lines.data;
    for (int i = 0; i < count && !lines.failed; i++, next += strlen(next) + 1) {
        text_char(line, ' ');
        line_put(line, ink, next);
        line_draw(top, LINES - LINES_BELOW - count + i, line, INK_PLAIN);
    }
    buffer_release(&lines);
    return count;
}

static int notices_draw(const struct top *top, struct buffer *line)
{
    const struct watch *watch = &top->watch;
    if (top->prompt == PROMPT_FILTER && top->refusal.message[0] != '\0')
        return notice_draw(top, top->refusal.message, INK_ALARM, line);
    if (top->prompt == PROMPT_FILTER)
        return notice_draw(top, "Such as: duration > 5ms && stack ~ \"handle*\"", INK_DIM, line);
    if (top->rows.count == 0 || watch->notice_age_ns < NOTICE_SHOWN_S * NS_PER_SECOND)
        return notice_draw(top, watch->notice, INK_WARNING, line);
    return 0;
}

/* Shows the end of a long input, and marks the character that the daemon refused. */
static void prompt_put(const struct top *top, struct buffer *line)
{
    bool is_filter = top->prompt == PROMPT_FILTER;
    const char *label = is_filter ? " Filter: " : " Search: ";
    const char *input = is_filter ? top->draft : top->search;
    size_t size = strlen(input);
    line_put(line, INK_ACCENT, label);
    for (size_t at = 0, length, column = 1; at < size; at += length, column++) {
        for (length = 1; (input[at + length] & 0xc0) == 0x80; length++)
            continue;
        line_ink(line, is_filter && column == top->refusal.column ? INK_BAR : INK_PLAIN);
        if (size - at + strlen(label) < (size_t)COLS)
            text_escaped(line, input + at, length);
    }
}

static void keys_put(const struct top *top, struct buffer *line)
{
    static const char *const table[] = {"Enter", "open",   "s", "sort",    "/",     "search",
                                        "f",     "filter", "p", "process", "Space", "pause",
                                        "?",     "keys",   "q", "quit",    NULL};
    static const char *const sheet[] = {"Up Down", "move",  "Enter", "open", "Esc", "back",
                                        "Space",   "pause", "q",     "quit", NULL};
    for (const char *const *key = top->page == PAGE_TABLE ? table : sheet; *key; key += 2) {
        text_char(line, ' ');
        line_put(line, INK_ACCENT, key[0]);
        text_printf(line, " %s ", key[1]);
    }
}

void top_draw(struct top *top)
{
    struct buffer line = {0};
    erase();
    summary_put(top, &line);
    line_draw(top, 0, &line, INK_PLAIN);
    caveats_put(top, &line);
    line_draw(top, 1, &line, INK_PLAIN);

    int height = LINES - LINES_ABOVE - LINES_BELOW - notices_draw(top, &line);
    if (height > 0 && top->page == PAGE_TABLE)
        table_draw(top, height, &line);
    else if (height > 0)
        sheet_draw(top, height, &line);

    if (top->prompt == PROMPT_NONE)
        keys_put(top, &line);
    else
        prompt_put(top, &line);
    line_draw(top, LINES - 1, &line, INK_PLAIN);
    curs_set(top->prompt != PROMPT_NONE);
    refresh();
    buffer_release(&line);
}
