#include <inttypes.h>

#include "xrayctl/views/web/report_parts.h"

enum { PAGE_ROWS = 100 };

static uint64_t sort_value(const struct summary *summary, const char *column)
{
    if (strcmp(column, "name") == 0)
        return 0;
    if (strcmp(column, "count") == 0)
        return summary->figures.count;
    if (strcmp(column, "total") == 0)
        return summary->figures.total_ns;
    if (strcmp(column, "p50") == 0)
        return summary_percentile(summary, 50);
    if (strcmp(column, "p99") == 0)
        return summary_percentile(summary, 99);
    return strcmp(column, "max") == 0 ? summary->figures.max_ns : summary->figures.self_ns;
}

static void put_latency(struct buffer *out, const struct summary *summary)
{
    json_key_u64(out, "count", summary->figures.count);
    json_key_u64(out, "p50", summary_percentile(summary, 50));
    json_key_u64(out, "p99", summary_percentile(summary, 99));
    json_key_u64(out, "max", summary->figures.max_ns);
}

static void put_row(struct report *report, const struct summary *summary)
{
    struct buffer *out = report->out;
    report_key_name(report, summary->symbol);
    json_key_string(out, "full_name", summary->symbol->name);
    if (summary->muted_ns > 0)
        report_key_ms(report, "muted_ms", summary->muted_ns);
    else
        json_key_string(out, "muted_ms", NULL);
    json_key_u64(out, "self", summary->figures.self_ns);
    json_key_u64(out, "total", summary->figures.total_ns);
    json_key_u64(out, "min", summary->figures.min_ns);
    json_key_u64(out, "p90", summary_percentile(summary, 90));
    put_latency(out, summary);
}

static struct ranking rank_functions(const struct report *report)
{
    struct ranking ranking = {0};
    const struct summary *summary;
    for (size_t at = 0; (summary = id_map_next(&report->digest.summaries, &at));) {
        const struct symbol *symbol = summary->symbol;
        if (strcasestr(symbol->name, report->query->search))
            ranking_add(&ranking, (struct rank){sort_value(summary, report->query->sort),
                                                symbol->name, symbol->id, summary});
    }
    ranking_sort(&ranking);
    return ranking;
}

void report_table(struct report *report)
{
    struct ranking ranking = rank_functions(report);
    size_t offset = report->query->offset;
    if (offset >= ranking.count)
        offset = ranking.count > 0 ? (ranking.count - 1) / PAGE_ROWS * PAGE_ROWS : 0;
    text_printf(report->out,
                ",\"table\":{\"count\":%zu,\"offset\":%zu,\"page_size\":%d,\"self\":%" PRIu64
                ",\"rows\":[",
                ranking.count, offset, PAGE_ROWS, report->digest.self_ns);
    for (size_t i = offset; i < ranking.count && i < offset + PAGE_ROWS; i++) {
        report_element(report, ranking.ranks[i].id);
        put_row(report, ranking.ranks[i].item);
        text_char(report->out, '}');
    }
    text_put(report->out, "]}");

    const struct id_map *symbols = &report->digest.history->roster.symbols;
    report->chosen = id_map_get(symbols, report->query->function);
    if (!report->chosen && ranking.count > 0)
        report->chosen = id_map_get(symbols, ranking.ranks[0].id);
    ranking_release(&ranking);
}

static void put_point(struct report *report, const struct slice *slice)
{
    struct summary summary = {0};
    const struct sample *sample;
    for (size_t at = 0; (sample = id_map_next(&slice->samples, &at));) {
        if (sample->symbol == report->chosen && digest_covers(&report->digest, sample->member))
            summary_add(&summary, sample);
    }
    if (summary.figures.count > 0) {
        report_element(report, slice->start_ns);
        report_key_ms(report, "start_ms", slice->start_ns);
        report_key_ms(report, "end_ms", slice->end_ns);
        put_latency(report->out, &summary);
        text_char(report->out, '}');
    }
    histogram_release(&summary.histogram);
}

