#include "xrayctl/views/top/rows.h"

#include "xrayctl/base/message.h"
#include "xrayctl/views/top/terminal.h"

#include <stdio.h>
#include <stdlib.h>

enum { RATE_SECONDS = 1000, SHARE_FROM_WIDTH = 76, BAR_FROM_WIDTH = 130, BAR_WIDTH = 10 };

const char *const column_names[COLUMN_COUNT + 1] = {"self",    "total",     "calls", "rate",
                                                    "p50",     "p99",       "max",   "running",
                                                    "blocked", "preempted", "name",  NULL};

/* A column is left out of a screen narrower than `from_width`, unless it is the sorted one. */
static const struct {
    const char *heading;
    int width, from_width;
} columns[COLUMN_NAME] = {
    [COLUMN_SELF] = {"SELF", 7, 40},        [COLUMN_TOTAL] = {"TOTAL", 7, 56},
    [COLUMN_CALLS] = {"CALLS", 11, 100},    [COLUMN_RATE] = {"CALLS/S", 7, 64},
    [COLUMN_P50] = {"P50", 7, 76},          [COLUMN_P99] = {"P99", 7, 48},
    [COLUMN_MAX] = {"MAX", 7, 76},          [COLUMN_RUNNING] = {"RUNNING", 7, 140},
    [COLUMN_BLOCKED] = {"BLOCKED", 7, 110}, [COLUMN_PREEMPTED] = {"PREEMPT", 7, 120},
};

static uint64_t rate_of(const struct rows_source *source, const struct model_row *row)
{
    if (source->rate_span_ns == 0)
        return 0;
    const struct model_row *counted =
        source->rates_are_overall ? row : model_find_key(source->latest, row->key);
    uint64_t count = counted ? counted->figures.count : 0;
    return (uint64_t)((__uint128_t)count * RATE_SECONDS * NS_PER_SECOND / source->rate_span_ns);
}

void rows_fill(struct top_rows *rows, const struct rows_source *source)
{
    const struct model *model = source->latest_only ? source->latest : source->overall;
    rows->items = allocated(reallocarray(rows->items, model->row_count + 1, sizeof *rows->items));
    rows->count = rows->self_ns = rows->rate = 0;
    rows->muted_count = model_count_muted(source->overall);
    rows->has_waits = false;
    rows->has_rates = source->rate_span_ns > 0;
    for (size_t i = 0; i < model->row_count; i++) {
        const struct model_row *row = model->rows[i];
        const struct model_row *overall =
            source->latest_only ? model_find_key(source->overall, row->key) : row;
        const struct figures *figures = &row->figures;
        if (figures->count == 0)
            continue;
        rows->items[rows->count] = (struct top_row){
            .symbol = row->key.symbol,
            .values = {figures->self_ns, figures_value(figures, FIGURE_TOTAL), figures->count,
                       rate_of(source, row), figures_value(figures, FIGURE_P50),
                       figures_value(figures, FIGURE_P99), figures->max_ns,
                       figures_value(figures, FIGURE_RUNNING),
                       figures_value(figures, FIGURE_BLOCKED),
                       figures_value(figures, FIGURE_PREEMPTED)},
            .has_waits = figures_waits(figures).is_known,
            .is_unsplit = figures_waits(figures).unsplit_ns > 0,
            .ticks = row->key.ticks,
            .is_muted = overall && overall->figures.muted_ns > 0,
        };
        rows->has_waits |= figures_waits(figures).is_known;
        rows->self_ns += figures->self_ns;
        rows->rate += rows->items[rows->count++].values[COLUMN_RATE];
    }
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct top_row *a = left, *b = right;
    enum column sort = *(const enum column *)context;
    if (sort != COLUMN_NAME && a->values[sort] != b->values[sort])
        return a->values[sort] < b->values[sort] ? 1 : -1;
    return strcmp(a->symbol->label, b->symbol->label);
}

void rows_arrange(struct top_rows *rows, const char *search)
{
    rows->matching = 0;
    for (size_t i = 0; i < rows->count; i++) {
        struct top_row row = rows->items[i];
        if (strcasestr(row.symbol->label, search)) {
            rows->items[i] = rows->items[rows->matching];
            rows->items[rows->matching++] = row;
        }
    }
    if (rows->matching > 0)
        qsort_r(rows->items, rows->matching, sizeof *rows->items, compare_rows, &rows->sort);
}

