/* A duration is the call's own, also where no sled sees the call end. */
#include "support/scenario.h"

#include "support/watch.h"

TESTS_MOSTLY_WAIT;

enum { NAP_NS = 30000000, IDLE_NS = 300000000 };

#define JSON "--format", "json"
#define rows_from(...) process_rows(process_expect_exit(spawn("xrayctl", __VA_ARGS__), 0))

/* 0 stands for gcc. */
static const int COMPILERS[] = {0, 14, 19};

static const char *program(int compiler)
{
    return program_build("endings.cc", .clang = compiler, .gcc = compiler == 0);
}

static void assert_tails(const json_t *rows)
{
    assert_row(rows_only(rows, "{'type':'call','end':'return'}"),
               "{'children':["
               "{'function':'to_untraced','children':[]},"
               "{'function':'nap','count':1},"
               "{'function':'to_traced','children':[{'function':'nap'}]},"
               "{'function':'to_sleep','children':[]},"
               "{'function':'dispatch','children':[{'function':'to_untraced','children':[]},"
               "{'function':'nap','count':2},{'function':'to_nothing','children':[]}]},"
               "{'function':'repeat','children':["
               "{'function':'to_nothing','count':3,'children':[]}]}]}");
}

TEST_EACH(only_the_function_that_was_jumped_to_is_a_tail_callee, COMPILERS)
{
    assert_tails(rows_from("explain", "tails", JSON, "--", program(COMPILERS[_i]), "tails"));
}

TEST(the_slow_path_knows_a_tail_callee_too)
{
    assert_tails(rows_from("explain", "tails", JSON, "--", "env", "XRAYD_CLOCK=monotonic",
                           program(0), "tails"));
}

TEST(a_recording_keeps_what_is_known_of_tail_calls)
{
    output_of("xrayctl", "record", "-o", "saved", "--", program(0), "tails");
    assert_tails(rows_from("explain", "tails", JSON, "--file", "saved"));
}

TEST(an_unwound_call_is_not_given_the_idling_of_its_catcher)
{
    json_t *rows = watch_command(ARGS("--view", "calls"), ARGS(program(0), "fails_then_idles"));
    json_t *calls = rows_matching(rows, "{'function':'fail','end':'unwound'}");
    json_t *next = rows_matching(rows, "{'function':'to_nothing'}");
    ck_assert_uint_eq(json_array_size(calls), 2);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        int64_t end_ns = row_int(call, "start_ns") + row_int(call, "duration_ns");
        ck_assert_int_ge(row_int(json_array_get(next, i), "start_ns") - end_ns, IDLE_NS * 0.99);
    }
}
