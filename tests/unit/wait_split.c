/* What is called blocked or preempted is certain, whatever the waits of a group really were. */
#include "proto/trace/wait_split.h"

#include "support/random.h"
#include "support/test.h"

enum { WAIT_COUNT = 24 };
#define MS UINT64_C(1000000)

/* The waits of a call that was open for those from `first` up to `end`. */
static struct waits call_over(const struct thread_state *states, size_t first, size_t end)
{
    struct waits sum = {.is_known = true};
    for (size_t i = first; i < end; i++)
        wait_split_charge(&sum, &states[i], &states[i + 1]);
    return wait_split_result(sum);
}

TEST(a_call_is_split_as_far_as_its_share_of_the_group_allows)
{
    struct wait_group group = {0, 50 * MS, 46 * MS, 4 * MS};
    struct thread_state states[6] = {{.period = 1}};
    for (size_t i = 1; i < COUNT_OF(states); i++) {
        states[i] = states[i - 1];
        wait_split_add(&states[i], &group, 10 * MS);
    }
    struct waits one = call_over(states, 2, 3), all = call_over(states, 0, 5);
    ck_assert_uint_eq(one.blocked_ns, 10 * MS);
    ck_assert_uint_eq(one.unsplit_ns, 4 * MS);
    ck_assert_uint_eq(call_over(states, 1, 4).unsplit_ns, 4 * MS);
    ck_assert_uint_eq(all.blocked_ns, 46 * MS);
    ck_assert_uint_eq(all.preempted_ns, 4 * MS);
    ck_assert_uint_eq(all.unsplit_ns, 0);
}

TEST(a_wait_that_the_scheduler_has_not_told_of_is_unsplit)
{
    struct thread_state states[2] = {{.period = 1}, {.period = 1}};
    wait_split_add(&states[1], &(struct wait_group){0}, MS);
    ck_assert_uint_eq(call_over(states, 0, 1).unsplit_ns, MS);
    ck_assert_uint_eq(waits_cpu_ns(call_over(states, 0, 1), 3 * MS), 2 * MS);
}

/* `truth[i]` has the totals before wait `i`. The scheduler's answers are up to 1 ms too wide. */
static void waits_stage(struct random *random, struct waits *truth, struct thread_state *states)
{
    for (size_t i = 0; i < WAIT_COUNT; i++) {
        truth[i + 1] = truth[i];
        truth[i + 1].blocked_ns += random_below(random, 2) * random_below(random, 9 * MS);
        truth[i + 1].preempted_ns += 1 + random_below(random, 2) * random_below(random, 3 * MS);
    }
    for (size_t i = 0; i < WAIT_COUNT;) {
        size_t end = i + 1 + random_below(random, WAIT_COUNT - i);
        struct wait_group group = {
            waits_off_cpu_ns(truth[i]), waits_off_cpu_ns(truth[end]) - waits_off_cpu_ns(truth[i]),
            truth[end].blocked_ns - truth[i].blocked_ns + random_below(random, MS),
            truth[end].preempted_ns - truth[i].preempted_ns + random_below(random, MS)};
        for (; i < end; i++) {
            states[i + 1] = states[i];
            wait_split_add(&states[i + 1], &group,
                           waits_off_cpu_ns(truth[i + 1]) - waits_off_cpu_ns(truth[i]));
        }
    }
}

TEST(no_call_is_given_more_of_either_kind_than_it_had)
{
    for (uint64_t round = 0; round < 200; round++) {
        struct random random = random_start(round);
        struct waits truth[WAIT_COUNT + 1] = {{0}};
        struct thread_state states[WAIT_COUNT + 1] = {{.period = 1}};
        waits_stage(&random, truth, states);
        size_t first = random_below(&random, WAIT_COUNT);
        for (size_t end = first + 1; end <= WAIT_COUNT; end++) {
            struct waits waits = call_over(states, first, end);
            ck_assert_uint_eq(waits_off_cpu_ns(waits),
                              waits_off_cpu_ns(truth[end]) - waits_off_cpu_ns(truth[first]));
            ck_assert_uint_le(waits.preempted_ns,
                              truth[end].preempted_ns - truth[first].preempted_ns);
            ck_assert_uint_le(waits.blocked_ns - waits.unsplit_ns,
                              truth[end].blocked_ns - truth[first].blocked_ns);
        }
    }
}
