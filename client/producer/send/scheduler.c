#include "producer/send/scheduler.h"

#include "producer/base/clock.h"
#include "producer/base/confinement.h"
#include "producer/base/text.h"

/*
 * If it has not, a hypervisor or an interrupt had its CPU, which the scheduler does not count.
 * A sleep is counted when it begins, so an earlier reading may have seen the one that has now
 * ended.
 */
static bool thread_has_slept(struct scheduler_account *account, struct region *text, int tid,
                             uint64_t from_ticks)
{
    const char *status = confinement_read_thread_file(text, tid, "status");
    uint64_t before = account->sleep_count;
    account->sleep_count = status ? text_field_number(status, "voluntary_ctxt_switches:", 10) : 0;
    if (!status || account->sleep_count != before)
        account->slept_ticks = clock_ticks();
    return account->slept_ticks >= from_ticks;
}

struct scheduler_reading scheduler_read(struct region *text, int tid)
{
    const char *counters = confinement_read_thread_file(text, tid, "schedstat");
    struct scheduler_reading reading = {.is_read = counters != NULL};
    if (counters) {
        reading.cpu_ns = text_number(&counters, 10);
        reading.delay_ns = text_number(&counters, 10);
    }
    return reading;
}

bool scheduler_divide(struct scheduler_account *account, struct region *text, int tid,
                      struct wait_sum waits, struct scheduler_reading reading, bool is_young,
                      uint64_t *preempted_ns)
{
    uint64_t wait_ns = waits.total_ns;
    *preempted_ns = 0;
    if (!reading.is_read || reading.cpu_ns + is_young == 0)
        return wait_ns < SCHEDULER_TOLERANCE_NS;
    bool is_known = account->is_open || is_young || wait_ns < SCHEDULER_TOLERANCE_NS;
    uint64_t unclaimed_ns = account->unclaimed_ns + reading.delay_ns - account->delay_ns;
    *preempted_ns = unclaimed_ns < wait_ns ? unclaimed_ns : wait_ns;
    unclaimed_ns = account->is_open ? unclaimed_ns - *preempted_ns : 0;
    account->unclaimed_ns = unclaimed_ns < reading.since_ns ? unclaimed_ns : reading.since_ns;
    account->delay_ns = reading.delay_ns;

    bool is_unexplained = wait_ns - *preempted_ns >= SCHEDULER_TOLERANCE_NS;
    if ((is_unexplained || !account->is_open) &&
        !thread_has_slept(account, text, tid, waits.from_ticks))
        *preempted_ns = wait_ns;
    account->is_open = true;
    return is_known;
}
