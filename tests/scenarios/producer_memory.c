/* The library takes a bounded share of the program's memory, and only while someone looks. */
#include <sys/resource.h>

#include "support/ledger.h"
#include "support/scenario.h"
#include "support/watch.h"

enum { MIB = 1 << 20, RECORDS = 2 * 100 * 100000, STACKS_BYTES = 8 * MIB, NOBODY = 65534 };

static const char *memory_program(void)
{
    return program_build("producer/memory.c");
}

static size_t mapped_bytes(const struct process *process)
{
    return process_memory_bytes(process, "VmSize");
}

TEST(unobserved_it_takes_less_than_256_kib)
{
    daemon_start(NULL);
    struct process *plain =
        spawn(program_build("producer/memory.c", .without_producer = true), "many_threads");
    struct process *linked = watch_spawn(memory_program(), "many_threads");
    process_wait_line(plain, "ready");
    process_wait_line(linked, "ready");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    ck_assert_uint_lt(mapped_bytes(linked), mapped_bytes(plain) + (256 << 10));
}

static const struct {
    const char *variable;
    size_t cap_bytes;
} CAPS[] = {{"XRAYD_MEMORY_MIB", 64 * (size_t)MIB}, {"XRAYD_MEMORY_MIB=4", 4 * (size_t)MIB}};

TEST_EACH(all_threads_share_one_cap_and_give_it_back, CAPS)
{
    struct process *daemon = daemon_start(NULL);
    struct process *program =
        process_start((struct process_options){.argv = ARGS(memory_program(), "many_threads"),
                                               .env = ARGS(WATCH_WAIT, CAPS[_i].variable)});
    process_wait_line(program, "ready");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    size_t before_bytes = mapped_bytes(program) + STACKS_BYTES;
    struct ledger *ledger = ledger_subscribe("{'op':'subscribe'}");
    process_signal(daemon, SIGSTOP);
    process_write_text(program, "\n");
    process_wait_line(program, "done");
    ck_assert_uint_gt(mapped_bytes(program), before_bytes + CAPS[_i].cap_bytes / 2);
    ck_assert_uint_lt(process_memory_bytes(program, "VmPeak"), before_bytes + CAPS[_i].cap_bytes);

    process_signal(daemon, SIGCONT);
    while (ledger->delivered + ledger->lost < RECORDS)
        ck_assert(ledger_read(ledger));
    ledger_finish(ledger);
    ck_assert_uint_eq(ledger->delivered + ledger->lost, RECORDS);
    WAIT_UNTIL(mapped_bytes(program) < before_bytes);
}

TEST(a_cap_that_is_no_number_is_named)
{
    struct process *viewer = spawn("xrayctl", "account", "--", "env", "XRAYD_MEMORY_MIB=lots",
                                   memory_program(), "scrambles");
    assert_contains(process_errors(process_expect_exit(viewer, 0)), "XRAYD_MEMORY_MIB is not");
}

static void with_limits(void)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20});
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20});
}

static const struct {
    const char *source;
    uint64_t records;
} LIMITED[] = {{"producer/memory.c", RECORDS}, {"producer/locks.c", 2}};

TEST_EACH(a_limit_leaves_the_program_what_it_needs, LIMITED)
{
    output_of("install", "-m", "755", program_build(LIMITED[_i].source), "limited");
    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process_options options = {.argv = ARGS("./limited", "allocates"),
                                      .env = ARGS(WATCH_WAIT),
                                      .uid = NOBODY,
                                      .before_exec = with_limits};
    process_expect_exit(process_start(options), 0);
    struct tally tally = watch_tally(peer);
    ck_assert_uint_eq(tally.delivered + tally.lost, LIMITED[_i].records);
}

TEST(a_program_may_scramble_its_anonymous_memory)
{
    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", memory_program(), "scrambles");
    json_t *rows = process_rows(process_expect_exit(account, 0));
    ck_assert_str_eq(rows_column(rows, "{'function':'tick'}", "count"), "200001");
}
