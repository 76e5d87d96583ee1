/*
 * Programs work in turns while they, their subscribers and the daemon are killed at random.
 * The daemon is spared after the first two fifths, so that its memory has time to show a slope.
 */
#include <stdio.h>
#include <stdlib.h>

#include "chaos/audit.h"
#include "support/load.h"
#include "support/scenario.h"

enum {
    PROGRAMS = 6,
    /* The first is the witness: it reads at each turn, so that no record is late for the next. */
    AUDITS = 6,
    TURN_MS = 100,
    ROUNDS_MAX = 1500,
    THREADS_MAX = 4,
    STALLED_TURNS_MAX = 60,
    PERIODS = 5,
    FIRST_SPARED_PERIOD = 2,
    /* Queues come and go, and the allocator keeps some slack. */
    GROWTH_MAX_BYTES = 4 << 20,
    TIMEOUT_S = 7 * 24 * 3600,
};

struct chaos {
    struct random random;
    struct process *daemon;
    size_t idle_descriptors;
    struct process *programs[PROGRAMS];
    struct process *viewer;
    struct audit audits[AUDITS];

    struct audit_totals totals;
    unsigned programs_killed, subscribers_killed, daemons_killed;
    uint64_t comeback_max_ms;
    size_t resident_max_bytes[PERIODS];
};

static uint64_t pick(struct chaos *chaos, uint64_t limit)
{
    return random_below(&chaos->random, limit);
}

static bool one_in(struct chaos *chaos, uint64_t count)
{
    return pick(chaos, count) == 0;
}

static void process_kill(struct process **process, int number)
{
    process_signal(*process, number);
    process_wait(*process);
    *process = NULL;
}

static void daemon_bring_up(struct chaos *chaos)
{
    chaos->daemon = daemon_start("queue_size = 1 MiB\ndrain_timeout = 1 s");
    uint64_t start_ms = now_ms();
    audit_open(&chaos->audits[0], 0);
    for (size_t i = 0; i < PROGRAMS; i++)
        WAIT_UNTIL(!chaos->programs[i] || patched_count(chaos->programs[i]->pid) > 0);
    if (now_ms() - start_ms > chaos->comeback_max_ms)
        chaos->comeback_max_ms = now_ms() - start_ms;
}

static void vacancies_fill(struct chaos *chaos)
{
    if (!chaos->daemon)
        daemon_bring_up(chaos);
    for (size_t i = 0; i < PROGRAMS; i++)
        if (!chaos->programs[i])
            chaos->programs[i] = load_start_traced(0);
    for (size_t i = 1; i < AUDITS; i++)
        if (!chaos->audits[i].ledger)
            audit_open(&chaos->audits[i], pick(chaos, AUDIT_VIEW_COUNT));
    if (!chaos->viewer) {
        chaos->viewer = spawn("xrayctl", "subscribe", "--format", "json", "--view", "calls",
                              "--filter", "duration > 1ms");
        /* From here on it must outlive any daemon. */
        process_wait_row(chaos->viewer, "{'type':'subscribed'}");
    }
}

static void program_end(struct chaos *chaos, size_t index, int number)
{
    for (size_t i = 0; i < AUDITS; i++)
        audit_expect_end(&chaos->audits[i], chaos->programs[index]->pid);
    if (number == 0)
        process_expect_exit(chaos->programs[index], 0);
    else
        process_kill(&chaos->programs[index], number);
    chaos->programs[index] = NULL;
    chaos->programs_killed += number != 0;
}

static void program_set_to_work(struct chaos *chaos, size_t index)
{
    uint64_t threads = 1 + pick(chaos, THREADS_MAX), rounds = pick(chaos, ROUNDS_MAX / threads);
    bool is_doomed = one_in(chaos, 100);
    process_write_text(chaos->programs[index],
                       threads > 1 ? test_format("threads %lu %lu\n", threads, rounds)
                                   : test_format("calls %lu\n", rounds));
    for (size_t i = 0; i < AUDITS; i++)
        audit_expect(&chaos->audits[i], chaos->programs[index]->pid, threads * rounds, !is_doomed);
    if (is_doomed)
        program_end(chaos, index, SIGKILL);
}

/* One that is killed once it is done has records unsent, and they must all arrive. */
static void program_wait_for(struct chaos *chaos, size_t index)
{
    static const int ENDINGS[] = {0, SIGKILL, SIGTERM};
    process_wait_line(chaos->programs[index], "done");
    if (one_in(chaos, 50))
        program_end(chaos, index, ENDINGS[pick(chaos, COUNT_OF(ENDINGS))]);
}

static void subscriber_disturb(struct chaos *chaos, struct audit *audit)
{
    if (one_in(chaos, 150)) {
        audit_abandon(audit, &chaos->totals);
        chaos->subscribers_killed++;
    } else if (audit->stalled_turns == 0 && one_in(chaos, 80)) {
        audit->stalled_turns = pick(chaos, STALLED_TURNS_MAX);
    }
}

