#include "daemon/analysis/budget.h"

#include <stdlib.h>

enum {
    /* Less than this says too little about the process, or about one function. */
    WINDOW_MIN_CPU_NS = 20000000,
    FUNCTION_MIN_RECORDS = 200,
};

/*
 * Muting aims well below the budget: the producer measures a record's cost in a hot loop, and the
 * rare records that remain find colder caches.
 */
static const double AIM = 0.5;
/* If tracing seems to be nearly all that a process does, the cost of a record is overstated. */
static const double UNTRACED_MIN_SHARE = 0.05;

void budget_count(struct budget *budget, const struct slotted_batch *batch)
{
    budget->slot_count = budget->set->slot_count;
    budget->records = quota_grow(budget->set->functions->quota, budget->records, &budget->capacity,
                                 budget->slot_count, sizeof *budget->records);
    uint64_t *records = budget->records;
    for (size_t i = 0, count = batch->records->count; i < count; i++)
        records[batch->slots[i]]++;
}

static void window_start(struct budget *budget, const struct usage *usage)
{
    for (size_t slot = 0; slot < budget->slot_count; slot++)
        budget->records[slot] = 0;
    budget->started = true;
    budget->at_start = *usage;
}

static int hotter_first(const void *left, const void *right, void *context)
{
    const uint64_t *records = context;
    uint64_t a = records[*(const uint32_t *)left];
    uint64_t b = records[*(const uint32_t *)right];
    return (a < b) - (a > b);
}

/* How many of the records that arrived the budget pays for. Dropped ones are alike, it assumes. */
static double records_allowed(const struct budget *budget, const struct usage *usage)
{
    double arrived = 0;
    for (size_t slot = 0; slot < budget->slot_count; slot++)
        arrived += (double)budget->records[slot];
    double produced = arrived + (double)(usage->records_lost - budget->at_start.records_lost);
    double tracing_ns = produced * usage->record_cost_ps / 1000;
    double cpu_ns = (double)(usage->cpu_ns - budget->at_start.cpu_ns);
    double untraced_ns = cpu_ns - tracing_ns;
    if (untraced_ns < UNTRACED_MIN_SHARE * cpu_ns)
        untraced_ns = UNTRACED_MIN_SHARE * cpu_ns;
    return tracing_ns > 0 ? arrived * (untraced_ns * budget->percent / 100) / tracing_ns : arrived;
}

static size_t hottest_choose(const struct budget *budget, double allowed, uint32_t *slots)
{
    const bool *selected = budget->set->selected;
    double records = 0;
    size_t count = 0;
    for (uint32_t slot = 0; slot < budget->slot_count; slot++) {
        records += selected[slot] ? (double)budget->records[slot] : 0;
        if (selected[slot] && budget->records[slot] >= FUNCTION_MIN_RECORDS)
            slots[count++] = slot;
    }
    if (records <= allowed)
        return 0;

    qsort_r(slots, count, sizeof *slots, hotter_first, budget->records);
    size_t chosen = 0;
    for (; chosen < count && records > AIM * allowed; chosen++)
        records -= (double)budget->records[slots[chosen]];
    return chosen;
}

size_t budget_review(struct budget *budget, const struct usage *usage, uint32_t **slots)
{
    if (budget->started && usage->cpu_ns - budget->at_start.cpu_ns < WINDOW_MIN_CPU_NS)
        return 0;
    size_t count = 0;
    if (budget->started) {
        *slots = quota_alloc(NULL, budget->slot_count * sizeof **slots);
        count = hottest_choose(budget, records_allowed(budget, usage), *slots);
    }
    window_start(budget, usage);
    return count;
}

void budget_release(struct budget *budget)
{
    quota_free(budget->set->functions->quota, budget->records);
}
