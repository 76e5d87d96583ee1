#include "daemon/functions/budget.h"

#include <math.h>
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/base/timebase.h"

enum {
    /* A window is full after this much CPU time, or this long. */
    WINDOW_CPU_NS = 100 * 1000 * 1000,
    WINDOW_MS = 1000,
    TRIAL_WINDOW_MS = 250,
    /* It ends early when it is this far over the budget. */
    BURST_NS = 1500 * 1000,
    TRIAL_BURST_NS = 500 * 1000,
    TRIAL_PAUSE_MIN_MS = 1000,
    TRIAL_PAUSE_MAX_MS = 20000,
    /* Each relapse doubles a trial and the least pause, since work in bursts fools a short one. */
    RELAPSES_MAX = 4,
    RELAPSES_FORGOTTEN_MS = 60000,
    ACCOUNTS_MAX = 1 << 18,
    UNBUDGETED_WARNING_PERCENT = 10,
};

/*
 * Muting aims at this part of the budget: the producer measures a record's cost in a hot loop, and
 * the rare records that remain find colder caches.
 */
static const double AIM = 0.4;
/* Trials, and the bursts before a mute, may take this part. */
static const double TRIAL_SHARE = 0.3;
/* Named functions leave the others this part, so that a slow call still shows its rare callees. */
static const double UNNAMED_MIN_SHARE = 0.5;
/* A short window shows only the hottest functions for sure, so it spares this part of its records.
 */
static const double SHORT_WINDOW_SPARED = 0.02;
/* If tracing seems to be nearly all that a process does, the cost of a record is overstated. */
static const double UNTRACED_MIN_SHARE = 0.05;
/* A process counts as using this much of a core, so that one which is nearly idle shows it all. */
static const double LOAD_MIN = 0.05;

struct budget *budget_new(struct quota *quota, double percent)
{
    struct budget *budget = quota_alloc(quota, sizeof *budget);
    *budget = (struct budget){.quota = quota, .references = 1, .percent = percent};
    return budget;
}

void budget_release(struct budget *budget)
{
    if (--budget->references > 0)
        return;
    quota_map_forget(budget->quota, &budget->places);
    quota_free(budget->quota, budget->accounts);
    quota_free(budget->quota, budget);
}

struct account *budget_find(struct budget *budget, const struct symbols *symbols, uint32_t index,
                            bool may_add)
{
    uint64_t key = symbols ? (uintptr_t)&symbols->functions[index] : index;
    size_t place = (size_t)id_map_get(&budget->places, key);
    if (place == 0 && may_add && budget->account_count < ACCOUNTS_MAX) {
        place = ++budget->account_count;
        budget->accounts = quota_grow(budget->quota, budget->accounts, &budget->account_capacity,
                                      place, sizeof *budget->accounts);
        budget->accounts[place - 1] = (struct account){.symbols = symbols, .index = index};
        quota_map_put(budget->quota, &budget->places, key, (void *)place);
    }
    return place > 0 ? &budget->accounts[place - 1] : NULL;
}

enum group { GROUP_MUTED, GROUP_NAMED, GROUP_TRACED, GROUP_ON_TRIAL, GROUP_COUNT };

static enum group group_of(const struct account *account)
{
    if (account->is_muted)
        return account->is_on_trial ? GROUP_ON_TRIAL : GROUP_MUTED;
    return account->is_named ? GROUP_NAMED : GROUP_TRACED;
}

/* A window so far. */
struct bill {
    double record_ns; /* Dropped records are shared out among those that arrived. */
    double untraced_ns;
    double load;
    bool is_full;
    double group_ns[GROUP_COUNT];
    double allowed_ns; /* For the functions that are not named. */
};

