/*
 * Each run gives three numbers for a function: its calls, its time, and its time for each call.
 * Its *time* is the part of its self time in which it ran or was known to be blocked. The rest says
 * more about the machine than about the program. sample.c decides whether such a number has risen
 * beyond the noise. This file decides whether a rise is large enough to matter, and what to call
 * it.
 */
#include "xrayctl/model/comparison.h"

#include <math.h>
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/filter/source_name.h"
#include "xrayctl/base/message.h"

/* The floor, as a share of a run's running time. */
#define FLOOR_SHARE 0.01
/* What interrupts and page faults may have added to a function in any one run. */
#define STALL_NS 1e6

/* From how many of the busiest functions the scatter is taken. */
enum { SCATTER_FUNCTIONS = 20 };

/* One function in the runs of one side. */
struct tally {
    struct sample calls, time, each;
    struct sample total, each_total; /* With its callees. */
    /* How far `time` may be off, since waits are known only for it and its callees together. */
    struct sample doubt;
    const struct model_row *median;
};

/*
 * How much time stalls of the machine could explain: what the slowest call adds, or the slowest 1%.
 * Half of the calls took no longer than p50, 40% no longer than p90, and the rest count as p99.
 */
static double stalls_ns(const struct figures *figures)
{
    double p50 = (double)figures_value(figures, FIGURE_P50);
    double usual = 0.5 * p50 + 0.4 * (double)figures_value(figures, FIGURE_P90) +
                   0.1 * (double)figures_value(figures, FIGURE_P99);
    return fmax((double)figures->max_ns - p50,
                (double)figures->total_ns - (double)figures->count * usual);
}

static struct measurement scaled(struct measurement time, double factor)
{
    return (struct measurement){time.value * factor, time.blocked * factor, time.unsplit * factor,
                                time.stalls * factor};
}

/* With its callees. */
static struct measurement total_of(const struct figures *figures)
{
    struct waits waits = figures_waits(figures);
    double off_cpu = (double)waits_off_cpu_ns(waits);
    double blocked = (double)(waits.blocked_ns - waits.unsplit_ns);
    return (struct measurement){
        .value = (double)figures_value(figures, FIGURE_TOTAL) - (off_cpu - blocked),
        .blocked = blocked,
        .unsplit = waits.unsplit_ns > 0 ? off_cpu - blocked : 0,
        .stalls = fmax(stalls_ns(figures) - (off_cpu - blocked), 0),
    };
}

/* Waits are known for a function and its callees together, so its own share is an estimate. */
static struct measurement time_of(const struct figures *figures)
{
    double total = (double)figures_value(figures, FIGURE_TOTAL);
    return scaled(total_of(figures), fmin((double)figures->self_ns / fmax(total, 1), 1));
}

static struct measurement with_least_stall(struct measurement time)
{
    time.stalls = fmax(time.stalls, STALL_NS);
    return time;
}

static const struct model_row *row_in(const struct model *model, const struct symbol *wanted)
{
    const struct symbol *symbol = id_map_get(&model->rules.names->symbols, wanted->id);
    return symbol ? model_find(model, symbol) : NULL;
}

static void tally_init(struct tally *tally, const struct runs *runs, const struct symbol *symbol)
{
    *tally = (struct tally){0};
    for (size_t i = 0; i < runs->count; i++) {
        const struct model_row *row = row_in(runs->models[i], symbol);
        if (!row || row->figures.count == 0) {
            sample_add(&tally->calls, (struct measurement){0});
            sample_add(&tally->time, (struct measurement){0});
            sample_add(&tally->total, (struct measurement){0});
            continue;
        }
        double calls = (double)row->figures.count;
        struct measurement time = with_least_stall(time_of(&row->figures));
        sample_add(&tally->calls, (struct measurement){.value = calls});
        sample_add(&tally->time, time);
        sample_add(&tally->each, scaled(time, 1 / calls));
        struct measurement total = with_least_stall(total_of(&row->figures));
        sample_add(&tally->total, total);
        sample_add(&tally->each_total, scaled(total, 1 / calls));
        double elapsed = (double)figures_value(&row->figures, FIGURE_TOTAL);
        double doubt = elapsed - fmax(total.value, (double)row->figures.self_ns);
        sample_add(&tally->doubt, (struct measurement){.value = fmax(doubt, 0)});
    }
    for (size_t i = 0; i < runs->count; i++) {
        const struct model_row *row = row_in(runs->models[i], symbol);
        if (row && (!tally->median || time_of(&row->figures).value == sample_median(&tally->time)))
            tally->median = row;
    }
}

