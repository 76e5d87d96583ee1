/* The sizes that one daemon is meant to hold, on its defaults and with real programs. */
#include <stdio.h>

#include "support/ledger.h"
#include "support/load.h"
#include "support/scenario.h"

TEST(a_thousand_programs_reach_a_hundred_subscribers)
{
    enum { CHILDREN = 999, SUBSCRIBERS = 100, ROUNDS = 5 };
    struct process *daemon = daemon_start(NULL);
    struct ledger *ledgers[SUBSCRIBERS];
    for (int i = 0; i < SUBSCRIBERS; i++)
        ledgers[i] =
            ledger_subscribe(test_format("{'op':'subscribe','view':'%s','filter':'tid != %d'}",
                                         i % 2 ? "calls" : "records", -1U / 2 - i));
    struct process *load = load_start_traced(0);
    load_run(load, "children %d %d", CHILDREN, ROUNDS);
    WAIT_UNTIL(daemon_counter("producers") == CHILDREN + 1);
    WAIT_UNTIL(rows_count(processes_list(), "{'patched':0}") == 0);
    process_expect_exit(load, 0);

    for (int i = 0; i < SUBSCRIBERS; i++) {
        ledger_read_ends(ledgers[i], CHILDREN + 1);
        ledger_finish(ledgers[i]);
        int rows_per_round = i % 2 ? LOAD_CALLS_PER_ROUND : LOAD_RECORDS_PER_ROUND;
        ck_assert_uint_eq(ledgers[i]->delivered, CHILDREN * ROUNDS * rows_per_round);
    }
    printf("     the daemon had %zu KiB at most\n", process_memory_bytes(daemon, "VmHWM") >> 10);
}

enum { WIDE_TIMEOUT_S = 600 };

/* It takes clang longer than the harness waits for anything. */
static const char *wide_build(void)
{
    const char *object = scratch_path("wide.o");
    struct process *clang =
        spawn("clang-19", "-c", "-fxray-instrument", "-fxray-instruction-threshold=1",
              source_path("tests/programs/wide.c"), "-o", object);
    while (process_is_running(clang))
        wait_briefly(UINT64_MAX);
    process_expect_exit(clang, 0);
    return program_build(object, .flags = ARGS("-fuse-ld=lld"));
}

TEST_WITH(a_program_with_100000_functions_has_them_all_named_and_counted, 1, WIDE_TIMEOUT_S)
{
    enum { FUNCTIONS = 100000 };
    const char *program = wide_build();
    struct process *daemon = daemon_start(NULL);
    struct process *wide = spawn(program);
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct ledger *some = ledger_subscribe("{'op':'subscribe','view':'calls','functions':'f*7'}");
    WAIT_UNTIL(patched_count(wide->pid) == FUNCTIONS / 10);
    struct ledger *stats = ledger_subscribe("{'op':'subscribe','view':'stats'}");
    WAIT_UNTIL(patched_count(wide->pid) == FUNCTIONS);
    assert_contains(output_of("xrayctl", "functions"), "f99999");
    process_expect_exit(wide, 0);

    ledger_read_ends(some, 1);
    ck_assert_uint_eq(some->delivered, FUNCTIONS / 10);
    ledger_read_ends(stats, 1);
    ck_assert_uint_eq(stats->delivered, FUNCTIONS);
    printf("     the daemon had %zu KiB at most\n", process_memory_bytes(daemon, "VmHWM") >> 10);
}