static struct bill bill_begin(const struct budget *budget, uint64_t now_ms)
{
    double tracing_ns = budget->spent.tracing_ns, cpu_ns = (double)budget->spent.cpu_ns;
    uint64_t wall_ms = now_ms - budget->window_start_ms;
    double wall_ns = (double)(wall_ms + 1) * NS_PER_MS;
    return (struct bill){
        .record_ns = tracing_ns / fmax((double)budget->spent.records, 1),
        .untraced_ns =
            fmax(cpu_ns - tracing_ns, fmax(UNTRACED_MIN_SHARE * cpu_ns, LOAD_MIN * wall_ns)),
        .load = fmax(cpu_ns / wall_ns, LOAD_MIN),
        .is_full = budget->is_in_trial ? wall_ms >= (uint64_t)TRIAL_WINDOW_MS << budget->relapses
                                       : wall_ms >= WINDOW_MS || cpu_ns >= WINDOW_CPU_NS,
    };
}

static void bill_itemize(struct bill *bill, const struct budget *budget)
{
    for (size_t i = 0; i < budget->account_count; i++)
        bill->group_ns[group_of(&budget->accounts[i])] +=
            (double)budget->accounts[i].records * bill->record_ns;
    double all_ns = bill->untraced_ns * budget->percent / 100;
    bill->allowed_ns = fmax(all_ns - bill->group_ns[GROUP_NAMED], UNNAMED_MIN_SHARE * all_ns);
}

/* After a change, the next window begins when the first process has obeyed. */
static void window_end(struct budget *budget, uint64_t now_ms, bool has_changed)
{
    for (size_t i = 0; i < budget->account_count; i++)
        budget->accounts[i].records = 0;
    budget->spent = (struct spending){0};
    budget->window_start_ms = now_ms;
    budget->has_window = !has_changed;
    budget->version += has_changed;
}

static int hotter_first(const void *left, const void *right)
{
    uint64_t a = (*(struct account *const *)left)->records;
    uint64_t b = (*(struct account *const *)right)->records;
    return COMPARE(b, a);
}

/* One review, while it is under way. */
struct judging {
    struct budget *budget;
    struct bill bill;
    bool has_relapse;
    bool has_stopped; /* Some function. */
};

/* Stops the hottest functions of a group, until the rest cost no more than `aim_ns`. */
static void group_cut(struct judging *judging, enum group group, double aim_ns)
{
    struct budget *budget = judging->budget;
    double *cost_ns = &judging->bill.group_ns[group];
    if (!judging->bill.is_full)
        aim_ns = fmax(aim_ns, SHORT_WINDOW_SPARED * *cost_ns);
    struct account **hottest = quota_alloc(NULL, budget->account_count * sizeof(struct account *));
    size_t count = 0;
    for (size_t i = 0; i < budget->account_count; i++)
        if (budget->accounts[i].records > 0 && group_of(&budget->accounts[i]) == group)
            hottest[count++] = &budget->accounts[i];
    qsort(hottest, count, sizeof(struct account *), hotter_first);

    for (size_t i = 0; aim_ns < *cost_ns && i < count; i++) {
        struct account *account = hottest[i];
        double saved_ns = (double)account->records * judging->bill.record_ns;
        *cost_ns -= saved_ns;
        budget->overspent_ns += saved_ns;
        judging->has_stopped = true;
        judging->has_relapse |=
            group == GROUP_TRACED && account->was_muted && !judging->bill.is_full;
        budget->muted_count += !account->is_muted;
        account->is_muted = account->was_muted = true;
        account->is_on_trial = false;
    }
    quota_free(NULL, hottest);
}

static void trial_judge(struct judging *judging)
{
    struct budget *budget = judging->budget;
    const struct bill *bill = &judging->bill;
    /* However full the budget is, a function that has become rare comes back. */
    group_cut(judging, GROUP_ON_TRIAL,
              fmax(AIM * bill->allowed_ns - bill->group_ns[GROUP_TRACED],
                   SHORT_WINDOW_SPARED * bill->allowed_ns));
    if (!bill->is_full)
        return;
    budget->is_in_trial = false;
    budget->version++;
    for (struct account *account = budget->accounts;
         account < budget->accounts + budget->account_count; account++) {
        if (group_of(account) != GROUP_ON_TRIAL)
            continue;
        account->is_muted = account->is_on_trial = false;
        budget->muted_count--;
    }
}

