/* Whoever is too slow or too fast, the program goes on, others lose nothing, and the counts add up.
 */
#include "support/activity.h"
#include "support/ledger.h"
#include "support/load.h"
#include "support/mock.h"
#include "support/scenario.h"

#define RECORDS "{'op':'subscribe'}"
#define SMALL_QUEUE "queue_size = 2 MiB"

enum {
    MIB = 1 << 20,
    /* Fits a thread's buffer, so that the program loses nothing however late it is read. */
    BURST_ROUNDS = 10000,
    BURST_RECORDS = BURST_ROUNDS * LOAD_RECORDS_PER_ROUND,
    /* Overflows the small queue and its socket, as records or as calls. */
    BURSTS = 25,
};

static void ledger_read_rows(struct ledger *ledger, uint64_t count)
{
    while (ledger->delivered + ledger->lost < count)
        ck_assert(ledger_read(ledger));
}

static void bursts_run(struct process *load, struct ledger *healthy)
{
    for (int i = 0; i < BURSTS; i++) {
        uint64_t before = healthy->delivered;
        load_run(load, "calls %d", BURST_ROUNDS);
        ledger_read_rows(healthy, before + BURST_RECORDS);
    }
    ck_assert_uint_eq(healthy->lost, 0);
}

static const struct {
    const char *request;
    unsigned rows_per_round;
    unsigned filtered_per_round;
} STALLED[] = {
    {RECORDS, LOAD_RECORDS_PER_ROUND, 0},
    {"{'op':'subscribe','filter':'function == \"step\"'}", LOAD_RECORDS_PER_ROUND, 2},
    {"{'op':'subscribe','view':'calls'}", LOAD_CALLS_PER_ROUND, 0},
    {"{'op':'subscribe','view':'calls','filter':'function != \"step\"'}", LOAD_CALLS_PER_ROUND, 1},
};

TEST_EACH(a_stalled_subscriber_alone_loses_and_is_told_exactly_how_much, STALLED)
{
    daemon_start(SMALL_QUEUE);
    struct ledger *stalled = ledger_subscribe(STALLED[_i].request);
    struct ledger *healthy = ledger_subscribe(RECORDS);
    bursts_run(load_start_traced(0), healthy);

    ledger_finish(stalled);
    uint64_t rounds = BURSTS * BURST_ROUNDS;
    ck_assert_uint_gt(stalled->lost, 0);
    ck_assert_uint_eq(stalled->filtered, rounds * STALLED[_i].filtered_per_round);
    ck_assert_uint_eq(stalled->delivered + stalled->filtered + stalled->lost,
                      rounds * STALLED[_i].rows_per_round);
}

TEST(a_slow_subscriber_gets_rows_again_after_each_gap)
{
    enum { ROUNDS = 4, CALLS = 300000 };
    daemon_start(SMALL_QUEUE);
    struct ledger *slow = ledger_subscribe(RECORDS);
    struct peer *mock = mock_start("flood");
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        struct ledger before = *slow;
        /* Each round brings new functions, whose names must come although their rows do not. */
        mock_calls(mock, CALLS, 1000 * round);
        WAIT_UNTIL(daemon_counter("records_total") == (int64_t)round * 2 * CALLS);
        ledger_read_rows(slow, round * 2 * CALLS);
        ck_assert_uint_gt(slow->delivered, before.delivered);
        ck_assert_uint_gt(slow->lost, before.lost);
        ck_assert_uint_eq(slow->delivered + slow->lost, round * 2 * CALLS);
    }
}

TEST(statistics_that_find_no_room_are_counted_as_calls)
{
    enum { FUNCTIONS = 20000, REPORTS = 12 };
    daemon_start("queue_size = 256 KiB");
    struct ledger *stalled = ledger_subscribe("{'op':'subscribe','view':'stats','interval_ms':10}");
    struct peer *mock = mock_start("many");
    for (int64_t i = 1; i <= REPORTS; i++) {
        mock_calls(mock, FUNCTIONS, FUNCTIONS);
        WAIT_UNTIL(daemon_counter("rows_encoded_total") == i * FUNCTIONS);
    }
    mock_finish(mock);
    ledger_finish(stalled);
    ck_assert_uint_gt(stalled->lost, 0);
    ck_assert_uint_eq(stalled->delivered + stalled->lost, REPORTS * FUNCTIONS);
}

