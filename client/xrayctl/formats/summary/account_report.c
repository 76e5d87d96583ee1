#include "xrayctl/formats/summary/account_report.h"

#include <inttypes.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"

static const enum stats_column times[] = {STATS_TOTAL, STATS_SELF, STATS_MIN, STATS_P50,
                                          STATS_P90,   STATS_P99,  STATS_MAX};
enum { TIME_COUNT = sizeof times / sizeof *times };

static bool shows_thread(const struct stats_table *table)
{
    return table->by & STATS_BY_THREAD;
}

static bool shows_process(const struct stats_table *table)
{
    return table->by & (STATS_BY_PROCESS | STATS_BY_THREAD);
}

static bool shows_host(const struct stats_table *table)
{
    return (table->by & ~STATS_BY_ID) != 0 && table->count > 0 && table->entries[0]->host;
}

static const char *host_of(const struct stats_entry *entry)
{
    return entry->host ? entry->host : "";
}

struct widths {
    int count, time, host, process;
};

static void widen(int *width, const char *text)
{
    if ((int)strlen(text) > *width)
        *width = (int)strlen(text);
}

static struct widths measure(const struct stats_table *table, size_t count)
{
    struct widths widths = {strlen("count"), strlen("1.00 ms"), strlen("host"), strlen("process")};
    for (size_t i = 0; i < count; i++) {
        const struct stats_entry *entry = table->entries[i];
        widen(&widths.count, text_count(entry->count).text);
        widen(&widths.time, entry->ticks ? "1.00k ticks" : text_duration(entry->total_ns, 0).text);
        widen(&widths.host, host_of(entry));
        widen(&widths.process, entry->process);
    }
    return widths;
}

static void put_heading(struct output *output, const struct stats_table *table,
                        struct widths widths)
{
    struct buffer *out = &output->text;
    output_style(output, STYLE_BOLD);
    text_printf(out, "%*s  ", widths.count, "count");
    for (size_t i = 0; i < TIME_COUNT; i++)
        text_printf(out, "%*s  ", widths.time, stats_column_names[times[i]]);
    if (shows_host(table))
        text_column(out, "host", widths.host);
    if (shows_process(table))
        text_printf(out, "%-*s  %7s  ", widths.process, "process", "pid");
    if (shows_thread(table))
        text_printf(out, "%7s  ", "tid");
    text_put(out, "function");
    output_style(output, STYLE_PLAIN);
    text_char(out, '\n');
}

static void put_cells(struct buffer *out, const struct stats_table *table,
                      const struct stats_entry *entry, struct widths widths)
{
    text_printf(out, "%*s  ", widths.count, text_count(entry->count).text);
    for (size_t i = 0; i < TIME_COUNT; i++)
        text_printf(out, "%*s  ", widths.time,
                    text_duration(stats_entry_value(entry, times[i]), entry->ticks).text);
    if (shows_host(table))
        text_column(out, host_of(entry), widths.host);
    if (shows_process(table)) {
        text_column(out, entry->process, widths.process);
        text_printf(out, "%7" PRIu32 "  ", entry->pid);
    }
    if (shows_thread(table))
        text_printf(out, "%7" PRIu32 "  ", entry->tid);
}

void account_report_text(struct output *output, const struct stats_table *table, size_t count)
{
    struct short_names names = {0};
    struct widths widths = measure(table, count);
    if (count > 0)
        put_heading(output, table, widths);
    for (size_t i = 0; i < count; i++) {
        const struct stats_entry *entry = table->entries[i];
        put_cells(&output->text, table, entry, widths);
        text_name(&output->text, short_names_get(&names, entry->function));
        if (entry->muted) {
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
static void put_csv_times(struct buffer *out, const struct stats_entry *entry)
{
    static const enum stats_column columns[] = {STATS_MIN, STATS_P50, STATS_P90,
                                                STATS_P99, STATS_MAX, STATS_TOTAL};
    for (size_t i = 0; i < sizeof columns / sizeof *columns; i++) {
        uint64_t ns = stats_entry_value(entry, columns[i]);
        if (entry->ticks)
            text_printf(out, ",%" PRIu64, ns);
        else
            text_printf(out, ",%" PRIu64 ".%09" PRIu64, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
    }
}

void account_report_csv(struct output *output, const struct stats_table *table, size_t count)
{
    struct buffer *out = &output->text;
    text_printf(out, "funcid,count,min,median,90%%ile,99%%ile,max,sum,debug,function%s%s%s\n",
                shows_host(table) ? ",host" : "", shows_process(table) ? ",pid" : "",
                shows_thread(table) ? ",tid" : "");
    for (size_t i = 0; i < count; i++) {
        const struct stats_entry *entry = table->entries[i];
        text_printf(out, "%" PRIu32 ",%" PRIu64, entry->func_id, entry->count);
        put_csv_times(out, entry);
        text_char(out, ',');
        text_csv(out, entry->place ? entry->place : "");
        text_char(out, ',');
        text_csv(out, entry->function);
        if (shows_host(table)) {
            text_char(out, ',');
            text_csv(out, host_of(entry));
        }
        if (shows_process(table))
            text_printf(out, ",%" PRIu32, entry->pid);
        if (shows_thread(table))
            text_printf(out, ",%" PRIu32, entry->tid);
        text_char(out, '\n');
        output_pace(output);
    }
}

static void put_json_entry(struct buffer *out, const struct stats_table *table,
                           const struct stats_entry *entry)
{
    json_row_begin(out, "function", NULL);
    json_key_string(out, "function", entry->function);
    if (shows_host(table))
        json_key_string(out, "host", entry->host);
    if (shows_process(table)) {
        json_key_u64(out, "pid", entry->pid);
        json_key_string(out, "process", entry->process);
    }
    if (shows_thread(table))
        json_key_u64(out, "tid", entry->tid);
    json_key_u64(out, "count", entry->count);
    for (size_t i = 0; i < TIME_COUNT; i++)
        text_printf(out, ",\"%s_ns\":%" PRIu64, stats_column_names[times[i]],
                    stats_entry_value(entry, times[i]));
    if (entry->ticks)
        json_key_string(out, "time_unit", "ticks");
    if (entry->muted)
        json_key_bool(out, "muted", true);
    json_row_end(out);
}

void account_report_json(struct output *output, const struct stats_table *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        put_json_entry(&output->text, table, table->entries[i]);
        output_pace(output);
    }
}