static void trial_postpone(const struct judging *judging, uint64_t now_ms)
{
    struct budget *budget = judging->budget;
    double load = judging->bill.load;
    if (now_ms - budget->relapse_ms >= RELAPSES_FORGOTTEN_MS)
        budget->relapses = 0;
    if (judging->has_relapse) {
        budget->relapses += budget->relapses < RELAPSES_MAX;
        budget->relapse_ms = now_ms;
    }
    double pause_ms =
        budget->overspent_ns / NS_PER_MS / (load * TRIAL_SHARE * budget->percent / 100);
    budget->trial_due_ms =
        now_ms +
        (uint64_t)fmin(fmax(pause_ms, TRIAL_PAUSE_MIN_MS << budget->relapses), TRIAL_PAUSE_MAX_MS);
}

/* Returns whether the window is over. */
static bool window_judge(struct judging *judging)
{
    struct budget *budget = judging->budget;
    struct bill *bill = &judging->bill;
    bill_itemize(bill, budget);
    double over_ns = bill->group_ns[GROUP_TRACED] - bill->allowed_ns;
    bool is_over = over_ns > (bill->is_full ? 0 : BURST_NS);
    bool is_trial_over = bill->group_ns[GROUP_ON_TRIAL] > bill->allowed_ns + TRIAL_BURST_NS;
    if (is_over)
        group_cut(judging, GROUP_TRACED, AIM * bill->allowed_ns);
    if (budget->is_in_trial && (is_trial_over || bill->is_full))
        trial_judge(judging);
    return is_over || is_trial_over || bill->is_full;
}

/* The cost of what is never muted, if that is too high and has not been said. Or 0. */
static double excess_find(struct budget *budget, const struct bill *bill)
{
    double cost_ns = budget->percent > 0 ? bill->group_ns[GROUP_NAMED]
                                         : (double)budget->spent.chosen_records * bill->record_ns;
    double percent = 100 * cost_ns / bill->untraced_ns;
    if (!bill->is_full || budget->has_warned ||
        percent <= (budget->percent > 0 ? budget->percent : UNBUDGETED_WARNING_PERCENT))
        return 0;
    budget->has_warned = true;
    return percent;
}

double budget_review(struct budget *budget, uint64_t now_ms)
{
    if (!budget->has_window) {
        budget->has_window = true;
        budget->window_start_ms = now_ms;
    }
    struct judging judging = {budget, bill_begin(budget, now_ms), .has_relapse = false};
    bool could_be_over =
        budget->percent > 0 &&
        budget->spent.tracing_ns > (budget->is_in_trial ? TRIAL_BURST_NS : BURST_NS);
    bool was_in_trial = budget->is_in_trial;
    if ((!judging.bill.is_full && !could_be_over) ||
        (budget->percent > 0 && !window_judge(&judging)))
        return 0;
    double excessive_percent = excess_find(budget, &judging.bill);
    if (judging.has_stopped || was_in_trial)
        trial_postpone(&judging, now_ms);
    window_end(budget, now_ms, judging.has_stopped);
    return excessive_percent;
}

bool budget_wants_trial(const struct budget *budget, uint64_t now_ms)
{
    return budget->muted_count > 0 && !budget->is_in_trial && now_ms >= budget->trial_due_ms;
}

bool budget_begin_trial(struct budget *budget)
{
    if (budget->muted_count == 0 || budget->is_in_trial)
        return false;
    for (size_t i = 0; i < budget->account_count; i++)
        budget->accounts[i].is_on_trial = budget->accounts[i].is_muted;
    budget->is_in_trial = true;
    budget->overspent_ns = 0;
    window_end(budget, 0, true);
    return true;
}
