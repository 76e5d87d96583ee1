/* A program gives the same output and status untraced, linked, and while subscriptions change. */
#include "support/scenario.h"
#include "support/watch.h"

enum { ROUNDS = 12, GCC = 0 };

static const int COMPILERS[] = {14, 19, 22, GCC};
static const char *const LEVELS[] = {"-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"};

static const char *const REQUESTS[] = {
    "{'op':'subscribe','view':'stats'}",
    "{'op':'subscribe','view':'stats','functions':['mix*','descend']}",
    "{'op':'subscribe','view':'calls','filter':'duration > 1h','skip':'is_*'}",
};

/* Subscribers come and go in the middle of its rounds. */
static struct process *rounds_run(const char *path, bool subscribes)
{
    struct process *program = watch_spawn(path);
    WAIT_UNTIL(!subscribes || daemon_counter("producers") == 1);
    struct peer *peer = NULL;
    for (size_t round = 0; round < ROUNDS; round++) {
        process_write_text(program, "\n");
        struct peer *leaving = peer;
        peer = subscribes && round % 4 < COUNT_OF(REQUESTS) ? peer_subscribe(REQUESTS[round % 4])
                                                            : NULL;
        if (leaving)
            peer_close(leaving);
        process_wait_line(program, "round");
    }
    return process_finish(program);
}

static void assert_same(const struct process *a, const struct process *b)
{
    ck_assert_str_eq(process_output(a), process_output(b));
    ck_assert_str_eq(process_complaints(a), process_errors(b));
    ck_assert_int_eq(a->status, b->status);
}

TEST_WITH(tracing_changes_nothing_at_any_optimisation_level, COUNT_OF(COMPILERS) * COUNT_OF(LEVELS),
          TEST_TIMEOUT_S)
{
    int compiler = COMPILERS[_i / COUNT_OF(LEVELS)];
    struct program_options options = {.source = "producer/ordinary.c",
                                      .clang = compiler,
                                      .gcc = compiler == GCC,
                                      .flags = ARGS(LEVELS[_i % COUNT_OF(LEVELS)])};
    const char *linked = program_build_with(options);
    options.without_producer = options.without_xray = true;
    struct process *plain = rounds_run(program_build_with(options), false);
    ck_assert_int_lt(plain->status, 64);

    assert_same(plain, rounds_run(linked, false));
    daemon_start(NULL);
    assert_same(plain, rounds_run(linked, true));
    ck_assert_int_gt(daemon_counter("records_total"), 0);
}
