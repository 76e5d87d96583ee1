/* Fibers that move between threads while they have calls open. */
#include "support/scenario.h"

#include <glob.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "support/watch.h"

enum { FIBERS = 5, ROUNDS = 30, NAP_NS = 10000000 };

#define CALLS "--view", "calls", "--format", "json"
#define CROWD "3", "5", "30"
#define rows_from(...) process_rows(process_expect_exit(spawn(__VA_ARGS__), 0))

static const char *const LIBRARIES[] = {"-UBOOST", "-DBOOST"};

static const char *wandering_with(int library, const char *stack, const char *frame,
                                  const char *probes)
{
    return program_build("wandering.cc",
                         .flags = ARGS("-std=c++17", "-fxray-instruction-threshold=100000",
                                       "-fxray-ignore-loops", LIBRARIES[library], stack, frame,
                                       probes, "-Wl,--no-as-needed", "-lboost_context"));
}

static const char *wandering(int library)
{
    return wandering_with(library, "-USTACK_KIB", "-UFRAME_KIB", "-fno-stack-clash-protection");
}

static void assert_all_paired(const json_t *rows, size_t fibers, size_t rounds)
{
    static const char *const each_round[] = {
        "{'function':'descend','stack':['task'],'end':'return'}",
        "{'function':'wait_turn','depth':21,'end':'return'}",
        "{'function':'wait_turn','stack':['task','fail'],'end':'return'}",
        "{'function':'fail','stack':['task'],'end':'unwound'}",
        "{'function':'wait_turn','stack':['task'],'end':'return'}",
    };
    for (size_t i = 0; i < COUNT_OF(each_round); i++)
        ck_assert_msg(rows_count(rows, each_round[i]) == fibers * rounds, "%zu of %s",
                      rows_count(rows, each_round[i]), each_round[i]);
    ck_assert_uint_eq(rows_count(rows, "{'function':'descend'}"), 20 * fibers * rounds);
    ck_assert_uint_eq(rows_count(rows, "{'function':'task','stack':[],'end':'return'}"), fibers);
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap'}"), 0);
}

TEST_EACH(every_call_has_its_own_callers_whichever_thread_resumes_it, LIBRARIES)
{
    assert_all_paired(rows_from("xrayctl", "subscribe", CALLS, "--", wandering(_i), CROWD), FIBERS,
                      ROUNDS);
}

static const struct {
    int library;
    const char *stack, *frame, *probes;
} GEOMETRIES[] = {
    {0, "-DSTACK_KIB=128", "-DFRAME_KIB=100", "-fno-stack-clash-protection"},
    {1, "-DSTACK_KIB=128", "-DFRAME_KIB=100", "-fno-stack-clash-protection"},
    {1, "-DSTACK_KIB=128", "-DFRAME_KIB=100", "-fstack-clash-protection"},
    {0, "-DSTACK_KIB=16", "-UFRAME_KIB", "-fno-stack-clash-protection"},
    {1, "-DSTACK_KIB=16", "-UFRAME_KIB", "-fno-stack-clash-protection"},
};

TEST_EACH(large_frames_and_small_stacks_side_by_side_are_told_apart, GEOMETRIES)
{
    const char *program = wandering_with(GEOMETRIES[_i].library, GEOMETRIES[_i].stack,
                                         GEOMETRIES[_i].frame, GEOMETRIES[_i].probes);
    assert_all_paired(rows_from("xrayctl", "subscribe", CALLS, "--", program, "1", "5", "3"), 5, 3);
}

TEST_EACH(a_call_outlives_the_thread_that_began_it_and_is_blocked_meanwhile, LIBRARIES)
{
    json_t *rows =
        rows_from("xrayctl", "subscribe", CALLS, "--", wandering(_i), "0", "2", "1", "relay");
    assert_all_paired(rows, 2, 1);
    json_t *tasks = rows_matching(rows, "{'function':'task'}");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        json_t *task = json_array_get(tasks, i);
        ck_assert_int_ge(row_int(task, "off_cpu_ns"), 6 * NAP_NS * 0.99);
    }
    json_t *waits = rows_matching(rows, "{'function':'wait_turn'}");
    for (size_t i = 0; i < json_array_size(waits); i++) {
        json_t *call = json_array_get(waits, i);
        ck_assert_int_ge(row_int(call, "duration_ns"), 2 * NAP_NS * 0.99);
        ck_assert_int_eq(row_int(call, "self_ns"), 0);
    }
}

