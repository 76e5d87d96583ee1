#include "xrayctl/model/figures.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/base/histogram.h"
#include "xrayctl/base/message.h"

/* An element of `buckets` has the count above the bucket's number. They grow a few at a time. */
enum { NUMBER_BITS = 11, GROWTH = 4 };
enum { UNMEASURED_SHARE = 20 };
_Static_assert(HISTOGRAM_BUCKETS <= 1 << NUMBER_BITS, "a bucket's number fits");

const char *const figure_names[] = {"total",     "self", "count", "min",     "p50",
                                    "p90",       "p99",  "max",   "running", "blocked",
                                    "preempted", "name", NULL};

struct bucket figures_bucket(const struct figures *figures, size_t index)
{
    return (struct bucket){figures->buckets[index] % (1 << NUMBER_BITS),
                           figures->buckets[index] >> NUMBER_BITS};
}

/* Finds the bucket, or inserts an empty one. Returns its index. */
static size_t bucket_enter(struct figures *figures, uint32_t number)
{
    size_t low = 0, count = figures->bucket_count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (figures_bucket(figures, middle).number < number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < count && figures_bucket(figures, low).number == number)
        return low;
    if (count % GROWTH == 0)
        figures->buckets =
            allocated(reallocarray(figures->buckets, count + GROWTH, sizeof *figures->buckets));
    memmove(&figures->buckets[low + 1], &figures->buckets[low],
            (count - low) * sizeof *figures->buckets);
    figures->buckets[low] = number;
    figures->bucket_count++;
    return low;
}

/* Buckets mostly come in order, so this tries index `guess` first, and returns the next guess. */
static size_t bucket_add(struct figures *figures, struct bucket bucket, size_t guess)
{
    bool hit =
        guess < figures->bucket_count && figures_bucket(figures, guess).number == bucket.number;
    size_t index = hit ? guess : bucket_enter(figures, bucket.number);
    figures->buckets[index] += bucket.count << NUMBER_BITS;
    return index + 1;
}

void figures_mute(struct figures *figures, uint64_t muted_ns)
{
    if (muted_ns > 0 && (figures->muted_ns == 0 || muted_ns < figures->muted_ns))
        figures->muted_ns = muted_ns;
}

void figures_add(struct figures *into, const struct figures *from)
{
    if (from->count > 0 && (into->count == 0 || from->min_ns < into->min_ns))
        into->min_ns = from->min_ns;
    if (from->max_ns > into->max_ns)
        into->max_ns = from->max_ns;
    into->count += from->count;
    into->total_ns += from->total_ns;
    into->self_ns += from->self_ns;
    into->nested_ns += from->nested_ns;
    into->measured_ns += from->measured_ns;
    into->blocked_ns += from->blocked_ns;
    into->preempted_ns += from->preempted_ns;
    into->unsplit_ns += from->unsplit_ns;
    figures_mute(into, from->muted_ns);
    for (size_t i = 0, guess = 0; i < from->bucket_count; i++)
        guess = bucket_add(into, figures_bucket(from, i), guess);
}

void figures_add_row(struct figures *figures, const struct stats_row *row)
{
    figures_add(figures, &(struct figures){.count = row->count,
                                           .total_ns = row->total_ns,
                                           .self_ns = row->self_ns,
                                           .min_ns = row->min_ns,
                                           .max_ns = row->max_ns,
                                           .nested_ns = row->nested_ns,
                                           .measured_ns = row->measured_ns,
                                           .blocked_ns = row->blocked_ns,
                                           .preempted_ns = row->preempted_ns,
                                           .unsplit_ns = row->unsplit_ns});
    for (size_t i = 0, guess = 0; i < row->bucket_count; i++) {
        struct bucket bucket = {(uint32_t)row->histogram[2 * i], row->histogram[2 * i + 1]};
        guess = bucket_add(figures, bucket, guess);
    }
}

void figures_release(struct figures *figures)
{
    free(figures->buckets);
    *figures = (struct figures){0};
}

/* Spreads the buckets out, so that the rule is the very one that the daemon uses. */
static uint64_t percentile(const struct figures *figures, unsigned percent)
{
    uint64_t counts[HISTOGRAM_BUCKETS];
    struct histogram histogram = {.counts = counts};
    if (figures->bucket_count > 0) {
        histogram.first = figures_bucket(figures, 0).number;
        histogram.width =
            figures_bucket(figures, figures->bucket_count - 1).number - histogram.first + 1;
    }
    memset(counts, 0, histogram.width * sizeof *counts);
    for (size_t i = 0; i < figures->bucket_count; i++)
        counts[figures_bucket(figures, i).number - histogram.first] =
            figures_bucket(figures, i).count;
    return histogram_percentile(&histogram, percent, figures->min_ns, figures->max_ns);
}

struct waits figures_waits(const struct figures *figures)
{
    uint64_t outer_ns = figures->total_ns - figures->nested_ns;
    if (figures->measured_ns == 0 || figures->measured_ns < outer_ns - outer_ns / UNMEASURED_SHARE)
        return (struct waits){0};
    return waits_within(
        (struct waits){figures->blocked_ns, figures->preempted_ns, true, figures->unsplit_ns},
        figures->measured_ns);
}

struct short_text figures_text_at_least(uint64_t ns)
{
    struct short_text cell = {"-"};
    if (ns > 0)
        snprintf(cell.text, sizeof cell.text, ">%.30s", text_duration(ns, false).text);
    return cell;
}

uint64_t figures_value(const struct figures *figures, enum figure figure)
{
    switch (figure) {
    case FIGURE_TOTAL:
        return figures->total_ns - figures->nested_ns;
    case FIGURE_RUNNING:
        return figures_waits(figures).is_known
                   ? waits_cpu_ns(figures_waits(figures), figures->measured_ns)
                   : 0;
    case FIGURE_BLOCKED:
        return figures_waits(figures).blocked_ns - figures_waits(figures).unsplit_ns;
    case FIGURE_PREEMPTED:
        return figures_waits(figures).preempted_ns;
    case FIGURE_SUM:
        return figures->total_ns;
    case FIGURE_SELF:
        return figures->self_ns;
    case FIGURE_CALLS:
        return figures->count;
    case FIGURE_MIN:
        return figures->min_ns;
    case FIGURE_P50:
        return percentile(figures, 50);
    case FIGURE_P90:
        return percentile(figures, 90);
    case FIGURE_P99:
        return percentile(figures, 99);
    case FIGURE_MAX:
        return figures->max_ns;
    default:
        return 0;
    }
}
