#include "xrayctl/model/comparison.h"

#include <math.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"

enum {
    FEW_CALLS = 10,      /* With fewer, nothing says how much a call varies. */
    MANY_CALLS = 100,    /* With these, a median is steady. */
    MANY_FUNCTIONS = 20, /* With these, what most of them do is the machine's doing. */
    RESOLVED_NS = 100,   /* Some processors' clocks move in steps of 10 ns. */
    SIGMAS = 3,
};

#define FLOOR_SHARE 0.005
/* Where a thread both blocks and is preempted, some of the one counts as the other. */
#define PREEMPTION_ALLOWANCE 1.15
#define LEAF_SHARE 0.9
#define DRIFT_MAX 0.9

/* What the rules need of one function on one side. */
struct summary {
    double count;
    double self_ns, outer_ns, min_ns, median_ns; /* For each call, as are the rest. */
    double usual_self_ns;                        /* With no help from the slowest calls. */
    double preempted_ns;                         /* In it or in its callees. */
    double net_self_ns;                          /* Less its share of that. */
    double mean_error_ns, median_error_ns;
};

/* It uses only what the JSON of `account` has too, so that both give the same verdicts. */
static struct summary summarise(const struct model_row *row)
{
    if (!row || row->figures.count == 0)
        return (struct summary){0};
    const struct figures *figures = &row->figures;
    double count = (double)figures->count, total = (double)figures->total_ns;
    double self = (double)figures->self_ns, outer = (double)figures_value(figures, FIGURE_TOTAL);
    double preempted = (double)figures_waits(figures).preempted_ns;
    double net_share = fmax(1 - preempted / fmax(outer, 1), 0);
    double min = (double)figures->min_ns, p50 = (double)figures_value(figures, FIGURE_P50);
    double p90 = (double)figures_value(figures, FIGURE_P90);
    double p99 = (double)figures_value(figures, FIGURE_P99);

    /* Calls are taken to spread evenly between the percentiles, and the rest to be the slowest. */
    double body = 0.25 * (min + p50) + 0.2 * (p50 + p90) + 0.045 * (p90 + p99) + 0.01 * p99;
    double spread = 0.5 * pow(p50 - min, 2) + 0.4 * pow(p90 - p50, 2) + 0.1 * pow(p99 - p50, 2);
    double worst = (double)figures->max_ns - p50;
    double squares =
        fmin(count * spread / 3, total * p99) + fmax(total - count * body, worst) * worst;
    return (struct summary){
        .count = count,
        .self_ns = self / count,
        .outer_ns = outer / count,
        .min_ns = min,
        .median_ns = p50,
        .usual_self_ns = fmin(self / count, p50),
        .preempted_ns = PREEMPTION_ALLOWANCE * preempted / count,
        .net_self_ns = net_share * self / count,
        .mean_error_ns = net_share * sqrt(fmax(squares, 0)) / count,
        .median_error_ns = (p90 - min) / sqrt(count),
    };
}

/* One stall of the machine, as in a page fault, can add milliseconds to a single call. */
static double floor_for(const struct comparison *comparison, double calls)
{
    double stall_ns = fmin(fmax(20 * comparison->floor_ns, 1e6), 10e6);
    return fmax(comparison->floor_ns, calls < FEW_CALLS ? stall_ns : 0);
}

static bool is_leaf(struct summary summary)
{
    return summary.self_ns > LEAF_SHARE * summary.outer_ns;
}

/*
 * By what share each call of `to` takes more self time than one of `from`, or 0 if that may be
 * noise. `moved_ns` is the time of callees that `to` does not trace, which shows as self time
 * though nothing has slowed.
 */