static void verdict_add(struct verdict *verdict, enum change change, const struct sample *from,
                        const struct sample *to)
{
    verdict->changes |= 1U << change;
    if (sample_can_test(from->count, to->count))
        verdict->p_value = fmin(verdict->p_value, sample_p_value(from, to));
}

static void verdict_regress(struct verdict *verdict, double rise, double sure_rise, double base)
{
    verdict->regression = fmax(verdict->regression, fmax(rise, sure_rise) / fmax(base, 1));
    verdict->sure_regression = fmax(verdict->sure_regression, sure_rise / fmax(base, 1));
}

static double median_rise(const struct sample *from, const struct sample *to)
{
    return sample_median(to) - sample_median(from);
}

/* The rise of a sum over many functions, in which their scatter partly averages out. */
static double sum_rise(const struct comparison *comparison, const struct sample *from,
                       const struct sample *to)
{
    double noise = comparison->scatter / sqrt(SCATTER_FUNCTIONS);
    return sample_rise(from, to) - noise * sample_median(from);
}

/* The judging of one function in one direction: whether `to` takes more than `from`. */
struct trial {
    const struct tally *from, *to;
    enum change slower, more_calls, appeared; /* What each kind of rise is called. */
};

/* The part of a rise in time that is beyond doubt, or that the function's total bears out. */
static double confirmed(const struct comparison *comparison, struct trial trial, double rise_ns)
{
    return fmin(rise_ns, fmax(rise_ns - sample_median(&trial.to->doubt),
                              sum_rise(comparison, &trial.from->total, &trial.to->total)));
}

static void judge_speed(const struct comparison *comparison, struct trial trial, bool is_lambda,
                        struct verdict *verdict)
{
    const struct tally *from = trial.from, *to = trial.to;
    double calls = fmin(sample_median(&from->calls), sample_median(&to->calls));
    if (calls == 0)
        return;
    /*
     * Self time also rises when a callee is inlined or muted, or when a wait of its callees is
     * taken for its own. So the total must have risen too.
     */
    double base = sample_median(&from->each);
    double sure = fmin(sample_rise(&from->each, &to->each) - comparison->scatter * base,
                       sum_rise(comparison, &from->each_total, &to->each_total));
    sure = confirmed(comparison, trial, sure * calls) / calls;
    /* Several lambdas share a row, whose mean rises when a quick one is taken away. */
    if (is_lambda)
        sure = fmin(sure, sample_rise(&from->time, &to->time) / sample_median(&from->calls));
    if (sure <= comparison->margin * base || sure * calls <= comparison->floor_ns)
        return;
    verdict_add(verdict, trial.slower, &from->each, &to->each);
    if (trial.slower == CHANGE_SLOWER)
        verdict_regress(verdict,
                        fmin(median_rise(&from->each, &to->each),
                             median_rise(&from->each_total, &to->each_total)),
                        sure, base);
}

static void judge_calls(const struct comparison *comparison, struct trial trial,
                        struct verdict *verdict)
{
    const struct tally *from = trial.from, *to = trial.to;
    double more = sample_rise(&from->calls, &to->calls);
    double sure = confirmed(comparison, trial, sample_rise(&from->time, &to->time));
    if (comparison->has_gaps || more <= COMPARISON_MARGIN * sample_median(&from->calls) ||
        fmin(sure, more * sample_median(&to->each)) <= comparison->floor_ns)
        return;
    enum change change = from->each.count > 0 ? trial.more_calls : trial.appeared;
    verdict_add(verdict, change, &from->calls, &to->calls);
    double rise = median_rise(&from->time, &to->time);
    if (change == CHANGE_MORE_CALLS)
        verdict_regress(verdict, rise, sure, sample_median(&from->time));
    /* A new function may only have taken work over, so it costs no more than the whole has lost. */
    double base = comparison->before_ns;
    if (change == CHANGE_NEW)
        verdict_regress(verdict, fmin(rise, comparison->whole.regression * base),
                        fmin(sure, comparison->whole.sure_regression * base), base);
}

static struct measurement whole_of(const struct model *model)
{
    struct measurement sum = {0};
    for (size_t i = 0; i < model->row_count; i++) {
        struct measurement time = time_of(&model->rows[i]->figures);
        sum = (struct measurement){sum.value + time.value, sum.blocked + time.blocked,
                                   sum.unsplit + time.unsplit, sum.stalls + time.stalls};
    }
    return with_least_stall(sum);
}

