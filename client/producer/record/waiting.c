#include "producer/record/waiting.h"

enum {
    /* A reading is a system call, so most steps must go without. These are about 25 and 5 us. */
    LONG_STEP_TICKS = 1 << 16,
    SHORT_STEP_TICKS = 1 << 13,
    /* The clock is read at least this often: about every 200 us. */
    READ_EVERY_TICKS = 1 << 19,
    READ_EVERY_NS = 200000,
    /* The two clocks are not read at one moment, so they seem to differ by up to this much. */
    NOISE_NS = 2000,
    LONG_WAIT_NS = 100000,
    ALERT_SHARE = 20,
    ALERT_READINGS = 8,
};

bool waiting_begin(struct waiting *waiting, uint64_t now_ticks)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = clock_monotonic_ns();
    *waiting = (struct waiting){.due_ticks = now_ticks + READ_EVERY_TICKS,
                                .read_ns = now_ns,
                                .idle_ns = now_ns - cpu_ns,
                                .noted_idle_ns = now_ns - cpu_ns,
                                .has_clock = cpu_ns != 0};
    return waiting->has_clock;
}

void waiting_measure(struct waiting *waiting, uint64_t now_ticks, uint64_t step_ticks)
{
    if (step_ticks < (waiting->alert_count > 0 ? SHORT_STEP_TICKS : LONG_STEP_TICKS) &&
        now_ticks < waiting->due_ticks)
        return;
    /*
     * The kernel often takes the CPU away as this very call returns. The wall clock is read second,
     * so that such a wait is counted before the record that it has delayed.
     */
    uint64_t cpu_ns = waiting->has_clock ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    waiting->due_ticks = clock_ticks() + READ_EVERY_TICKS;
    if (cpu_ns == 0)
        return;
    uint64_t now_ns = clock_monotonic_ns();
    int64_t gained_ns = (int64_t)(now_ns - cpu_ns - waiting->idle_ns);
    uint64_t wait_ns = gained_ns < NOISE_NS ? 0 : (uint64_t)gained_ns;

    /*
     * A small wait may have been in an earlier step, which was too short for a reading. If such
     * waits matter, the thread looks into short steps too, until it stops finding any.
     */
    if (wait_ns < READ_EVERY_NS && wait_ns * ALERT_SHARE > now_ns - waiting->read_ns)
        waiting->alert_count = ALERT_READINGS;
    else if (waiting->alert_count > 0)
        waiting->alert_count--;
    waiting->unwritten_ns += wait_ns;
    waiting->idle_ns = now_ns - cpu_ns;
    waiting->read_ns = now_ns;
}

uint64_t waiting_write(struct waiting *waiting, struct ring *ring, uint64_t position,
                       uint64_t ticks)
{
    if (waiting->unwritten_ns >= LONG_WAIT_NS)
        waiting->long_position = position;
    if (waiting->unwritten_ns > 0) {
        uint64_t noted_ns = atomic_load(&waiting->noted_ns) + waiting->unwritten_ns;
        atomic_store_explicit(&waiting->noted_ns, noted_ns, memory_order_release);
        waiting->unwritten_ns = 0;
        position = ring_write_note(
            ring, position,
            (struct note){FDR_NOTE_OFF_CPU, ticks, .number = noted_ns & NOTE_NUMBER_MAX});
    }
    atomic_store_explicit(&waiting->noted_idle_ns, waiting->idle_ns, memory_order_release);
    return position;
}