TEST(subscribers_that_vanish_with_full_queues_leave_nothing_behind)
{
    struct process *daemon = daemon_start(SMALL_QUEUE);
    struct ledger *healthy = ledger_subscribe(RECORDS);
    struct process *load = load_start_traced(0);
    bursts_run(load, healthy);
    int64_t memory_bytes = daemon_counter("memory_bytes");
    size_t descriptors = process_descriptor_count(daemon);

    struct ledger *vanishing[COUNT_OF(STALLED)];
    for (size_t i = 0; i < COUNT_OF(STALLED); i++)
        vanishing[i] = ledger_subscribe(STALLED[i].request);
    bursts_run(load, healthy);
    process_write_text(load, test_format("calls %d\n", BURST_ROUNDS));
    for (size_t i = 0; i < COUNT_OF(STALLED); i++)
        ledger_close(vanishing[i]);

    ledger_read_rows(healthy, (2 * BURSTS + 1) * BURST_RECORDS);
    ck_assert_uint_eq(healthy->lost, 0);
    WAIT_UNTIL(daemon_counter("memory_bytes") <= memory_bytes + 1024);
    WAIT_UNTIL(process_descriptor_count(daemon) <= descriptors);
}

TEST(with_the_daemon_stopped_the_program_goes_on_and_counts_what_it_drops)
{
    enum { ROUNDS = 500000 };
    struct process *daemon = daemon_start(NULL);
    struct ledger *ledger = ledger_subscribe(RECORDS);
    struct process *load = load_start_traced(0);
    process_signal(daemon, SIGSTOP);
    load_run(load, "threads 2 %d", ROUNDS);
    process_expect_exit(load, 0);
    process_signal(daemon, SIGCONT);

    ledger_read_ends(ledger, 1);
    ck_assert_uint_gt(ledger->lost, 0);
    ck_assert(!ledger_find(ledger, load->pid)->has_uncounted_gap);
    ck_assert_uint_eq(ledger->delivered + ledger->lost, 2 * ROUNDS * LOAD_RECORDS_PER_ROUND);
}

TEST(a_flooder_loses_its_own_records_and_none_of_a_quiet_program)
{
    enum { FLOOD_ROUNDS = 2000000, QUIET_STEPS = 30, QUIET_ROUNDS = 10 };
    daemon_start(SMALL_QUEUE);
    struct ledger *ledger = ledger_subscribe(RECORDS);
    struct process *quiet = load_start_traced(0), *flooder = load_start_traced(0);
    process_write_text(flooder, test_format("threads 2 %d\n", FLOOD_ROUNDS));
    WAIT_UNTIL(daemon_counter("rows_lost_total") > daemon_counter("records_lost_total"));
    load_run(quiet, "paced %d %d", QUIET_STEPS, QUIET_ROUNDS);
    process_expect_exit(quiet, 0);
    process_expect_exit(flooder, 0);

    ledger_read_ends(ledger, 2);
    const struct account *flood = ledger_find(ledger, flooder->pid);
    ck_assert_uint_gt(flood->lost_by_daemon, 0);
    ck_assert_uint_eq(flood->delivered + flood->lost, 2 * FLOOD_ROUNDS * LOAD_RECORDS_PER_ROUND);
    ck_assert_uint_eq(ledger_find(ledger, quiet->pid)->delivered,
                      QUIET_STEPS * QUIET_ROUNDS * LOAD_RECORDS_PER_ROUND);
}

