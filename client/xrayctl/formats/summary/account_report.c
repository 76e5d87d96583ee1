#include "xrayctl/formats/summary/account_report.h"

#include <inttypes.h>
#include <stdio.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"

static const enum figure times[] = {FIGURE_TOTAL, FIGURE_SELF, FIGURE_MIN, FIGURE_P50,
                                    FIGURE_P90,   FIGURE_P99,  FIGURE_MAX};
enum { TIME_COUNT = sizeof times / sizeof *times };

static bool shows_thread(const struct model *model)
{
    return model->rules.by & BY_THREAD;
}

static bool shows_group(const struct model *model)
{
    return model->rules.by & BY_GROUP;
}

static bool shows_process(const struct model *model)
{
    return model->rules.by & BY_PID;
}

static bool shows_host(const struct model *model)
{
    return model->row_count > 0 && model->rows[0]->key.process && model->rows[0]->key.process->host;
}

static const char *host_of(const struct model_row *row)
{
    return row->key.process && row->key.process->host ? row->key.process->host : "";
}

struct widths {
    int count, time, host, process;
    int waits; /* 0 if no row has any that are known. */
};

static void widen(int *width, const char *text)
{
    if ((int)strlen(text) > *width)
        *width = (int)strlen(text);
}

static struct widths measure(const struct model *model, size_t count)
{
    struct widths widths = {strlen("count"), strlen("1.00 ms"), strlen("host"), strlen("process"),
                            0};
    for (size_t i = 0; i < count; i++) {
        const struct model_row *row = model->rows[i];
        widen(&widths.count, text_count(row->figures.count).text);
        widen(&widths.time,
              row->key.ticks ? "1.00k ticks" : text_duration(row->figures.total_ns, 0).text);
        widen(&widths.waits, figures_waits(&row->figures).is_known ? "preempted" : "");
        widen(&widths.host, host_of(row));
        widen(&widths.process, row->key.process ? row->key.process->name : "");
    }
    return widths;
}

static void put_heading(struct output *output, const struct model *model, struct widths widths)
{
    struct buffer *out = &output->text;
    output_style(output, STYLE_BOLD);
    text_printf(out, "%*s  ", widths.count, "count");
    for (size_t i = 0; i < TIME_COUNT; i++)
        text_printf(out, "%*s  ", widths.time, figure_names[times[i]]);
    for (enum figure figure = FIGURE_RUNNING; widths.waits && figure <= FIGURE_PREEMPTED; figure++)
        text_printf(out, "%*s  ", widths.waits, figure_names[figure]);
    if (shows_host(model))
        text_column(out, "host", widths.host);
    if (shows_process(model))
        text_printf(out, "%-*s  %7s  ", widths.process, "process", "pid");
    if (shows_thread(model))
        text_printf(out, "%7s  ", "tid");
    text_put(out, shows_group(model) ? "function, and value" : "function");
    output_style(output, STYLE_PLAIN);
    text_char(out, '\n');
}

static void put_cells(struct buffer *out, const struct model *model, const struct model_row *row,
                      struct widths widths)
{
    text_printf(out, "%*s  ", widths.count, text_count(row->figures.count).text);
    for (size_t i = 0; i < TIME_COUNT; i++)
        text_printf(out, "%*s  ", widths.time,
                    text_duration(figures_value(&row->figures, times[i]), row->key.ticks).text);
    struct waits waits = figures_waits(&row->figures);
    for (enum figure figure = FIGURE_RUNNING; widths.waits && figure <= FIGURE_PREEMPTED;
         figure++) {
        uint64_t ns = figures_value(&row->figures, figure);
        bool is_exact = waits.is_known && (figure == FIGURE_RUNNING || waits.unsplit_ns == 0);
        text_printf(out, "%*s  ", widths.waits,
                    (is_exact ? text_duration(ns, false) : figures_text_at_least(ns)).text);
    }
    if (shows_host(model))
        text_column(out, host_of(row), widths.host);
    if (shows_process(model)) {
        text_column(out, row->key.process->name, widths.process);
        text_printf(out, "%7" PRIu32 "  ", row->key.process->pid);
    }
    if (shows_thread(model))
        text_printf(out, "%7" PRIu32 "  ", row->key.tid);
}