static void put_timeline(struct report *report, const struct timeline *timeline)
{
    double bin_ms = (double)(UINT64_C(1) << timeline->shift) / NS_PER_MS;
    for (uint64_t i = 0; i <= timeline->last - timeline->first; i++) {
        const struct summary *bin = timeline_bin(timeline, timeline->first + i);
        if (bin->figures.count == 0)
            continue;
        report_next(report);
        text_printf(report->out, "{\"start_ms\":%.6f,\"end_ms\":%.6f", bin_ms * (double)i,
                    bin_ms * (double)(i + 1));
        put_latency(report->out, bin);
        text_char(report->out, '}');
    }
}

static void put_series(struct report *report)
{
    if (dashboard_is_timed(report->dashboard)) {
        for (size_t i = 0; i < report->digest.slice_count; i++)
            put_point(report, &report->digest.slices[i]);
        return;
    }
    const struct timeline *timeline = dashboard_timeline(report->dashboard, report->chosen);
    if (timeline)
        put_timeline(report, timeline);
}

static void put_buckets(struct report *report, const struct histogram *histogram)
{
    for (uint32_t i = 0; i < histogram->width; i++) {
        if (histogram->counts[i] == 0)
            continue;
        report_next(report);
        text_printf(report->out, "[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]",
                    histogram_bucket_low(histogram->first + i),
                    histogram_bucket_high(histogram->first + i), histogram->counts[i]);
    }
}

void report_chosen(struct report *report)
{
    if (!report->chosen) {
        json_key_string(report->out, "chosen", NULL);
        return;
    }
    const struct summary idle = {.symbol = report->chosen};
    const struct summary *found = id_map_get(&report->digest.summaries, report->chosen->id);
    const struct summary *summary = found ? found : &idle;
    text_put(report->out, ",\"chosen\":{\"series\":[");
    put_series(report);
    text_char(report->out, ']');
    json_key_string(report->out, "series_refused", report->dashboard->rereading.refusal.message);
    text_put(report->out, ",\"histogram\":[");
    put_buckets(report, &summary->histogram);
    text_char(report->out, ']');
    report_key_id(report, "id", report->chosen->id);
    put_row(report, summary);
    text_char(report->out, '}');
}

static void put_call(struct report *report, const struct exhibit *call)
{
    report_element(report, call->serial);
    report_key_name(report, call->stack[call->depth - 1]);
    text_printf(report->out, "%s,\"stack\":[", call->keys);
    for (size_t i = 0; i + 1 < call->depth; i++) {
        report_next(report);
        json_put_string(report->out, short_names_get(&report->names, call->stack[i]->name));
    }
    text_put(report->out, "]}");
}

static struct podium slowest_calls(const struct report *report)
{
    const struct digest *digest = &report->digest;
    bool of_chosen = report->query->calls_of_chosen && report->chosen;
    const struct timeline *timeline =
        of_chosen ? rereading_find(&report->dashboard->rereading, report->chosen) : NULL;
    if (timeline && timeline->used)
        return timeline->slowest;
    struct podium podium = {0};
    for (size_t i = 0; i < digest->slice_count; i++) {
        const struct sample *sample;
        for (size_t at = 0; (sample = id_map_next(&digest->slices[i].samples, &at));) {
            if (sample->slowest && digest_covers(digest, sample->member) &&
                (!of_chosen || sample->symbol == report->chosen))
                podium_offer(&podium, sample->slowest);
        }
    }
    return podium;
}

void report_calls(struct report *report)
{
    struct podium podium = slowest_calls(report);
    text_put(report->out, ",\"calls\":[");
    for (size_t i = 0; i < PODIUM_PLACES && podium.calls[i]; i++)
        put_call(report, podium.calls[i]);
    text_char(report->out, ']');
}