TEST(a_quiet_producer_is_read_ahead_of_many_that_flood)
{
    enum { FLOODERS = 40, CALLS = 2000 };
    struct process *daemon = daemon_start(NULL);
    struct peer *subscriber = peer_subscribe("{'op':'subscribe','filter':'func_id == 1'}");
    /* These make each read slow. */
    for (int i = 0; i < 32; i++)
        peer_subscribe("{'op':'subscribe','view':'stats','interval_ms':0}");
    struct peer *flooders[FLOODERS], *quiet = mock_start("quiet");
    for (size_t i = 0; i < FLOODERS; i++)
        flooders[i] = mock_start("flooder");
    /* The first try shows who is slow. A read that is held up also looks so, hence the others. */
    for (int tries = 0;; tries++) {
        ck_assert_int_lt(tries, 10);
        process_wait_asleep(daemon);
        process_signal(daemon, SIGSTOP);
        for (size_t i = 0; i < FLOODERS; i++)
            mock_calls(flooders[i], CALLS, 10);
        mock_calls(quiet, 1, 1);
        process_signal(daemon, SIGCONT);
        size_t place = 0;
        for (size_t i = 0; i <= FLOODERS; i++)
            place =
                row_int(peer_wait_frame(subscriber, "{'type':'records'}"), "proc") == 1 ? i : place;
        if (place < FLOODERS / 2)
            break;
    }
}

TEST(on_the_defaults_a_stalled_subscriber_keeps_the_daemon_under_64_mib)
{
#ifdef __SANITIZE_ADDRESS__
    test_skip("ASan has its own use for memory");
#endif
    struct process *daemon = daemon_start(NULL);
    ledger_subscribe(RECORDS);
    struct peer *mock = mock_start("flood");
    mock_calls(mock, 10000000, 1000);
    mock_finish(mock);
    ck_assert_int_gt(daemon_counter("queued_bytes"), 16 * MIB);
    ck_assert_int_le(daemon_counter("queued_bytes"), 32 * MIB);
    ck_assert_uint_lt(process_memory_bytes(daemon, "VmHWM"), 64 * MIB);
}

static const char *const SHARED_CAPS[] = {"user_memory = 128 MiB", "total_memory = 128 MiB"};

TEST_EACH(stalled_subscribers_stay_within_a_shared_cap_and_leave_room_for_another, SHARED_CAPS)
{
    enum { STALLED_COUNT = 4, CALLS = 100000 };
    daemon_start(SHARED_CAPS[_i]);
    for (int i = 0; i < STALLED_COUNT; i++)
        ledger_subscribe(RECORDS);
    struct peer *flood = mock_start("flood");
    mock_calls(flood, 2000000, 10);
    mock_finish(flood);
    ck_assert_int_gt(daemon_counter("rows_lost_total"), 0);
    ck_assert_int_lt(daemon_counter("memory_bytes"), 96 * MIB);

    struct ledger *healthy = ledger_subscribe(RECORDS);
    struct peer *burst = mock_start("burst");
    mock_calls(burst, CALLS, 10);
    mock_finish(burst);
    ledger_finish(healthy);
    ck_assert_uint_eq(healthy->delivered, 2 * CALLS);
}

TEST(a_subscriber_that_cannot_even_take_the_names_gets_an_error)
{
    daemon_start("queue_size = 64 KiB");
    struct ledger *stalled = ledger_subscribe(RECORDS);
    struct peer *mock = mock_start("many");
    mock_calls(mock, 900000, 900000);
    mock_finish(mock);
    while (ledger_read(stalled))
        continue;
    assert_contains(stalled->error, "limit: the subscriber is so far behind");
}

TEST(a_process_with_1000_threads_loses_nothing)
{
    enum { THREADS = 1000, ROUNDS = 50 };
    daemon_start(NULL);
    struct ledger *calls = ledger_subscribe("{'op':'subscribe','view':'calls'}");
    struct process *load = load_start_traced(0);
    load_run(load, "threads %d %d", THREADS, ROUNDS);
    ledger_finish(calls);
    ck_assert_uint_eq(calls->delivered, THREADS * ROUNDS * LOAD_CALLS_PER_ROUND);
    ck_assert_uint_eq(calls->lost, 0);
}