void account_report_text(struct output *output, const struct model *model, size_t count)
{
    struct short_names names = {0};
    struct widths widths = measure(model, count);
    if (count > 0)
        put_heading(output, model, widths);
    for (size_t i = 0; i < count; i++) {
        const struct model_row *row = model->rows[i];
        put_cells(&output->text, model, row, widths);
        text_name(&output->text, short_names_get(&names, row->key.symbol->label));
        if (row->key.group)
            text_printf(&output->text, "  %s", row->key.group);
        if (row->figures.muted_ns > 0) {
            output_style(output, STYLE_YELLOW);
            text_put(&output->text, "  (muted)");
            output_style(output, STYLE_PLAIN);
        }
        text_char(&output->text, '\n');
        output_pace(output);
    }
    short_names_release(&names);
}

/* In seconds, as llvm-xray has them, or in ticks where it too has no rate. */
static void put_csv_times(struct buffer *out, const struct model_row *row)
{
    static const enum figure columns[] = {FIGURE_MIN, FIGURE_P50, FIGURE_P90,
                                          FIGURE_P99, FIGURE_MAX, FIGURE_SUM};
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++) {
        uint64_t ns = figures_value(&row->figures, columns[i]);
        if (row->key.ticks)
            text_printf(out, ",%" PRIu64, ns);
        else
            text_printf(out, ",%" PRIu64 ".%09" PRIu64, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
    }
}

void account_report_csv(struct output *output, const struct model *model, size_t count,
                        struct places *places)
{
    struct buffer *out = &output->text;
    text_printf(out, "funcid,count,min,median,90%%ile,99%%ile,max,sum,debug,function%s%s%s%s\n",
                shows_host(model) ? ",host" : "", shows_process(model) ? ",pid" : "",
                shows_thread(model) ? ",tid" : "", shows_group(model) ? ",group" : "");
    for (size_t i = 0; i < count; i++) {
        const struct model_row *row = model->rows[i];
        text_printf(out, "%" PRIu32 ",%" PRIu64, row->key.func_id, row->figures.count);
        put_csv_times(out, row);
        text_char(out, ',');
        text_csv(out, places_find(places, row->key.func_id, row->key.symbol->name));
        text_char(out, ',');
        text_csv(out, row->key.symbol->name);
        if (shows_host(model)) {
            text_char(out, ',');
            text_csv(out, host_of(row));
        }
        if (shows_process(model))
            text_printf(out, ",%" PRIu32, row->key.process->pid);
        if (shows_thread(model))
            text_printf(out, ",%" PRIu32, row->key.tid);
        if (row->key.group) {
            text_char(out, ',');
            text_csv(out, row->key.group);
        }
        text_char(out, '\n');
        output_pace(output);
    }
}

void account_report_figures(struct buffer *out, const struct model_row *row)
{
    json_key_u64(out, "count", row->figures.count);
    for (size_t i = 0; i < TIME_COUNT; i++) {
        char key[32];
        snprintf(key, sizeof key, "%s_ns", figure_names[times[i]]);
        json_key_u64(
            out, key,
            figures_value(&row->figures, times[i] == FIGURE_TOTAL ? FIGURE_SUM : times[i]));
    }
    json_key_u64(out, "outer_ns", figures_value(&row->figures, FIGURE_TOTAL));
    struct waits waits = figures_waits(&row->figures);
    json_keys_waits(out, waits, row->figures.measured_ns);
    if (waits.unsplit_ns > 0)
        json_key_u64(out, "blocked_at_least_ns", waits.blocked_ns - waits.unsplit_ns);
    if (row->key.ticks)
        json_key_string(out, "time_unit", "ticks");
    json_key_flag(out, "muted", row->figures.muted_ns > 0);
}

static void put_json_row(struct buffer *out, const struct model *model, const struct model_row *row)
{
    json_row_begin(out, "function", NULL);
    json_key_string(out, "function", row->key.symbol->name);
    if (!model->rules.names->by_name_alone) {
        json_key_string(out, "program", row->key.symbol->program);
        json_key_string(out, "origin", *row->key.symbol->origin ? row->key.symbol->origin : NULL);
    }
    if (shows_host(model))
        json_key_string(out, "host", row->key.process->host);
    if (shows_process(model)) {
        json_key_u64(out, "pid", row->key.process->pid);
        json_key_string(out, "process", row->key.process->name);
    }
    if (shows_thread(model))
        json_key_u64(out, "tid", row->key.tid);
    if (row->key.group)
        json_key_printf(out, "group", "%s", row->key.group);
    account_report_figures(out, row);
    json_row_end(out);
}

void account_report_json(struct output *output, const struct model *model, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_json_row(&output->text, model, model->rows[i]);
        output_pace(output);
    }
}
