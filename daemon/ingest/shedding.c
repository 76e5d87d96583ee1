#include "daemon/ingest/shedding.h"

#include <math.h>

enum {
    /* Costs are averaged over about this many records. */
    SPAN_RECORDS = 1 << 20,
    /* An overflow counts as a full buffer for this long, since a producer need not report its fill.
     */
    OVERFLOW_TICKS = 500 / ENGINE_TICK_MS,
    /* One long gap is better than many short ones. */
    SHED_MIN_TICKS = 100 / ENGINE_TICK_MS,
    CHEAP_TIMES = 3,
};

/* Rows for each record. Less than this is too little to be worth shedding. */
static const double COST_MIN = 0.01;

/* At this cost the daemon is about as fast as a thread that does nothing but record. */
static const double COST_OF_RECORDING = 2;

static double cost_of(const struct observer *observer)
{
    return (double)observer->work / (double)(observer->work_span + 1);
}

/* The cost above which observers are shed, or 0 if none is. */
static double limit_find(const struct list *observers, struct pressure pressure,
                         const struct daemon_state *daemon)
{
    bool has_overflowed =
        pressure.overflow_tick > 0 && daemon->ticks - pressure.overflow_tick < OVERFLOW_TICKS;
    uint32_t fill_percent = has_overflowed ? 100 : pressure.fill_percent;
    if (fill_percent == 0 || daemon->limits.lossless)
        return 0;
    double least = INFINITY, most = 0, total = 0;
    LIST_FOR_EACH (observer, observer, observers, process_link) {
        if (!observer->selection)
            continue;
        double cost = cost_of(observer);
        least = fmin(least, cost);
        most = fmax(most, cost);
        total += cost;
    }
    /* How full it may be by the time that these records are done with. */
    if (fill_percent * fmax(1, total / COST_OF_RECORDING) < 50)
        return 0;
    double limit = fill_percent < 25 ? most / 2 : fill_percent < 50 ? most / 8 : 0;
    return fmax(limit, CHEAP_TIMES * least + COST_MIN);
}

void shedding_choose(const struct list *observers, struct pressure pressure,
                     const struct daemon_state *daemon, size_t record_count)
{
    double limit = limit_find(observers, pressure, daemon);
    uint64_t ticks = daemon->ticks;
    LIST_FOR_EACH (observer, observer, observers, process_link) {
        bool was_shed = observer->is_shed;
        if (limit > 0 && cost_of(observer) > limit)
            observer->shed_until_tick = ticks + SHED_MIN_TICKS;
        observer->is_shed = ticks < observer->shed_until_tick;
        if (observer->is_shed)
            continue;
        if (was_shed)
            observer->events->missed(observer, GAP_RECORDS, 0);
        if ((observer->work_span += record_count) > SPAN_RECORDS) {
            observer->work_span /= 2;
            observer->work /= 2;
        }
    }
}
