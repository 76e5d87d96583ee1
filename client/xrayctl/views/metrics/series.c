#include "xrayctl/views/metrics/series.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/base/histogram.h"
#include "xrayctl/base/message.h"
#include "xrayctl/model/figures.h"
#include "xrayctl/model/names.h"
#include "xrayctl/views/metrics/exposition.h"

/*
 * The bounds are 2^k - 1 ns, from 255 ns to 34 s. Each is the upper edge of one of the daemon's
 * buckets, so no call is counted on the wrong side of one, as it could be with round numbers.
 */
enum { FIRST_POWER = 8, LAST_POWER = 35, BOUNDS = LAST_POWER - FIRST_POWER + 1 };
/* The buckets and +Inf, the sum, the count, the self time, and whether it is muted. */
enum { SERIES_EACH_FUNCTION = BOUNDS + 5 };

struct series_entry {
    struct series_entry *next;
    const char *labels;
    struct figures figures; /* An event has only a count. */
    uint64_t muting_processes;
    bool was_muted; /* Since the last scrape, which may have missed all of the mute. */
    /* A counter must never go back, and many threads can fill 64 bits within weeks. */
    uint64_t total_wraps, self_wraps;
};

static const char *make_labels(struct series *series, const char *process, const char *key,
                               const char *value)
{
    buffer_clear(&series->labels);
    exposition_label(&series->labels, "process", process);
    exposition_label(&series->labels, key, value);
    return text_finish(&series->labels);
}

static struct series_entry *family_enter(struct series_family *family, const char *labels)
{
    struct key_entry *indexed = key_map_enter(&family->index, labels, strlen(labels));
    if (!indexed->value) {
        struct series_entry *entry = allocated(calloc(1, sizeof *entry));
        entry->labels = indexed->key;
        *(family->last ? &family->last->next : &family->first) = entry;
        family->last = indexed->value = entry;
    }
    return indexed->value;
}

/* Sets `overflowed` if it gives the series of all the others. */
static struct series_entry *entry_for(struct series *series, struct series_family *family,
                                      const char *process, const char *name, bool *overflowed)
{
    bool is_function = family == &series->functions;
    const char *key = is_function ? "function" : "event";
    uint64_t cost = is_function ? SERIES_EACH_FUNCTION : 1;

    const char *labels = make_labels(series, process, key, name);
    bool known = key_map_find(&family->index, labels, strlen(labels));
    *overflowed = !known && series->count + cost > series->limit;
    if (*overflowed)
        labels = make_labels(series, NAME_OTHER, key, NAME_OTHER);
    else if (!known)
        series->count += cost;
    return family_enter(family, labels);
}

static void add_row(struct series *series, struct process *process, const struct stats_row *row)
{
    if (process->clock.ticks_per_second == 0) {
        series->untimed_calls += row->count;
        return;
    }
    bool overflowed = false;
    struct series_entry *entry =
        entry_for(series, &series->functions, process->facts.name,
                  process_function(process, row->func_id)->name, &overflowed);
    series->overflow_calls += overflowed ? row->count : 0;
    figures_add_row(&entry->figures, row);
    entry->total_wraps += entry->figures.total_ns < row->total_ns;
    entry->self_wraps += entry->figures.self_ns < row->self_ns;
}

static void add_events(struct series *series, const struct process *process,
                       const struct event_count_row *row)
{
    const struct event_type *type = process_event_type(process, row->event_type);
    char unnamed[32] = "custom";
    if (row->event_type != ID_NONE)
        snprintf(unnamed, sizeof unnamed, "type %" PRIu32, row->event_type);

    bool overflowed = false;
    entry_for(series, &series->events, process->facts.name, type ? type->name : unnamed,
              &overflowed)
        ->figures.count += row->count;
    series->overflow_events += overflowed ? row->count : 0;
}

/* A process's `user` maps the ids of its muted functions to their entries. */
static void add_muting(struct series *series, struct process *process, uint32_t id)
{
    if (id_map_get(process->user, id))
        return;
    bool overflowed = false;
    struct series_entry *entry = entry_for(series, &series->functions, process->facts.name,
                                           process_function(process, id)->name, &overflowed);
    id_map_keep(process->user, id, entry);
    entry->muting_processes++;
}

static void end_muting(void *entry)
{
    ((struct series_entry *)entry)->muting_processes--;
}

void series_forget(struct series *series, struct process *process)
{
    series->processes--;
    id_map_release(process->user, end_muting);
    free(process->user);
}

