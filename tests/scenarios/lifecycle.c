/* Real programs and a daemon that comes late, goes, or has nothing to do. */
#include <string.h>

#include "support/activity.h"
#include "support/ledger.h"
#include "support/load.h"
#include "support/mock.h"
#include "support/scenario.h"

#define RECORDS "{'op':'subscribe'}"

enum { ROUNDS = 1000, ROUNDS_RECORDS = ROUNDS * LOAD_RECORDS_PER_ROUND };

static void assert_is_traced_afresh(struct process *load)
{
    struct ledger *ledger = ledger_subscribe(RECORDS);
    WAIT_UNTIL(patched_count(load->pid) > 0);
    load_run(load, "calls %d", ROUNDS);
    ledger_finish(ledger);
    ck_assert_uint_eq(ledger->delivered, ROUNDS_RECORDS);
    ck_assert_uint_eq(ledger->lost, 0);
}

TEST(a_program_finds_a_daemon_that_starts_late)
{
    struct process *load = load_start(0);
    load_run(load, "calls %d", ROUNDS);
    daemon_start(NULL);
    assert_is_traced_afresh(load);
}

static bool is_patched(struct process *load)
{
    process_write_text(load, "sled 0\n");
    bool patched = strstr(process_wait_line(load, "sled is"), "sled is patched");
    process_wait_line(load, "done");
    return patched;
}

static const int ENDINGS[] = {SIGTERM, SIGKILL};

TEST_EACH(a_program_unpatches_when_the_daemon_goes_and_comes_back_with_it, ENDINGS)
{
    struct process *daemon = daemon_start(NULL);
    ledger_subscribe(RECORDS);
    struct process *load = load_start_traced(0);
    ck_assert(is_patched(load));
    process_write_text(load, "paced 20 10\n");
    process_signal(daemon, ENDINGS[_i]);
    process_wait(daemon);
    process_wait_line(load, "done");
    WAIT_UNTIL(!is_patched(load));

    load_run(load, "calls %d", ROUNDS);
    daemon_start(NULL);
    assert_is_traced_afresh(load);
}

TEST(a_program_that_is_stuck_on_a_stopped_daemon_gets_over_its_death)
{
    struct process *daemon = daemon_start(NULL);
    ledger_subscribe(RECORDS);
    struct process *load = load_start_traced(0);
    process_signal(daemon, SIGSTOP);
    load_run(load, "calls 500000");
    process_signal(daemon, SIGKILL);
    process_wait(daemon);
    daemon_start(NULL);
    assert_is_traced_afresh(load);
}

TEST(sigterm_collects_what_a_program_has_not_sent_yet)
{
    enum { BACKLOG_ROUNDS = 100000 };
    struct process *daemon = daemon_start("drain_timeout = 1 min");
    struct ledger *ledger = ledger_subscribe(RECORDS);
    struct process *load = load_start_traced(0);
    process_signal(daemon, SIGSTOP);
    load_run(load, "calls %d", BACKLOG_ROUNDS);
    process_signal(daemon, SIGTERM);
    process_signal(daemon, SIGCONT);
    while (ledger_read(ledger))
        continue;
    assert_contains(ledger->error, "shutdown: ");
    ck_assert_uint_eq(ledger->delivered, BACKLOG_ROUNDS * LOAD_RECORDS_PER_ROUND);
    process_expect_exit(daemon, 0);
    process_expect_exit(load, 0);
}

TEST(a_stop_outlasts_neither_a_stopped_program_nor_a_flood_and_says_what_may_be_missing)
{
    struct process *daemon = daemon_start("drain_timeout = 1 min");
    struct peer *subscriber = peer_subscribe("{'op':'subscribe','view':'stats'}");
    struct process *stopped = load_start_traced(0), *flooder = load_start_traced(0);
    process_signal(stopped, SIGSTOP);
    process_write_text(flooder, "paced 100000 5000\n");
    process_signal(daemon, SIGTERM);
    peer_wait_frame(subscriber, test_format("{'code':'patch-failed','pid':%d}", stopped->pid));
    peer_wait_frame(subscriber, "{'type':'error','code':'shutdown'}");
    process_expect_exit(daemon, 0);
}

TEST(with_no_subscriber_left_the_sleds_are_unpatched_and_nothing_wakes_up)
{
    enum { WATCHED_MS = 1500 };
    struct process *daemon = daemon_start(NULL);
    struct ledger *ledger = ledger_subscribe("{'op':'subscribe','view':'stats','budget':2}");
    struct process *load = load_start_traced(0);
    load_run(load, "calls %d", ROUNDS);
    ledger_close(ledger);
    WAIT_UNTIL(patched_count(load->pid) == 0);
    ck_assert(!is_patched(load));
    peer_connect("subscribe.sock");
    mock_connect("silent");
    daemon_counter("producers");
    process_wait_asleep(daemon);
    process_wait_asleep(load);

    uint64_t start_ms = now_ms();
    uint64_t daemon_wakeups = process_wakeup_count(daemon), wakeups = process_wakeup_count(load);
    while (wait_briefly(start_ms + WATCHED_MS))
        continue;
    ck_assert_uint_eq(process_wakeup_count(daemon), daemon_wakeups);
    wakeups = process_wakeup_count(load) - wakeups;
    ck_assert_uint_le(wakeups, (now_ms() - start_ms) / 1000 + 1);
}