static void subscriber_serve(struct chaos *chaos, struct audit *audit, bool is_witness)
{
    if (audit->stalled_turns > 0)
        audit->stalled_turns--;
    else if (!is_witness && one_in(chaos, 100))
        audit_finish(audit, &chaos->totals);
    else
        audit_catch_up(audit, &chaos->totals);
}

static void daemon_kill(struct chaos *chaos)
{
    struct process *daemon = chaos->daemon;
    int number = one_in(chaos, 2) ? SIGKILL : SIGTERM;
    process_kill(&chaos->daemon, number);
    ck_assert(number == SIGKILL || daemon->status == 0);
    chaos->daemons_killed++;
    for (size_t i = 0; i < AUDITS; i++)
        audit_abandon(&chaos->audits[i], &chaos->totals);
    for (size_t i = 0; i < PROGRAMS; i++)
        if (chaos->programs[i])
            process_wait_line(chaos->programs[i], "done");
}

static void turn_take(struct chaos *chaos, bool may_kill_daemon)
{
    vacancies_fill(chaos);
    for (size_t i = 0; i < PROGRAMS; i++)
        program_set_to_work(chaos, i);
    if (may_kill_daemon && one_in(chaos, 100)) {
        daemon_kill(chaos);
        return;
    }
    if (one_in(chaos, 50)) {
        process_kill(&chaos->viewer, SIGKILL);
        chaos->subscribers_killed++;
    }
    for (size_t i = 0; i < PROGRAMS; i++)
        if (chaos->programs[i])
            program_wait_for(chaos, i);
    for (size_t i = 1; i < AUDITS; i++)
        subscriber_disturb(chaos, &chaos->audits[i]);
    for (size_t i = 0; i < AUDITS; i++)
        if (chaos->audits[i].ledger)
            subscriber_serve(chaos, &chaos->audits[i], i == 0);
}

static void period_run(struct chaos *chaos, unsigned period, uint64_t length_ms)
{
    for (uint64_t end_ms = now_ms() + length_ms; now_ms() < end_ms;) {
        uint64_t next_ms = now_ms() + TURN_MS;
        turn_take(chaos, period < FIRST_SPARED_PERIOD);
        size_t bytes = chaos->daemon ? process_memory_bytes(chaos->daemon, "VmRSS") : 0;
        if (bytes > chaos->resident_max_bytes[period])
            chaos->resident_max_bytes[period] = bytes;
        while (wait_briefly(next_ms))
            continue;
    }
    printf("     period %u of %d: %lu pairs have balanced; the daemon had %zu KiB at most\n",
           period + 1, PERIODS, chaos->totals.balanced, chaos->resident_max_bytes[period] >> 10);
}

static void everyone_leave(struct chaos *chaos)
{
    vacancies_fill(chaos);
    process_kill(&chaos->viewer, SIGKILL);
    for (size_t i = 0; i < PROGRAMS; i++)
        program_end(chaos, i, 0);
    for (size_t i = 0; i < AUDITS; i++)
        audit_finish(&chaos->audits[i], &chaos->totals);
}

static void report_print(const struct chaos *chaos)
{
    const struct audit_totals *totals = &chaos->totals;
    printf("     killed: %u programs, %u subscribers, %u daemons\n"
           "     pairs: %lu balanced exactly, %lu of them with gaps; %lu disturbed\n"
           "     rows: %lu delivered, %lu reported lost\n"
           "     programs were traced again within %lu ms of the daemon's return\n"
           "     descriptors: %zu in a new daemon, %zu at the end\n",
           chaos->programs_killed, chaos->subscribers_killed, chaos->daemons_killed,
           totals->balanced, totals->balanced_with_gaps, totals->disturbed, totals->delivered,
           totals->lost, chaos->comeback_max_ms, chaos->idle_descriptors,
           process_descriptor_count(chaos->daemon));
}

TEST_WITH(counts_balance_and_nothing_leaks_whoever_is_killed, 1, TIMEOUT_S)
{
    const char *minutes = getenv("XRAYD_SOAK_MINUTES");
    uint64_t length_ms = (uint64_t)((minutes ? strtod(minutes, NULL) : 10) * 60000);
    struct chaos *chaos = test_alloc(sizeof *chaos);
    chaos->random = random_start(0);
    struct process *fresh = daemon_start(NULL);
    chaos->idle_descriptors = process_descriptor_count(fresh);
    process_stop(fresh);

    for (unsigned period = 0; period < PERIODS; period++)
        period_run(chaos, period, length_ms / PERIODS);
    everyone_leave(chaos);

    WAIT_UNTIL(daemon_counter("memory_bytes") < 1024);
    WAIT_UNTIL(process_descriptor_count(chaos->daemon) == chaos->idle_descriptors);
    report_print(chaos);
    ck_assert_uint_gt(chaos->totals.balanced, 0);
    ck_assert_uint_le(chaos->resident_max_bytes[PERIODS - 1],
                      chaos->resident_max_bytes[FIRST_SPARED_PERIOD] + GROWTH_MAX_BYTES);
}