static double slowdown(const struct comparison *comparison, struct summary from, struct summary to,
                       double moved_ns)
{
    double calls = fmin(from.count, to.count);
    double margin = comparison->margin * (calls < FEW_CALLS ? 2 : 1);
    double floor_ns = floor_for(comparison, calls);
    double least_ns = fmax(margin * from.net_self_ns, floor_ns / calls);
    double callees_fall_ns = (from.outer_ns - from.self_ns) - (to.outer_ns - to.self_ns);
    double absorbed_ns = fmin(fmax(callees_fall_ns, 0), moved_ns / calls);
    double rise_ns = to.net_self_ns - from.net_self_ns - absorbed_ns;

    /* At worst, all of the preemption fell in its own time, and none of the other side's did. */
    double from_most_ns = is_leaf(from) ? from.net_self_ns : from.self_ns;
    double sure_rise_ns = to.self_ns - to.preempted_ns - from_most_ns - absorbed_ns;
    if (sure_rise_ns - SIGMAS * hypot(from.mean_error_ns, to.mean_error_ns) > least_ns)
        return rise_ns / fmax(from.net_self_ns, 1);

    /* The median is proof against outliers, but it also rises when only a callee is slower. */
    double median_rise_ns = to.median_ns - from.median_ns;
    sure_rise_ns = median_rise_ns - SIGMAS * hypot(from.median_error_ns, to.median_error_ns);
    if (calls < FEW_CALLS || sure_rise_ns <= fmax(margin * from.median_ns, floor_ns / calls))
        return 0;
    if (is_leaf(from) && is_leaf(to) && to.min_ns > (1 + margin) * from.min_ns)
        return median_rise_ns / fmax(from.median_ns, 1);
    rise_ns = fmin(rise_ns, median_rise_ns);
    return rise_ns > least_ns && rise_ns > median_rise_ns / 3 ? rise_ns / fmax(from.net_self_ns, 1)
                                                              : 0;
}

/* Counts are exact, but a timer's follow the length of the run, which grew by `stretch`. */
static bool has_more_calls(const struct comparison *comparison, struct summary from,
                           struct summary to, double stretch)
{
    double more = to.count - from.count;
    if (comparison->has_gaps || more <= COMPARISON_MARGIN * from.count)
        return false;
    if (to.count >= 2 * fmax(stretch, 1) * from.count && more >= MANY_CALLS)
        return true;
    double each_ns = from.count > 0 ? fmin(from.usual_self_ns, to.usual_self_ns) : to.usual_self_ns;
    double rise_ns = to.count * (to.self_ns - to.preempted_ns) - from.count * from.net_self_ns;
    double floor_ns = floor_for(comparison, more);
    return fmin(more * each_ns, from.count > 0 ? rise_ns : INFINITY) > floor_ns;
}

static unsigned judge(const struct comparison *comparison, struct difference *difference,
                      double gone_ns, double new_ns)
{
    struct summary before = summarise(difference->before), after = summarise(difference->after);
    double stretch =
        ((double)comparison->after_self_ns + 1) / ((double)comparison->before_self_ns + 1);
    bool more = has_more_calls(comparison, before, after, stretch);
    bool fewer = has_more_calls(comparison, after, before, 1 / stretch);
    if (before.count == 0 || after.count == 0)
        return more << CHANGE_NEW | fewer << CHANGE_GONE;
    difference->slowdown = slowdown(comparison, before, after, gone_ns);
    bool slower = difference->slowdown > 0;
    bool faster = !slower && slowdown(comparison, after, before, new_ns) > 0;
    return more << CHANGE_MORE_CALLS | fewer << CHANGE_FEWER_CALLS | slower << CHANGE_SLOWER |
           faster << CHANGE_FASTER;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* A busier machine slows all functions, and each by another amount. The margin grows by both. */
static void measure_drift(struct comparison *comparison)
{
    double *logs = allocated(calloc(comparison->count + 1, sizeof *logs));
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct difference *difference = &comparison->differences[i];
        struct summary before = summarise(difference->before), after = summarise(difference->after);
        if (!difference->is_muted && fmin(before.count, after.count) >= MANY_CALLS &&
            fmin(before.median_ns, after.median_ns) >= RESOLVED_NS)
            logs[count++] = log(after.median_ns / before.median_ns);
    }
    qsort(logs, count, sizeof *logs, compare_doubles);
    comparison->knows_drift = count >= MANY_FUNCTIONS;
    if (comparison->knows_drift) {
        double quartile_range = logs[3 * count / 4] - logs[count / 4];
        comparison->shift = exp(logs[count / 2]);
        comparison->margin += fmin(expm1(fabs(logs[count / 2]) + 2 * quartile_range), DRIFT_MAX);
    }
    free(logs);
}

