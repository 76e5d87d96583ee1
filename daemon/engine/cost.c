#include "engine/cost.h"

#include <time.h>

#include "engine/subscriber.h"

enum {
    FEED_PERCENT = 20,
    USER_PERCENT = 40,
    /* A debt is judged by how long it takes to pay off. */
    HIGH_MS = 500,
    EXCESSIVE_MS = 5000,
    NS_PER_PERCENT_OF_MS = 10000,
};

const char COST_REFUSAL[] =
    "matching the names of functions takes too much of the daemon's time; use fewer or simpler "
    "globs and patterns";

uint64_t cost_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* Returns how long it will take to pay off, in ms. */
static uint64_t debt_add(struct debt *debt, uint64_t more_ns, uint64_t now_ms, uint64_t percent)
{
    uint64_t ns_per_ms = percent * NS_PER_PERCENT_OF_MS;
    uint64_t paid_ns = (now_ms - debt->at_ms) * ns_per_ms;
    debt->owed_ns = (debt->owed_ns > paid_ns ? debt->owed_ns - paid_ns : 0) + more_ns;
    debt->at_ms = now_ms;
    return debt->owed_ns / ns_per_ms;
}

static enum cost_level debts_add(struct feed *feed, uint64_t more_ns)
{
    if (feed->engine->limits.lossless || list_is_empty(&feed->subscribers))
        return COST_FAIR;
    struct user *user =
        CONTAINER_OF(feed->subscribers.next, struct subscriber, feed_link)->peer.user;
    uint64_t now_ms = engine_now_ms(feed->engine);
    uint64_t feed_ms = debt_add(&feed->debt, more_ns, now_ms, FEED_PERCENT);
    uint64_t user_ms = debt_add(&user->debt, more_ns, now_ms, USER_PERCENT);
    /* The user's debt holds back only those feeds that have a part in it, or have shown nothing. */
    uint64_t owed_ms = user_ms > feed_ms && !feed->is_cheap ? user_ms : feed_ms;
    if (owed_ms > EXCESSIVE_MS)
        return COST_EXCESSIVE;
    return owed_ms > HIGH_MS ? COST_HIGH : COST_FAIR;
}

enum cost_level cost_level(struct feed *feed)
{
    return debts_add(feed, 0);
}

enum cost_level cost_charge(struct feed *feed, uint64_t spent_ns, uint64_t free_ns)
{
    feed->is_cheap = spent_ns <= free_ns;
    return feed->is_cheap ? COST_FAIR : debts_add(feed, spent_ns - free_ns);
}
