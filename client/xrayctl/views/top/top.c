#include "xrayctl/views/top/top.h"

#include "subscriber/clock.h"
#include "xrayctl/base/progress.h"

/* A resize that comes just before the wait does not interrupt it. */
enum { WAIT_MAX_MS = 500 };
enum { PROGRESS_REFRESH_MS = 100 };

static void top_fill_sheet(struct top *top)
{
    if (top->page == PAGE_FUNCTION)
        sheet_of_function(&top->sheet, top->opened, &top->rows, &top->watch, COLS);
    else if (top->page == PAGE_PROCESSES)
        sheet_of_processes(&top->sheet, &top->watch);
    else if (top->page == PAGE_KEYS)
        sheet_of_keys(&top->sheet);
}

void top_open(struct top *top, enum page page)
{
    top->page = page;
    top->sheet_cursor = (struct cursor){0};
    top_fill_sheet(top);
    for (size_t i = top->sheet.count; i-- > 0;)
        if (top->sheet.lines[i].symbol)
            top->sheet_cursor.line = i;
}

/* The screen scrolls as far as it can, since the tree comes below the call. */
void top_toggle_call(struct top *top, uint64_t start_ns)
{
    top->sheet.opened_call_ns = top->sheet.opened_call_ns == start_ns ? 0 : start_ns;
    top_fill_sheet(top);
    for (size_t i = top->sheet.count; i-- > 0;)
        if (top->sheet.lines[i].call_ns == start_ns)
            top->sheet_cursor = (struct cursor){i, i};
}

void top_arrange(struct top *top)
{
    rows_arrange(&top->rows, top->search);
    top->row_cursor = (struct cursor){0};
}

/* A file is read at our own speed, which says nothing about the program's. */
static struct rows_source top_rows_source(struct top *top)
{
    struct watch *watch = &top->watch;
    uint64_t span_ns = top->is_drained ? watch->overall_ns : watch->latest_ns;
    return (struct rows_source){

        .latest_only = top->latest_only && !top->is_drained && !top->options->file,
        .rates_are_overall = top->is_drained,
        .rate_span_ns = top->options->file ? 0 : span_ns,
    };
}

/* Once the user has moved the cursor, it stays with its function while rows change places. */
void top_refresh(struct top *top)
{
    struct top_rows *rows = &top->rows;
    size_t line = top->row_cursor.line;
    const struct symbol *followed =
        line > 0 && line < rows->matching ? rows->items[line].symbol : NULL;
    struct rows_source source = top_rows_source(top);
    struct model scratch[2];
    const struct watched *chosen = watch_chosen(&top->watch);
    source.overall = watch_figures(&top->watch, chosen, PERIOD_OVERALL, &scratch[0]);
    source.latest = watch_figures(&top->watch, chosen, PERIOD_LATEST, &scratch[1]);
    rows_fill(rows, &source);
    model_release(&scratch[0]);
    model_release(&scratch[1]);
    rows_arrange(rows, top->search);
    top->rows_span_ns = source.latest_only ? top->watch.latest_ns : top->watch.overall_ns;
    const struct top_row *row = followed ? rows_find(rows, followed) : NULL;
    if (row)
        top->row_cursor.line = (size_t)(row - rows->items);
    top_fill_sheet(top);
}

bool top_apply_filter(struct top *top)
{
    if (!source_set_filter(top->source, &top->request, top->draft, &top->refusal))
        return false;
    top->handlers.refusal = &top->late_refusal;
    watch_clear(&top->watch);
    top->is_drained = top->is_paused = false;
    top_refresh(top);
    return true;
}

/* Goes back to the filter of the command line, and shows the other at the prompt with its fault. */
static void top_withdraw_filter(struct top *top)
{
    struct refusal refusal = top->late_refusal;
    const char *first = top->options->request.filter;
    top->late_refusal = (struct refusal){0};
    snprintf(top->draft, sizeof top->draft, "%s", top->request.filter ? top->request.filter : "");
    if (source_set_filter(top->source, &top->request, first ? first : "", &top->refusal))
        watch_clear(&top->watch);
    top->handlers.refusal = NULL;
    top->refusal = refusal;
    top->prompt = PROMPT_FILTER;
    top->watch.has_news = true;
    top_open(top, PAGE_TABLE);
    top_refresh(top);
}

/* Returns whether the screen needs drawing. */
static bool top_take_keys(struct top *top)
{
    bool has_taken = false;
    for (int key; !top->is_quitting && (key = getch()) != ERR; has_taken = true)
        top_press(top, key);
    return has_taken;
}

static bool top_progress_is_due(struct top *top)
{
    if (!top->options->file || top->is_drained || clock_now_ms() < top->progress_due_ms)
        return false;
    top->progress_due_ms = clock_now_ms() + PROGRESS_REFRESH_MS;
    return true;
}

static void top_loop(struct top *top)
{
    top_draw(top);
    while (!top->is_quitting &&
           terminal_wait(&top->terminal, source_fd(top->source), WAIT_MAX_MS)) {
        enum source_state state = source_step(top->source);
        if (state == SOURCE_STOPPED)
            return;
        if (top->late_refusal.message[0])
            top_withdraw_filter(top);
        bool has_news = top->watch.has_news || top->is_drained != (state == SOURCE_DRAINED);
        top->watch.has_news = false;
        top->is_drained = state == SOURCE_DRAINED;
        if (has_news && !top->is_paused)
            top_refresh(top);
        if (top_take_keys(top) || has_news || top_progress_is_due(top))
            top_draw(top);
    }
}

static int top_show(const struct options *options, enum column sort)
{
    struct top top = {.options = options, .request = options->request, .rows.sort = sort};

    top.request.view = "stats";
    top.request.paths = top.request.slowest = top.request.trees = true;
    if (!terminal_open(&top.terminal))
        return STATUS_FAILURE;

    int status = STATUS_OK;
    top.handlers = watch_init(&top.watch, !options->file);
    top.source = source_open(options, &top.request, &top.handlers, &status);
    if (top.source)
        top_loop(&top);
    terminal_restore(&top.terminal);
    if (top.source)
        status = source_close(top.source);
    terminal_close(&top.terminal);
    if (status != STATUS_OK && top.watch.notice[0] != '\0')
        message("%s", top.watch.notice);

    watch_release(&top.watch);
    rows_release(&top.rows);
    sheet_release(&top.sheet);

    return status;
}

int top_run(const struct options *options, enum column sort)
{
    struct options with_board = *options;
    with_board.progress_board = progress_board_new();
    int status = top_show(&with_board, sort);
    progress_board_free(with_board.progress_board);
    return status;
}
