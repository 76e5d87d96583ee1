#include "proto/trace/wait_split.h"

#include "proto/base/numbers.h"

void wait_split_add(struct thread_state *state, const struct wait_group *group, uint64_t wait_ns)
{
    /* Where the wait begins and ends within the group. */
    uint64_t from_ns = state->blocked_ns + state->preempted_ns - group->from_ns;
    uint64_t to_ns = from_ns + wait_ns;
    bool is_within = from_ns < group->off_cpu_ns && to_ns <= group->off_cpu_ns &&
                     group->blocked_max_ns + group->preempted_max_ns >= group->off_cpu_ns;
    if (!is_within || from_ns == 0)
        state->unsplit_ns += state->doubt_ns;
    state->doubt_ns = 0;
    if (!is_within) {
        state->blocked_ns += wait_ns;
        state->unsplit_ns += wait_ns;
        return;
    }
    uint64_t preempted_ns = excess(to_ns, group->blocked_max_ns);
    uint64_t added_ns = preempted_ns - excess(from_ns, group->blocked_max_ns);
    state->preempted_ns += added_ns;
    state->blocked_ns += wait_ns - added_ns;
    uint64_t rest_ns = to_ns - preempted_ns - excess(to_ns, group->preempted_max_ns);
    *(to_ns < group->off_cpu_ns ? &state->doubt_ns : &state->unsplit_ns) += rest_ns;
}

void wait_split_charge(struct waits *sum, const struct thread_state *before,
                       const struct thread_state *now)
{
    if (waits_off_cpu_ns(*sum) == 0) {
        sum->preempted_ns = -before->doubt_ns;
        sum->blocked_ns = before->doubt_ns;
        sum->unsplit_ns = 2 * before->doubt_ns;
    }
    sum->blocked_ns += now->blocked_ns - before->blocked_ns;
    sum->preempted_ns += now->preempted_ns - before->preempted_ns;
    sum->unsplit_ns += now->unsplit_ns + now->doubt_ns - before->unsplit_ns - before->doubt_ns;
    sum->is_known &= now->period != 0 && now->period == before->period;
}
