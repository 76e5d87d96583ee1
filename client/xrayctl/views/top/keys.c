#include "xrayctl/views/top/top.h"

#include "proto/base/utf8.h"

#include <limits.h>

enum { CONTROL_L = 12, CONTROL_U = 21, ESCAPE = 27, DELETE = 127 };

/* Terminals disagree about these keys, and people about the arrows. */
static int key_usual(int key, bool is_typing)
{
    if (key == '\r' || key == KEY_ENTER)
        return '\n';
    if (key == '\b' || key == DELETE)
        return KEY_BACKSPACE;
    if (!is_typing && (key == 'j' || key == 'k'))
        return key == 'j' ? KEY_DOWN : KEY_UP;
    return key;
}

static void input_edit(char input[INPUT_BYTES], int key)
{
    size_t size = strlen(input);
    if (key == CONTROL_U) {
        size = 0;
    } else if (key == KEY_BACKSPACE) {
        while (size > 0 && (input[--size] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key <= UCHAR_MAX && size + 1 < INPUT_BYTES) {
        input[size++] = (char)key;
    }
    input[size] = '\0';
}

static void search_press(struct top *top, int key)
{
    if (key == '\n' || key == ESCAPE)
        top->prompt = PROMPT_NONE;
    input_edit(top->search, key == ESCAPE ? CONTROL_U : key);
    top_arrange(top);
}

static void filter_press(struct top *top, int key)
{
    top->refusal = (struct refusal){0};
    if (key == ESCAPE || (key == '\n' && top_apply_filter(top)))
        top->prompt = PROMPT_NONE;
    input_edit(top->draft, key);
}

static bool cursor_press(struct cursor *cursor, int key)
{
    size_t height = LINES > LINES_ABOVE + LINES_BELOW ? LINES - LINES_ABOVE - LINES_BELOW : 1;
    size_t step = key == KEY_UP || key == KEY_DOWN ? 1 : height;
    if (key == KEY_UP || key == KEY_PPAGE)
        cursor->line -= step < cursor->line ? step : cursor->line;
    else if (key == KEY_DOWN || key == KEY_NPAGE)
        cursor->line += step;
    else if (key == KEY_HOME || key == KEY_END)
        cursor->line = key == KEY_HOME ? 0 : INT_MAX;
    else
        return false;
    return true;
}

static void top_move(struct top *top, int key)
{
    bool is_table = top->page == PAGE_TABLE;
    struct cursor *cursor = is_table ? &top->row_cursor : &top->sheet_cursor;
    size_t count = is_table ? top->rows.matching : top->sheet.count;
    if (cursor_press(cursor, key) && cursor->line >= count)
        cursor->line = count > 0 ? count - 1 : 0;
}

static void top_sort(struct top *top, enum column column)
{
    top->rows.sort = column;
    top_arrange(top);
    top_open(top, PAGE_TABLE);
}

static void top_sort_beside(struct top *top, int step)
{
    enum column column = top->rows.sort;
    do
        column = (column + COLUMN_COUNT + step) % COLUMN_COUNT;
    while ((column == COLUMN_RATE && !top->rows.has_rates) ||
           (column >= COLUMN_RUNNING && column < COLUMN_NAME && !top->rows.has_waits));
    top_sort(top, column);
}

/* For a change that needs other figures than those on the screen. */
static void top_resume(struct top *top)
{
    top->is_paused = false;
    top_refresh(top);
}

static void top_open_function(struct top *top, const struct symbol *symbol)
{
    top->opened = symbol;
    top_open(top, PAGE_FUNCTION);
}

static void top_enter(struct top *top)
{
    size_t line = top->sheet_cursor.line;
    if (top->page == PAGE_TABLE) {
        if (top->row_cursor.line < top->rows.matching)
            top_open_function(top, top->rows.items[top->row_cursor.line].symbol);
    } else if (top->page == PAGE_PROCESSES && line < top->sheet.count) {
        top->watch.chosen = top->sheet.lines[line].process_id;
        top->row_cursor = (struct cursor){0};
        top_open(top, PAGE_TABLE);
        top_resume(top);
    } else if (line < top->sheet.count && top->sheet.lines[line].symbol) {
        top_open_function(top, top->sheet.lines[line].symbol);
    } else if (line < top->sheet.count && top->sheet.lines[line].call_ns > 0) {
        top_toggle_call(top, top->sheet.lines[line].call_ns);
    }
}

static void top_back(struct top *top)
{
    if (top->page == PAGE_TABLE)
        search_press(top, ESCAPE);
    top_open(top, PAGE_TABLE);
}

static void top_ask(struct top *top, enum prompt prompt)
{
    const char *filter = top->request.filter ? top->request.filter : "";
    utf8_copy(top->draft, sizeof top->draft, filter, strlen(filter));
    top->prompt = prompt;
    top_open(top, PAGE_TABLE);
}

static void command_press(struct top *top, int key)
{
    switch (key) {
    case '\n':
        top_enter(top);
        break;
    case ESCAPE:
    case KEY_BACKSPACE:
        top_back(top);
        break;
    case 's':
    case '>':
    case KEY_RIGHT:
        top_sort_beside(top, 1);
        break;
    case '<':
    case KEY_LEFT:
        top_sort_beside(top, -1);
        break;
    case 't':
        top_sort(top, top->rows.sort == COLUMN_TOTAL ? COLUMN_SELF : COLUMN_TOTAL);
        break;
    case '/':
    case 'f':
        top_ask(top, key == '/' ? PROMPT_SEARCH : PROMPT_FILTER);
        break;
    case 'p':
        top_open(top, PAGE_PROCESSES);
        break;
    case '?':
    case 'h':
        top_open(top, PAGE_KEYS);
        break;
    case 'w':
        top->latest_only = !top->latest_only;
        top_resume(top);
        break;
    case 'r':
        if (!top->is_drained)
            watch_reset(&top->watch);
        top_resume(top);
        break;
    case ' ':
        if (top->is_paused)
            top_resume(top);
        else
            top->is_paused = true;
        break;
    case 'q':
        top->is_quitting = true;
        break;
    default:
        top_move(top, key);
    }
}

void top_press(struct top *top, int key)
{
    key = key_usual(key, top->prompt != PROMPT_NONE);
    if (key == KEY_RESIZE || key == CONTROL_L)
        clearok(curscr, true);
    else if (top->prompt == PROMPT_SEARCH)
        search_press(top, key);
    else if (top->prompt == PROMPT_FILTER)
        filter_press(top, key);
    else
        command_press(top, key);
}