static size_t text_count(const char *text, const char *part)
{
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

TEST(a_recording_keeps_a_fibers_records_in_order)
{
    output_of("xrayctl", "record", "-o", "saved", "--", wandering(0), CROWD);
    glob_t traces;
    ck_assert_int_eq(glob("saved/*.xray", 0, NULL, &traces), 0);
    const char *trace = test_format("%s", traces.gl_pathv[0]);
    globfree(&traces);
    assert_all_paired(rows_from("xrayctl", "subscribe", CALLS, "--file", trace), FIBERS, ROUNDS);
    assert_all_paired(rows_from("sh", "-c", "cat $0 | xrayctl subscribe --file - \"$@\"", trace,
                                CALLS, "--instr-map", wandering(0)),
                      FIBERS, ROUNDS);

    const char *timeline =
        output_of("xrayctl", "subscribe", "--format", "trace-event", "--file", trace);
    ck_assert_uint_eq(text_count(timeline, "\"fiber "), FIBERS);
    assert_lacks(timeline, "continued");
}

TEST(a_snapshot_has_the_calls_that_fibers_had_open_before_it)
{
    output_of("xrayctl", "snapshot", "--when", "function == 'task'", "--last", "1ms", "-o", "saved",
              "--", wandering(0), "0", "3", "2", "relay");
    json_t *rows = rows_from("xrayctl", "subscribe", CALLS, "--file", "saved");
    ck_assert_uint_eq(rows_count(rows, "{'function':'descend'}"), 0);
    json_t *tasks = rows_matching(rows, "{'function':'task','stack':[]}");
    ck_assert_uint_eq(json_array_size(tasks), 3);
    ck_assert_int_ge(row_int(json_array_get(tasks, 0), "duration_ns"), 18 * NAP_NS * 0.99);
    ck_assert_uint_ge(rows_count(rows, "{'function':'wait_turn','stack':['task']}"), 2);
}

/* Under a budget the producer sends seldom, so most of these records are read from its ring file.
 */
TEST(the_last_records_of_a_killed_process_are_in_order_too)
{
    daemon_start(NULL);
    struct process *viewer =
        watch_start(ARGS("--view", "calls", "--budget", "2%", "--functions", "task", "--functions",
                         "descend", "--functions", "fail", "--functions", "wait_turn"));
    struct process *program = watch_spawn(wandering(0), CROWD, "killed");
    assert_all_paired(watch_to_end(viewer, program->pid), FIBERS, ROUNDS);
}

TEST(more_handovers_than_the_log_holds_lose_nothing)
{
    json_t *rows =
        rows_from("xrayctl", "account", "--format", "json", "--", wandering(1), "4", "100", "200");
    rows_only(rows, "{'function':'wait_turn','count':60000}");
    rows_only(rows, "{'function':'descend','count':400000}");
}

static int64_t cpu_time_ms(const struct process *process)
{
    clockid_t clock;
    struct timespec used;
    ck_assert(clock_getcpuclockid(process->pid, &clock) == 0 && clock_gettime(clock, &used) == 0);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000;
}

TEST(a_call_is_right_or_missing_when_records_are_dropped)
{
    struct process *daemon = daemon_start(NULL);
    const char *is_wrong =
        "(function == \"fail\" && (depth > 1 || end == \"return\")) || depth > 21 || "
        "(function != \"fail\" && end == \"unwound\")";
    struct peer *viewer =
        peer_subscribe(test_format("{'op':'subscribe','view':'calls','filter':'%s'}", is_wrong));
    struct process *program =
        process_start((struct process_options){.argv = ARGS(wandering(0), "4", "20", "1000000000"),
                                               .env = ARGS(WATCH_WAIT, "XRAYD_MEMORY_MIB=1")});
    WAIT_UNTIL(daemon_counter("records_total") > 0);
    /* The daemon is stopped at every other turn, while the program overfills its buffer. */
    for (int turn = 0; turn < 20; turn++) {
        process_signal(daemon, turn % 2 ? SIGCONT : SIGSTOP);
        int64_t start_ms = cpu_time_ms(program);
        WAIT_UNTIL(cpu_time_ms(program) > start_ms + 40);
    }
    peer_send(viewer, "{'op':'finish'}");
    json_t *frames = peer_frames(viewer);
    ck_assert_uint_gt(rows_count(frames, "{'type':'gap'}"), 0);
    ck_assert_int_gt(row_int(rows_only(frames, "{'type':'end','delivered':0}"), "filtered"), 0);
}

TEST(too_many_fibers_get_a_warning)
{
    struct process *viewer = process_start((struct process_options){
        .argv = ARGS("xrayctl", "account", "--", wandering(0), "1", "1000", "1"),
        .env = ARGS("XRAYD_MEMORY_MIB=1")});
    assert_contains(process_errors(process_expect_exit(viewer, 0)), "too many fibers");
}