void series_add(struct series *series, struct process *process, const struct frame *frame)
{
    if (!process->user) {
        process->user = allocated(calloc(1, sizeof(struct id_map)));
        series->processes++;
    }
    for (size_t i = 0; frame->type == FRAME_MUTED && i < frame->count; i++) {
        struct series_entry *muted = id_map_get(process->user, frame->muted[i]);
        if (!frame->muting.is_over) {
            add_muting(series, process, frame->muted[i]);
        } else if (muted) {
            muted->was_muted = true;
            end_muting(muted);
            id_map_remove(process->user, frame->muted[i]);
        }
    }
    for (size_t i = 0; frame->type == FRAME_STATS && i < frame->count; i++)
        add_row(series, process, &frame->stats[i]);
    for (size_t i = 0; frame->type == FRAME_STATS && i < frame->events.count; i++)
        add_events(series, process, &frame->events.rows[i]);
}

static void write_histogram(const struct series_entry *entry, struct buffer *out)
{
    static const char bucket[] = "xrayd_call_duration_seconds_bucket";
    uint64_t calls = 0;
    size_t next = 0;
    for (int i = 0; i < BOUNDS; i++) {
        uint64_t bound_ns = (UINT64_C(1) << (FIRST_POWER + i)) - 1;
        for (; next < entry->figures.bucket_count; next++) {
            struct bucket counted = figures_bucket(&entry->figures, next);
            if (histogram_bucket_high(counted.number) > bound_ns)
                break;
            calls += counted.count;
        }
        text_printf(out, "%s{%s,le=\"%" PRIu64 ".%09" PRIu64 "\"} %" PRIu64 "\n", bucket,
                    entry->labels, bound_ns / NS_PER_SECOND, bound_ns % NS_PER_SECOND, calls);
    }
    text_printf(out, "%s{%s,le=\"+Inf\"} %" PRIu64 "\n", bucket, entry->labels,
                entry->figures.count);
    exposition_seconds(out, "call_duration_seconds_sum", entry->labels,
                       (__uint128_t)entry->total_wraps << 64 | entry->figures.total_ns);
    exposition_count(out, "call_duration_seconds_count", entry->labels, entry->figures.count);
}

static void write_functions(struct series_entry *first, struct buffer *out)
{
    exposition_family(out, "call_duration_seconds", "histogram",
                      "How long calls took, their callees included.");
    for (const struct series_entry *entry = first; entry; entry = entry->next)
        write_histogram(entry, out);
    exposition_family(out, "call_self_seconds_total", "counter",
                      "Time in the function itself, less its traced callees.");
    for (const struct series_entry *entry = first; entry; entry = entry->next)
        exposition_seconds(out, "call_self_seconds_total", entry->labels,
                           (__uint128_t)entry->self_wraps << 64 | entry->figures.self_ns);
    exposition_family(out, "function_muted", "gauge",
                      "Running processes in which the budget has stopped tracing the function.");
    for (struct series_entry *entry = first; entry; entry = entry->next) {
        exposition_count(out, "function_muted", entry->labels,
                         entry->muting_processes > 0 ? entry->muting_processes : entry->was_muted);
        entry->was_muted = false;
    }
}

void series_write(struct series *series, struct buffer *out)
{
    write_functions(series->functions.first, out);
    exposition_family(out, "events_total", "counter", "Events that programs have logged.");
    for (const struct series_entry *entry = series->events.first; entry; entry = entry->next)
        exposition_count(out, "events_total", entry->labels, entry->figures.count);

    exposition_single(out, "series", "Series of functions and events.", series->count);
    exposition_single(out, "series_limit", "How many of those there may be.", series->limit);
    exposition_single(out, "series_overflow_calls_total",
                      "Calls counted under " NAME_OTHER " for want of series.",
                      series->overflow_calls);
    exposition_single(out, "series_overflow_events_total",
                      "Events counted under " NAME_OTHER " for want of series.",
                      series->overflow_events);
    exposition_single(out, "untimed_calls_total",
                      "Calls left out because their trace has no tick rate.",
                      series->untimed_calls);
}

static void entry_free(void *entry)
{
    figures_release(&((struct series_entry *)entry)->figures);
    free(entry);
}

void series_release(struct series *series)
{
    key_map_release(&series->functions.index, entry_free);
    key_map_release(&series->events.index, entry_free);
    buffer_release(&series->labels);
}