/* Fills `whole`, takes the side's gaps and floor into account, and returns its median run. */
static size_t survey(struct comparison *comparison, const struct runs *runs, struct sample *whole)
{
    double times[SAMPLE_RUNS_MAX] = {0};
    for (size_t i = 0; i < runs->count; i++) {
        struct measurement time = whole_of(runs->models[i]);
        struct losses losses = model_totals(runs->models[i], NULL).losses;
        comparison->has_gaps |= losses_sum(&losses).gaps > 0;
        comparison->floor_ns =
            fmin(comparison->floor_ns, FLOOR_SHARE * (time.value - time.blocked));
        sample_add(whole, time);
        times[i] = time.value;
    }
    size_t median = 0;
    while (median + 1 < runs->count && times[median] != sample_median(whole))
        median++;
    return median;
}

/* Many small changes add up, though each is under the floor. */
static void judge_whole(struct comparison *comparison, const struct runs *before,
                        const struct runs *after)
{
    struct sample old = {0}, new = {0};
    comparison->before_median = survey(comparison, before, &old);
    comparison->after_median = survey(comparison, after, &new);
    comparison->before_ns = sample_median(&old);
    comparison->after_ns = sample_median(&new);
    if (comparison->has_gaps)
        return;
    double sure = sum_rise(comparison, &old, &new);
    if (sure > comparison->margin * comparison->before_ns) {
        verdict_add(&comparison->whole, CHANGE_SLOWER, &old, &new);
        verdict_regress(&comparison->whole, median_rise(&old, &new), sure, comparison->before_ns);
    } else if (sum_rise(comparison, &new, &old) > comparison->margin * comparison->after_ns) {
        verdict_add(&comparison->whole, CHANGE_FASTER, &old, &new);
    }
}

/* Gives each function that has no difference yet one, with any of its rows on that side. */
static void list_functions(struct comparison *comparison, const struct runs *runs, bool is_after)
{
    for (const struct model *const *model = runs->models; model < runs->models + runs->count;
         model++) {
        for (size_t i = 0; i < (*model)->row_count; i++) {
            const struct model_row *row = (*model)->rows[i];
            struct difference *difference =
                id_map_enter(&comparison->by_symbol, row->key.symbol->id, sizeof *difference);
            difference->symbol = row->key.symbol;
            difference->is_muted |= row->figures.muted_ns > 0;
            *(is_after ? &difference->after : &difference->before) = row;
        }
    }
}

/* The functions of one source name that ran on one side only. */
struct strays {
    struct difference *gone, *new;
    size_t count;
};

/* One that is gone and one that is new are the same, if only the types in their names differ. */
static void match_renamed(struct comparison *comparison)
{
    struct id_map by_name = {0};
    struct buffer bare = {0};
    struct difference *difference;
    for (size_t at = 0; (difference = id_map_next(&comparison->by_symbol, &at));) {
        if (difference->before && difference->after)
            continue;
        const char *name = difference->symbol->name;
        struct name_parts parts = name_split((struct text){name, strlen(name)});
        name_bare(&bare, (struct text){name + parts.path, parts.parameters - parts.path});
        const char *key = text_finish(&bare);
        struct strays *strays =
            id_map_enter(&by_name, key_map_hash(key, strlen(key)), sizeof *strays);
        *(difference->after ? &strays->new : &strays->gone) = difference;
        strays->count++;
    }
    struct strays *strays;
    for (size_t at = 0; (strays = id_map_next(&by_name, &at));) {
        if (strays->count != 2 || !strays->gone || !strays->new)
            continue;
        strays->new->before = strays->gone->before;
        strays->new->is_muted |= strays->gone->is_muted;
        id_map_remove(&comparison->by_symbol, strays->gone->symbol->id);
        free(strays->gone);
    }
    id_map_release(&by_name, free);
    buffer_release(&bare);
}

static int compare_differences(const void *left, const void *right)
{
    const struct difference *a = *(struct difference *const *)left,
                            *b = *(struct difference *const *)right;
    if (a->is_muted != b->is_muted)
        return a->is_muted - b->is_muted;
    if (llabs(a->self_change_ns) != llabs(b->self_change_ns))
        return llabs(a->self_change_ns) > llabs(b->self_change_ns) ? -1 : 1;
    return strcmp(a->symbol->name, b->symbol->name);
}

