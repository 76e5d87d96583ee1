#include "producer/send/scheduler.h"

#include "producer/base/clock.h"
#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "proto/base/numbers.h"

static uint64_t least(uint64_t a, uint64_t b)
{
    return MIN(a, b);
}

/* How long the thread has been off the CPU since the wall clock led its CPU clock by `idle_ns`. */
static uint64_t off_cpu_since_ns(int tid, uint64_t idle_ns)
{
    uint64_t cpu_ns = clock_thread_ns(tid);
    int64_t gained_ns = (int64_t)(clock_monotonic_ns() - cpu_ns - idle_ns);
    return gained_ns > 0 ? (uint64_t)gained_ns : 0;
}

/* The kernel counts a sleep when it begins, so the last reading may have seen one of this group. */
static bool may_have_slept(struct scheduler_account *account, struct region *text, int tid)
{
    const char *status = confinement_read_thread_file(text, tid, "status");
    uint64_t count = status ? text_field_number(status, "voluntary_ctxt_switches:", 10) : 0;
    bool had_slept = account->had_slept;
    account->had_slept = !status || count != account->sleep_count;
    account->sleep_count = count;
    return had_slept || account->had_slept;
}

struct wait_group scheduler_read(struct scheduler_account *account, struct region *text, int tid,
                                 const struct waiting *waiting)
{
    uint64_t idle_ns = atomic_load(&waiting->noted_idle_ns);
    uint64_t noted_ns = atomic_load(&waiting->noted_ns), wait_ns = noted_ns - account->noted_ns;
    struct wait_group group = {account->noted_ns, wait_ns, wait_ns, wait_ns};
    bool was_open = account->is_open, has_slept = may_have_slept(account, text, tid);
    account->noted_ns = noted_ns;
    account->is_open = true;

    /* "CPU_NS DELAY_NS TURNS". The delay grows as each turn on a CPU begins. */
    const char *counts = confinement_read_thread_file(text, tid, "schedstat");
    counts = counts ? counts : "";
    text_number(&counts, 10);
    uint64_t delay_ns = text_number(&counts, 10), turn_count = text_number(&counts, 10);
    if (turn_count == 0)
        return group;

    /* The thread may have waited again since its last note, unless it has had only one turn. */
    uint64_t new_ns = delay_ns - account->delay_ns, most_ns = new_ns + account->early_ns;
    bool is_one_wait = turn_count == account->turn_count + 1 && account->early_ns == 0;
    uint64_t early_ns =
        is_one_wait && new_ns <= wait_ns ? 0 : least(most_ns, off_cpu_since_ns(tid, idle_ns));
    /* A thread that has not slept lost the rest to a hypervisor, which the delay leaves out. */
    if (has_slept) {
        group.preempted_max_ns = least(wait_ns, most_ns);
        group.blocked_max_ns = excess(wait_ns, was_open ? excess(new_ns, early_ns) : 0);
    } else {
        group.blocked_max_ns = 0;
    }
    account->early_ns = early_ns;
    account->delay_ns = delay_ns;
    account->turn_count = turn_count;
    return group;
}
