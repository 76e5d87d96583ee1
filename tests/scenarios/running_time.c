/* Running, blocked and preempted time beside busy neighbours, held to the kernel's own clock. */
#include <stdlib.h>
#include <string.h>

#include "support/scenario.h"

TESTS_MOSTLY_WAIT;

#define CROWDED program_build("waits/crowded.c")

static const char *const MODES[] = {"steps", "round_trips", "naps"};

TEST_EACH(running_time_is_within_5_percent_of_the_cpu_clock, MODES)
{
    struct process *viewer =
        run("xrayctl", "account", "--format", "json", "--", CROWDED, MODES[_i]);
    const char *said = strstr(process_errors(viewer), "CPU time: ");
    ck_assert_ptr_nonnull(said);
    double truth_ns = strtod(said + strlen("CPU time: "), NULL);
    json_t *batch = rows_only(process_rows(viewer), "{'function':'batch'}");
    ck_assert_double_eq_tol((double)row_int(batch, "cpu_ns"), truth_ns, truth_ns / 20);
    ck_assert_int_eq(row_int(batch, "cpu_ns") + row_int(batch, "off_cpu_ns"),
                     row_int(batch, "total_ns"));
}

TEST(a_function_that_never_sleeps_is_not_called_blocked)
{
    json_t *calls = rows_matching(process_rows(run("xrayctl", "subscribe", "--view", "calls",
                                                   "--format", "json", "--", CROWDED, "naps")),
                                  "{'function':'compute'}");
    ck_assert_uint_eq(json_array_size(calls), 25);
    size_t blocked_count = 0;
    int64_t off_cpu_ns = 0;
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        off_cpu_ns += row_int(call, "off_cpu_ns");
        blocked_count += json_integer_value(json_object_get(call, "blocked_ns")) > 1000000;
    }
    ck_assert_int_gt(off_cpu_ns, 0);
    /* Next to a sleep, time that a hypervisor takes looks like part of it. */
    ck_assert_uint_le(blocked_count, 2);
}
