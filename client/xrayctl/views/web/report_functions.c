#include <inttypes.h>
#include <stdlib.h>

#include "proto/base/histogram.h"
#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"
#include "xrayctl/views/web/report_parts.h"

enum { PAGE_ROWS = 100 };

static void put_latency(struct buffer *out, const struct figures *figures)
{
    json_key_u64(out, "count", figures->count);
    json_key_u64(out, "p50", figures_value(figures, FIGURE_P50));
    json_key_u64(out, "p99", figures_value(figures, FIGURE_P99));
    json_key_u64(out, "max", figures->max_ns);
}

static void put_row(struct report *report, const struct symbol *symbol,
                    const struct figures *figures)
{
    struct buffer *out = report->out;
    report_key_name(report, symbol);
    report_key_text(out, "full_name", symbol->label);
    if (figures->muted_ns > 0)
        report_key_ms(report, "muted_ms", figures->muted_ns);
    else
        json_key_string(out, "muted_ms", NULL);
    json_key_u64(out, "observed_ns", range_observed_ns(&report->range, symbol));
    json_key_u64(out, "self", figures->self_ns);
    json_key_u64(out, "total", figures_value(figures, FIGURE_TOTAL));
    json_key_u64(out, "min", figures->min_ns);
    json_key_u64(out, "p90", figures_value(figures, FIGURE_P90));
    put_latency(out, figures);
}

static enum figure sort_figure(const char *name)
{
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (strcmp(name, figure_names[figure]) == 0)
            return figure;
    return FIGURE_SELF;
}

struct rated_row {
    struct model_row *row;
    double rate;
    size_t place; /* In the order of counts, which settles ties. */
};

static int compare_rates(const void *left, const void *right)
{
    const struct rated_row *a = left, *b = right;
    if (a->rate != b->rate)
        return a->rate > b->rate ? -1 : 1;
    return COMPARE(a->place, b->place);
}

/* Programs may have run for different times, so the most calls need not be the most a second. */
static void sort_by_rate(struct range *range)
{
    struct model *model = &range->model;
    struct rated_row *rated = allocated(calloc(model->row_count + 1, sizeof *rated));
    for (size_t i = 0; i < model->row_count; i++) {
        struct model_row *row = model->rows[i];
        uint64_t observed_ns = range_observed_ns(range, row->key.symbol);
        rated[i] =
            (struct rated_row){row, (double)row->figures.count / (double)(observed_ns + 1), i};
    }
    qsort(rated, model->row_count, sizeof *rated, compare_rates);
    for (size_t i = 0; i < model->row_count; i++)
        model->rows[i] = rated[i].row;
    free(rated);
}

/*
 * The reader's function stays as long as the filter and the process have it at any time. Otherwise
 * it is the one that the page showed last, while that has calls, and then the table's first.
 */
static const struct symbol *choose(const struct report *report, const struct model_row **rows)
{
    const struct range *range = &report->range;
    const struct symbol *wanted = id_map_get(&range->names->symbols, report->query->function);
    if (wanted && (model_find(&range->model, wanted) || range_ever_has(range, wanted)))
        return wanted;
    const struct symbol *last = id_map_get(&range->names->symbols, report->query->fallback);
    const struct model_row *row = last ? model_find(&range->model, last) : NULL;
    while ((!row || row->figures.count == 0) && *rows)
        row = *rows++;
    return row ? row->key.symbol : NULL;
}

void report_table(struct report *report)
{
    struct model *model = &report->range.model;
    enum figure figure = sort_figure(report->query->sort);
    model_sort(model, figure);
    if (figure == FIGURE_CALLS && collector_is_timed(report->collector))
        sort_by_rate(&report->range);
    const struct model_row **rows = allocated(calloc(model->row_count + 1, sizeof(void *)));
    size_t count = 0;
    for (size_t i = 0; i < model->row_count; i++)
        if (strcasestr(model->rows[i]->key.symbol->label, report->query->search))
            rows[count++] = model->rows[i];

    report->chosen = choose(report, rows);
    size_t offset = report->query->offset;
    for (size_t i = 0; report->query->reveal && i < count; i++)
        if (rows[i]->key.symbol == report->chosen)
            offset = i / PAGE_ROWS * PAGE_ROWS;
    if (offset >= count)
        offset = count > 0 ? (count - 1) / PAGE_ROWS * PAGE_ROWS : 0;
    json_object_begin(report->out, "table");
    json_key_u64(report->out, "count", count);
    json_key_u64(report->out, "offset", offset);
    json_key_u64(report->out, "page_size", PAGE_ROWS);
    json_key_u64(report->out, "self", report->totals.self_ns);
    json_array_begin(report->out, "rows");
    for (size_t i = offset; i < count && i < offset + PAGE_ROWS; i++) {
        report_element(report, rows[i]->key.symbol->id);
        put_row(report, rows[i]->key.symbol, &rows[i]->figures);
        json_object_end(report->out);
    }
    json_array_end(report->out);
    json_object_end(report->out);
    free(rows);
}

static void put_point(struct report *report, const struct slice *slice)
{
    struct figures figures = {0};
    for (size_t i = 0; i < slice->model.row_count; i++) {
        const struct model_row *row = slice->model.rows[i];
        if (row->key.symbol == report->chosen && range_covers(&report->range, row->key.process))
            figures_add(&figures, &row->figures);
    }
    if (figures.count > 0) {
        report_element(report, slice->start_ns);
        report_key_ms(report, "start_ms", slice->start_ns);
        report_key_ms(report, "end_ms", slice->end_ns);
        put_latency(report->out, &figures);
        json_object_end(report->out);
    }
    figures_release(&figures);
}

static void put_buckets(struct report *report, const struct figures *figures)
{
    for (size_t i = 0; i < figures->bucket_count; i++) {
        struct bucket bucket = figures_bucket(figures, i);
        json_key_printf(report->out, NULL, "[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
                        histogram_bucket_low(bucket.number), histogram_bucket_high(bucket.number),
                        bucket.count);
    }
}

void report_chosen(struct report *report)
{
    if (!report->chosen) {
        json_key_string(report->out, "chosen", NULL);
        return;
    }
    const struct model_row *row = model_find(&report->range.model, report->chosen);
    const struct figures *figures = row ? &row->figures : &(struct figures){0};
    json_object_begin(report->out, "chosen");
    json_array_begin(report->out, "series");
    for (size_t i = 0; i < report->range.slice_count; i++)
        put_point(report, &report->range.slices[i]);
    json_array_end(report->out);
    json_array_begin(report->out, "histogram");
    put_buckets(report, figures);
    json_array_end(report->out);
    report_key_id(report, "id", report->chosen->id);
    put_row(report, report->chosen, figures);
    json_object_end(report->out);
}
