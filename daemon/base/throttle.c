#include "daemon/base/throttle.h"

#include <time.h>

#include "proto/base/timebase.h"

enum {
    SUBSCRIPTION_PERCENT = 20,
    USER_PERCENT = 40,
    /* A debt is judged by how long it takes to pay off. */
    HIGH_MS = 500,
    EXCESSIVE_MS = 5000,
    NS_PER_PERCENT_OF_MS = 10000,
};

const char THROTTLE_REFUSAL[] =
    "matching the names of functions takes too much of the daemon's time; use fewer or simpler "
    "globs and patterns";

/* How long each debt will take to pay off. */
struct owed {
    uint64_t subscription_ms;
    uint64_t user_ms;
};

static uint64_t debt_add(struct debt *debt, uint64_t more_ns, uint64_t now_ms, uint64_t percent)
{
    uint64_t ns_per_ms = percent * NS_PER_PERCENT_OF_MS;
    uint64_t paid_ns = (now_ms - debt->at_ms) * ns_per_ms;
    debt->owed_ns = (debt->owed_ns > paid_ns ? debt->owed_ns - paid_ns : 0) + more_ns;
    debt->at_ms = now_ms;
    return debt->owed_ns / ns_per_ms;
}

static struct owed debts_add(struct throttle *throttle, uint64_t more_ns)
{
    if (!throttle_is_on(throttle))
        return (struct owed){0};
    uint64_t now_ms = daemon_now_ms(throttle->user->daemon);
    return (struct owed){debt_add(&throttle->debt, more_ns, now_ms, SUBSCRIPTION_PERCENT),
                         debt_add(&throttle->user->debt, more_ns, now_ms, USER_PERCENT)};
}

bool throttle_is_on(const struct throttle *throttle)
{
    return throttle->user && !throttle->user->daemon->limits.lossless;
}

enum throttle_allowance throttle_allowance(struct throttle *throttle)
{
    struct owed owed = debts_add(throttle, 0);
    if (owed.subscription_ms > HIGH_MS)
        return THROTTLE_NO_WORK;
    return owed.user_ms > HIGH_MS ? THROTTLE_FREE_WORK : THROTTLE_ANY_WORK;
}

uint64_t throttle_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

void throttle_charge_rows(struct throttle *throttle, struct work_done work, uint64_t start_ns)
{
    if (work.steps <= work.free_steps)
        return;
    __uint128_t spent_ns = throttle_clock_ns() - start_ns;
    debts_add(throttle, (uint64_t)(spent_ns * (work.steps - work.free_steps) / work.steps));
}

void throttle_charge_names(struct throttle *throttle, struct work_done work)
{
    if (work.steps <= work.free_steps)
        return;
    struct owed owed = debts_add(throttle, work.steps - work.free_steps);
    throttle->is_refused |= owed.subscription_ms > EXCESSIVE_MS || owed.user_ms > EXCESSIVE_MS;
}