static uint64_t self_ns(const struct model_row *row)
{
    return row ? row->figures.self_ns : 0;
}

static double shared_ns(const struct difference *difference)
{
    if (difference->is_muted || !self_ns(difference->before) || !self_ns(difference->after))
        return 0;
    return fmin(time_of(&difference->before->figures).value,
                time_of(&difference->after->figures).value);
}

static int compare_busiest_first(const void *left, const void *right)
{
    double a = shared_ns(*(struct difference *const *)left);
    double b = shared_ns(*(struct difference *const *)right);
    return COMPARE(b, a);
}

/*
 * Where there are too few runs to show how a function varies, other functions can show it. Most of
 * them have not changed, so their ratios of after to before scatter by chance. The result is how
 * far from the median ratio an outlier begins, by Tukey's rule. A shift of all alike is no noise.
 */
static double scatter_of(struct comparison *comparison)
{
    struct difference **busiest = comparison->differences;
    qsort(busiest, comparison->count, sizeof(void *), compare_busiest_first);
    if (sample_can_test(comparison->before_runs, comparison->after_runs) ||
        comparison->count < SCATTER_FUNCTIONS || shared_ns(busiest[SCATTER_FUNCTIONS - 1]) <= 0)
        return 0;
    struct sample logs = {0};
    for (size_t i = 0; i < SCATTER_FUNCTIONS; i++) {
        const struct figures *old = &busiest[i]->before->figures,
                             *new = &busiest[i]->after->figures;
        double ratio =
            time_of(new).value / (double)new->count / (time_of(old).value / (double)old->count);
        sample_add(&logs, (struct measurement){.value = log(ratio)});
    }
    double range = logs.runs[3 * logs.count / 4].value - logs.runs[logs.count / 4].value;
    return expm1(range / 2 + 1.5 * range);
}

static void judge_functions(struct comparison *comparison, const struct runs *before,
                            const struct runs *after)
{
    struct tally old, new;
    struct trial worse = {&old, &new, CHANGE_SLOWER, CHANGE_MORE_CALLS, CHANGE_NEW};
    struct trial better = {&new, &old, CHANGE_FASTER, CHANGE_FEWER_CALLS, CHANGE_GONE};
    for (size_t i = 0; i < comparison->count; i++) {
        struct difference *at = comparison->differences[i];
        tally_init(&old, before, at->before ? at->before->key.symbol : at->symbol);
        tally_init(&new, after, at->symbol);
        at->before = old.median;
        at->after = new.median;
        at->self_change_ns = (int64_t)(self_ns(at->after) - self_ns(at->before));
        at->verdict.p_value = NAN;
        if (!at->is_muted) {
            bool is_lambda = symbol_is_lambda(at->symbol);
            judge_speed(comparison, worse, is_lambda, &at->verdict);
            judge_speed(comparison, better, is_lambda, &at->verdict);
            judge_calls(comparison, worse, &at->verdict);
            judge_calls(comparison, better, &at->verdict);
        }
        comparison->changed_count += at->verdict.changes != 0;
        comparison->muted_count += at->is_muted;
        comparison->shared_count += at->before && at->after;
    }
}

void comparison_init(struct comparison *comparison, const struct runs *before,
                     const struct runs *after, double margin)
{
    *comparison = (struct comparison){
        .before_runs = before->count,
        .after_runs = after->count,
        .whole.p_value = NAN,
        .ticks = after->models[0]->ticks,
        .margin = margin,
        .floor_ns = INFINITY,
    };
    list_functions(comparison, before, false);
    list_functions(comparison, after, true);
    match_renamed(comparison);
    comparison->differences = allocated(calloc(comparison->by_symbol.count + 1, sizeof(void *)));
    for (size_t at = 0;
         (comparison->differences[comparison->count] = id_map_next(&comparison->by_symbol, &at));)
        comparison->count++;
    comparison->scatter = scatter_of(comparison);
    judge_whole(comparison, before, after);
    judge_functions(comparison, before, after);
    qsort(comparison->differences, comparison->count, sizeof(void *), compare_differences);
}

void comparison_release(struct comparison *comparison)
{
    free(comparison->differences);
    id_map_release(&comparison->by_symbol, free);
}

const struct difference *comparison_find(const struct comparison *comparison,
                                         const struct symbol *symbol)
{
    return id_map_get(&comparison->by_symbol, symbol->id);
}