static int compare_differences(const void *left, const void *right)
{
    const struct difference *a = left, *b = right;
    if (a->is_muted != b->is_muted)
        return a->is_muted - b->is_muted;
    if (llabs(a->self_change_ns) != llabs(b->self_change_ns))
        return llabs(a->self_change_ns) > llabs(b->self_change_ns) ? -1 : 1;
    return strcmp(a->symbol->name, b->symbol->name);
}

static void add_difference(struct comparison *comparison, const struct model_row *before,
                           const struct model_row *after)
{
    const struct figures none = {0};
    const struct figures *old = before ? &before->figures : &none;
    const struct figures *new = after ? &after->figures : &none;
    struct difference *difference = &comparison->differences[comparison->count++];
    *difference = (struct difference){
        .symbol = (after ? after : before)->key.symbol,
        .before = before,
        .after = after,
        .self_change_ns = (int64_t)(new->self_ns - old->self_ns),
        .is_muted = old->muted_ns > 0 || new->muted_ns > 0,
    };
    comparison->before_self_ns += old->self_ns;
    comparison->after_self_ns += new->self_ns;
    comparison->muted_count += difference->is_muted;
    comparison->shared_count += before && after;
}

static const struct model_row *namesake(const struct model *model, const struct model_row *row)
{
    const struct symbol *symbol = id_map_get(&model->rules.names->symbols, row->key.symbol->id);
    return symbol ? model_find(model, symbol) : NULL;
}

static double usual_work_ns(const struct model *model)
{
    double sum_ns = 0;
    for (size_t i = 0; i < model->row_count; i++) {
        struct summary summary = summarise(model->rows[i]);
        sum_ns += summary.count * summary.usual_self_ns;
    }
    return sum_ns;
}

static bool has_gaps(const struct model *model)
{
    struct losses losses = model_totals(model, NULL).losses;
    return losses_sum(&losses).gaps > 0;
}

void comparison_init(struct comparison *comparison, const struct model *before,
                     const struct model *after, double least_margin)
{
    *comparison = (struct comparison){
        .differences =
            allocated(calloc(before->row_count + after->row_count + 1, sizeof(struct difference))),
        .ticks = after->ticks,
        .has_gaps = has_gaps(before) || has_gaps(after),
        .shift = 1,
        .margin = least_margin,
        .floor_ns = FLOOR_SHARE * fmin(usual_work_ns(before), usual_work_ns(after)),
    };
    double gone_ns = 0, new_ns = 0;
    for (size_t i = 0; i < before->row_count; i++)
        add_difference(comparison, before->rows[i], namesake(after, before->rows[i]));
    for (size_t i = 0; i < after->row_count; i++)
        if (!namesake(before, after->rows[i]))
            add_difference(comparison, NULL, after->rows[i]);
    struct difference *differences = comparison->differences;
    qsort(differences, comparison->count, sizeof *differences, compare_differences);

    for (struct difference *at = differences; at < differences + comparison->count; at++) {
        gone_ns += at->is_muted ? INFINITY : at->after ? 0 : (double)-at->self_change_ns;
        new_ns += at->is_muted ? INFINITY : at->before ? 0 : (double)at->self_change_ns;
    }
    measure_drift(comparison);
    for (struct difference *at = differences; at < differences + comparison->count; at++) {
        at->changes = at->is_muted ? 0 : judge(comparison, at, gone_ns, new_ns);
        comparison->changed_count += at->changes != 0;
        id_map_keep(&comparison->by_symbol, at->symbol->id, at);
    }
}

void comparison_release(struct comparison *comparison)
{
    free(comparison->differences);
    id_map_release(&comparison->by_symbol, NULL);
}

const struct difference *comparison_find(const struct comparison *comparison,
                                         const struct symbol *symbol)
{
    return id_map_get(&comparison->by_symbol, symbol->id);
}

double comparison_regression(const struct comparison *comparison,
                             const struct difference *difference)
{
    struct summary before = summarise(difference->before), after = summarise(difference->after);
    double before_ns = before.count * before.net_self_ns;
    double rise_ns = after.count * after.net_self_ns - before_ns, share = 0;
    if (difference->changes & 1 << CHANGE_NEW)
        share = rise_ns / fmax((double)comparison->before_self_ns, 1);
    if (difference->changes & 1 << CHANGE_MORE_CALLS && rise_ns > comparison->floor_ns)
        share = rise_ns / fmax(before_ns, 1);
    return fmax(share, difference->slowdown);
}