void rows_release(struct top_rows *rows)
{
    free(rows->items);

    short_names_release(&rows->labels);
}

const struct top_row *rows_find(const struct top_rows *rows, const struct symbol *symbol)
{
    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i].symbol == symbol)
            return &rows->items[i];
    return NULL;
}

struct short_text rate_text(uint64_t rate)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    double value = (double)rate / RATE_SECONDS;
    size_t prefix = 0;
    for (; value >= 999.5; prefix++)
        value /= 1000;
    struct short_text text;
    (void)snprintf(text.text, sizeof text.text, "%.*f%s", rate > 0 && value < 99.95 ? 1 : 0, value,
                   prefixes[prefix]);
    return text;
}

static bool column_is_shown(const struct top_rows *rows, enum column column, int width)
{
    if ((column == COLUMN_RATE && !rows->has_rates) ||
        (column >= COLUMN_RUNNING && !rows->has_waits))
        return false;
    if (column == COLUMN_CALLS && !rows->has_rates)
        return column == rows->sort || width >= columns[COLUMN_RATE].from_width;
    return column == rows->sort || width >= columns[column].from_width;
}

static int column_width(const struct top_rows *rows, enum column column, int width)
{
    bool is_time = column != COLUMN_CALLS && column != COLUMN_RATE;
    bool ticks = is_time && rows->count > 0 && rows->items[0].ticks;
    int gap = width >= columns[COLUMN_CALLS].from_width ? 2 : 1;
    return gap + (ticks ? (int)strlen("1.50k ticks") : columns[column].width);
}

void rows_put_heading(const struct top_rows *rows, int width, struct buffer *line)
{
    line_ink(line, INK_BAR);
    if (width >= SHARE_FROM_WIDTH)
        text_printf(line, " SELF%%%*s", width >= BAR_FROM_WIDTH ? BAR_WIDTH + 1 : 0, "");
    for (enum column column = 0; column < COLUMN_NAME; column++) {
        if (!column_is_shown(rows, column, width))
            continue;
        line_ink(line, column == rows->sort ? INK_CURSOR : INK_BAR);
        text_printf(line, "%*s", column_width(rows, column, width), columns[column].heading);
    }
    line_put(line, INK_BAR, "  ");
    line_put(line, rows->sort == COLUMN_NAME ? INK_CURSOR : INK_BAR, "FUNCTION");
    line_ink(line, INK_BAR);
    text_spaces(line, (size_t)width);
}

static void share_put(double share, int width, struct buffer *line)
{
    text_printf(line, "%6.1f", 100 * share);
    if (width < BAR_FROM_WIDTH)
        return;
    line_ink(line, INK_ACCENT);
    text_printf(line, " %-*.*s", BAR_WIDTH, (int)(share * BAR_WIDTH + 0.5), "||||||||||");
    line_ink(line, INK_PLAIN);
}

static struct short_text cell_text(const struct top_row *row, enum column column)
{
    if (column == COLUMN_CALLS)
        return text_count(row->values[column]);
    if (column == COLUMN_RATE)
        return rate_text(row->values[column]);
    if (column >= COLUMN_RUNNING && !row->has_waits)
        return (struct short_text){"-"};
    if (column > COLUMN_RUNNING && row->is_unsplit)
        return figures_text_at_least(row->values[column]);
    return text_duration(row->values[column], row->ticks);
}

void rows_put_row(struct top_rows *rows, const struct top_row *row, int width, struct buffer *line)
{
    if (width >= SHARE_FROM_WIDTH)
        share_put(rows->self_ns ? (double)row->values[COLUMN_SELF] / (double)rows->self_ns : 0,
                  width, line);
    for (enum column column = 0; column < COLUMN_NAME; column++) {
        if (!column_is_shown(rows, column, width))
            continue;
        line_ink(line, column == rows->sort ? INK_BOLD : INK_PLAIN);
        text_printf(line, "%*s", column_width(rows, column, width), cell_text(row, column).text);
    }
    line_put(line, INK_WARNING, row->is_muted ? "  [muted] " : "  ");
    text_name(line, short_names_get(&rows->labels, row->symbol->label));
}
