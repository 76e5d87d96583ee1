#include <inttypes.h>
#include <stdlib.h>

#include "proto/base/histogram.h"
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

void report_table(struct report *report)
{
    struct model *model = &report->range.model;
    model_sort(model, sort_figure(report->query->sort));
    const struct model_row **rows = allocated(calloc(model->row_count + 1, sizeof(void *)));
    size_t count = 0;
    for (size_t i = 0; i < model->row_count; i++)
        if (strcasestr(model->rows[i]->key.symbol->label, report->query->search))
            rows[count++] = model->rows[i];

    report->chosen = id_map_get(&report->range.names->symbols, report->query->function);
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

    if (!report->chosen && count > 0)
        report->chosen = rows[0]->key.symbol;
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
