#include "xrayctl/model/sample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"

void sample_add(struct sample *sample, struct measurement measurement)
{
    size_t at = sample->count++;
    for (; at > 0 && sample->runs[at - 1].value > measurement.value; at--)
        sample->runs[at] = sample->runs[at - 1];
    sample->runs[at] = measurement;
}

double sample_median(const struct sample *sample)
{
    return sample->runs[sample->count / 2].value;
}

/* Blocked time counts only as far as it has moved for certain, whatever the unsplit time was. */
static double rise_of(struct measurement from, struct measurement to)
{
    double more = to.blocked - from.blocked;
    return to.value - from.value - fmin(fmax(more, -to.unsplit), from.unsplit);
}

/*
 * Take m runs of one side and n of the other, and let U count the pairs of runs that the first side
 * wins. If the sides do not differ, all orders of the m + n runs are equally likely. This returns
 * twice the share of the orders whose U is at most `u`.
 *
 * The number of orders with each U is a coefficient of the Gaussian binomial, the product of
 * (1 - x^(n + i)) / (1 - x^i) for i from 1 to m. With 64 runs a side they still fit in 128 bits.
 */
static double chance_of(size_t u, size_t m, size_t n)
{
    __uint128_t orders[SAMPLE_RUNS_MAX * SAMPLE_RUNS_MAX / 2 + 1];
    memset(orders, 0, (u + 1) * sizeof *orders);
    orders[0] = 1;
    double all = 1, some = 0;
    for (size_t i = 1; i <= m; i++) {
        for (size_t k = u; k >= n + i; k--)
            orders[k] -= orders[k - n - i];
        for (size_t k = i; k <= u; k++)
            orders[k] += orders[k - i];
        all = all * (double)(n + i) / (double)i;
    }
    for (size_t k = 0; k <= u; k++)
        some += (double)orders[k];
    return fmin(2 * some / all, 1);
}

/* One run says nothing of how runs vary, however many the other side has. */
bool sample_can_test(size_t count, size_t other_count)
{
    return count > 1 && other_count > 1 && chance_of(0, count, other_count) < SAMPLE_ALPHA;
}

double sample_p_value(const struct sample *a, const struct sample *b)
{
    size_t wins = 0, losses = 0;
    for (size_t i = 0; i < a->count; i++) {
        for (size_t k = 0; k < b->count; k++) {
            wins += rise_of(a->runs[i], b->runs[k]) < 0;
            losses += rise_of(a->runs[i], b->runs[k]) > 0;
        }
    }
    size_t ties = a->count * b->count - wins - losses;
    return chance_of((MIN(wins, losses)) + ties / 2, a->count, b->count);
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return COMPARE(a, b);
}

/* How far `to` can be lowered and still be significantly higher: the bound of Hodges and Lehmann.
 */
static double least_shift(const struct sample *from, const struct sample *to)
{
    double shifts[SAMPLE_RUNS_MAX * SAMPLE_RUNS_MAX];
    size_t count = from->count * to->count;
    for (size_t i = 0; i < count; i++)
        shifts[i] = rise_of(from->runs[i / to->count], to->runs[i % to->count]);
    qsort(shifts, count, sizeof *shifts, compare_doubles);
    size_t losses = 0; /* The most pairs that a side may lose in a significant result. */
    for (size_t too_many = count / 2; losses + 1 < too_many;) {
        size_t middle = (losses + too_many) / 2;
        *(chance_of(middle, from->count, to->count) < SAMPLE_ALPHA ? &losses : &too_many) = middle;
    }
    return shifts[losses];
}

double sample_rise(const struct sample *from, const struct sample *to)
{
    if (sample_can_test(from->count, to->count))
        return fmax(least_shift(from, to), 0);
    double least = from->count > 0 && to->count > 0 ? INFINITY : 0;
    for (size_t i = 0; i < from->count; i++)
        for (size_t k = 0; k < to->count; k++)
            least = fmin(least, rise_of(from->runs[i], to->runs[k]) - to->runs[k].stalls);
    return fmax(least, 0);
}
