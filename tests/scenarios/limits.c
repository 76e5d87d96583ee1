/* Beyond a limit a peer gets a refusal that names it, and the others go on. See docs/limits.md. */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "proto/base/utf8.h"
#include "support/activity.h"
#include "support/ledger.h"
#include "support/load.h"
#include "support/mock.h"
#include "support/scenario.h"

#define RECORDS "{'op':'subscribe'}"

enum { MIB = 1 << 20, MANY_FUNCTIONS = 100000 };

static const char *repeated(const char *part, size_t count)
{
    char *text = test_alloc(strlen(part) * count + 1);
    for (char *end = text; count > 0; count--)
        end = stpcpy(end, part);
    return text;
}

static const char *refusal_of(struct peer *subscriber, const char *code)
{
    json_t *error = peer_next_frame(subscriber);
    assert_row(error, test_format("{'type':'error','code':'%s'}", code));
    ck_assert_ptr_null(peer_next_frame(subscriber));
    return row_text(error, "message");
}

static void assert_daemon_works(void)
{
    struct ledger *ledger = ledger_subscribe("{'op':'subscribe','filter':'process == \"proof\"'}");
    struct peer *mock = mock_start("proof");
    mock_calls(mock, 5, 1);
    mock_finish(mock);
    while (ledger->delivered < 10)
        ck_assert(ledger_read(ledger));
    ledger_close(ledger);
}

static const char *const PRODUCER_COUNTS[] = {"producers", "user_producers"};

TEST_EACH(one_producer_too_many_is_refused_until_another_leaves, PRODUCER_COUNTS)
{
    daemon_start(test_format("%s = 2", PRODUCER_COUNTS[_i]));
    mock_start("first");
    struct peer *second = mock_start("second");
    assert_contains(mock_wait_error(mock_connect("third")),
                    test_format("\"%s\"", PRODUCER_COUNTS[_i]));
    mock_finish(second);
    mock_start("third");
}

static const char *const SUBSCRIBER_COUNTS[] = {"subscribers", "user_subscribers"};

TEST_EACH(one_subscriber_too_many_is_refused_until_another_leaves, SUBSCRIBER_COUNTS)
{
    daemon_start(test_format("%s = 2", SUBSCRIBER_COUNTS[_i]));
    ledger_subscribe(RECORDS);
    struct ledger *second = ledger_subscribe(RECORDS);
    assert_contains(refusal_of(peer_request(RECORDS), "limit"),
                    test_format("\"%s\"", SUBSCRIBER_COUNTS[_i]));
    ledger_finish(second);
    ledger_subscribe(RECORDS);
}

static const char *const MEMORIES[] = {"peer_memory", "user_memory", "total_memory"};

TEST_EACH(a_process_that_outgrows_a_memory_cap_is_closed_alone, MEMORIES)
{
    daemon_start(test_format("%s = 8 MiB", MEMORIES[_i]));
    struct ledger *ledger = ledger_subscribe("{'op':'subscribe','view':'calls'}");
    struct peer *modest = mock_start("modest"), *greedy = mock_start("greedy");
    uint64_t entries[1000];
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        entries[i] = mock_record(1, false);
    uint32_t threads = 0;
    while (mock_thread(greedy, threads, threads) &&
           mock_data(greedy, threads, entries, sizeof entries))
        ck_assert_uint_lt(++threads, 1000);
    assert_contains(mock_wait_error(greedy), MEMORIES[_i]);

    mock_calls(modest, 5, 1);
    mock_finish(modest);
    ledger_finish(ledger);
    ck_assert_uint_eq(ledger->accounts[1].delivered, 5);
    ck_assert(ledger->accounts[2].has_uncounted_gap);
    ck_assert_int_lt(daemon_counter("memory_bytes"), 64 << 10);
}

TEST(what_subscriptions_keep_about_a_process_does_not_get_it_closed)
{
    enum { SUBSCRIPTIONS = 48, FUNCTIONS = 400 };
    daemon_start("peer_memory = 2 MiB");
    struct ledger *ledgers[SUBSCRIPTIONS];
    for (int i = 0; i < SUBSCRIPTIONS; i++)
        ledgers[i] = ledger_subscribe("{'op':'subscribe','view':'stats','interval_ms':0}");
    struct peer *mock = mock_start("watched");
    mock_calls(mock, 10 * FUNCTIONS, FUNCTIONS);
    mock_finish(mock);
    for (int i = 0; i < SUBSCRIPTIONS; i++) {
        ledger_finish(ledgers[i]);
        ck_assert_uint_eq(ledgers[i]->delivered, 10 * FUNCTIONS);
    }
}

TEST(a_producer_that_answers_but_never_reads_has_nothing_pile_up)
{
    daemon_start(NULL);
    struct peer *mock = mock_connect("deaf");
    mock_send(mock, MOCK_READY, NULL, 0);
    uint64_t serial = mock_wait_patch(mock);
    for (int i = 0; i < 1000; i++) {
        for (uint64_t guess = serial + i; guess < serial + i + 3; guess++)
            mock_answer(mock, guess);
        mock_send(mock, MOCK_READY, NULL, 0);
        daemon_counter("producers");
    }
    ck_assert_int_lt(daemon_counter("memory_bytes"), 32 << 10);
}

static const struct {
    uint32_t words[8];
    const char *cause;
} OVERSIZED[] = {
    {{4 * MIB + 1, MOCK_THREAD_NAME}, "the limit is 4194304"},
    {{8, MOCK_OBJECT | 5 << 16}, "5 descriptors; the limit is 4"},
    {{24, MOCK_THREAD, 65536, 1}, "the limit of 65,536"},
};

TEST_EACH(a_message_beyond_a_limit_is_refused_at_once, OVERSIZED)
{
    daemon_start(NULL);
    struct peer *mock = mock_start("large");
    peer_write(mock, OVERSIZED[_i].words, sizeof OVERSIZED[_i].words);
    assert_contains(mock_wait_error(mock), OVERSIZED[_i].cause);
    assert_daemon_works();
}

TEST(a_request_beyond_a_limit_is_refused_at_once)
{
    daemon_start(NULL);
    struct peer *endless = peer_connect("subscribe.sock");
    peer_write(endless, "\x81\xa2op\xdb\x7f\xff\xff\xff", 9);
    assert_contains(refusal_of(endless, "request"), "limit of 1048576 bytes");

    const char *const requests[][3] = {
        {test_format("'functions':[%s'x']", repeated("'x',", 1024)), "request", "limit is 1024"},
        {test_format("'skip':'%s'", repeated("x", 16385)), "request", "limit is 16384"},
        {"'view':'stats','events':10001", "request", "from 0 to 10000"},
        {test_format("'x':%s%s", repeated("[", 40), repeated("]", 40)), "request", "too deeply"},
        {test_format("'filter':'%s'", repeated(" ", 4097)), "filter", "4096"},
        {test_format("'filter':'%spid == 1'", repeated("(", 40)), "filter", "32"},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct peer *peer = peer_request(test_format("{'op':'subscribe',%s}", requests[i][0]));
        assert_contains(refusal_of(peer, requests[i][1]), requests[i][2]);
    }
    assert_daemon_works();
}

static void assert_utf8(const char *text)
{
    char clean[2048];
    utf8_copy(clean, sizeof clean, text, strlen(text));
    ck_assert_str_eq(text, clean);
}

TEST(text_that_is_cut_short_or_quoted_stays_utf8)
{
    daemon_start(NULL);
    const char *const filters[] = {"%s == 1", "kind == \"%s\"", "pid == \"%s\"", "pid == 1%s"};
    for (size_t shift = 0; shift < 3; shift++) {
        const char *text = test_format("%s%s", repeated("a", shift), repeated("€", 200));
        assert_utf8(refusal_of(peer_request(test_format("{'op':'%s'}", text)), "request"));
        for (size_t i = 0; i < COUNT_OF(filters); i++) {
            const char *at = strstr(filters[i], "%s");
            const char *request = test_format("{'op':'subscribe','filter':'%.*s%s%s'}",
                                              (int)(at - filters[i]), filters[i], text, at + 2);
            assert_utf8(refusal_of(peer_request(request), "filter"));
        }
        mock_start(test_format("\xff%s", text));
        assert_utf8(row_text(json_array_get(processes_list(), shift), "name"));
    }
    struct peer *peer = peer_connect("subscribe.sock");
    const char request[] = "\x82\xa2op\xa9subscribe\xa6"
                           "filter\xabkind == \"\xff\"";
    peer_write(peer, request, sizeof request - 1);
    assert_utf8(refusal_of(peer, "filter"));
}

static struct peer *many_functions_start(uint32_t count)
{
    struct peer *mock = mock_connect("many");
    mock_pass_map(mock, count);
    mock_ready(mock);
    WAIT_UNTIL(daemon_counter("producers") == 1);
    return mock;
}

TEST(globs_that_would_hold_the_daemon_up_are_refused)
{
    daemon_start(NULL);
    struct peer *mock = many_functions_start(5000);
    const char *glob = test_format("'*[%s]x',", repeated("a-b", 300));
    struct peer *costly =
        peer_request(test_format("{'op':'subscribe','functions':[%s'x']}", repeated(glob, 1000)));
    assert_contains(refusal_of(costly, "limit"), "too much of the daemon's time");
    mock_finish(mock);
    assert_daemon_works();
}

TEST(a_hundred_globs_choose_among_100000_functions)
{
    daemon_start(NULL);
    const char *globs = "'f7*'";
    for (int id = 1; id < 100; id++)
        globs = test_format("%s,'f%d'", globs, 10000 + id);
    struct ledger *ledger =
        ledger_subscribe(test_format("{'op':'subscribe','view':'calls','functions':[%s]}", globs));
    struct peer *mock = many_functions_start(MANY_FUNCTIONS);
    mock_answer(mock, mock_wait_patch(mock));
    mock_calls(mock, MANY_FUNCTIONS, MANY_FUNCTIONS);
    mock_finish(mock);
    ledger_finish(ledger);
    ck_assert_uint_eq(ledger->delivered, 11111 + 99);
}

TEST(the_processes_of_one_program_get_the_same_choice_of_functions)
{
    daemon_start(NULL);
    struct process *loads[] = {load_start(0), load_start(0)};
    WAIT_UNTIL(daemon_counter("producers") == COUNT_OF(loads));
    struct ledger *ledger = ledger_subscribe("{'op':'subscribe','view':'calls','skip':'o*'}");
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        WAIT_UNTIL(patched_count(loads[i]->pid) == 1);
        load_run(loads[i], "calls 10");
    }
    ledger_finish(ledger);
    ck_assert_uint_eq(ledger->delivered, 10 * COUNT_OF(loads));
}

TEST(a_costly_filter_loses_its_own_rows_and_holds_nobody_up)
{
    enum { EVENTS = 60000, SHARE = 5, ALLOWANCE_MS = 200 };
    clockid_t daemon_clock;
    ck_assert_int_eq(clock_getcpuclockid(daemon_start(NULL)->pid, &daemon_clock), 0);
    uint64_t start_ms = now_ms();
    struct ledger *costly =
        ledger_subscribe("{'op':'subscribe','filter':'data =~ \"(a|b)*c\\\\\\\\d\"'}");
    struct ledger *cheap = ledger_subscribe("{'op':'subscribe','filter':'data ~ \"*c*\"'}");
    struct peer *mock = mock_start("talkative");
    const char *payload = test_format("%sc", repeated("ab", 20));
    /* All at once: on a busy machine the daemon would otherwise earn its time back in between. */
    ck_assert(mock_events(mock, EVENTS, payload, strlen(payload)));
    mock_finish(mock);

    ledger_finish(cheap);
    ck_assert_uint_eq(cheap->delivered, EVENTS);
    ledger_finish(costly);
    /* A crowded machine may itself have kept the daemon within that filter's share. */
    struct timespec used;
    ck_assert_int_eq(clock_gettime(daemon_clock, &used), 0);
    uint64_t used_ms = (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
    ck_assert(costly->lost > 0 || used_ms < (now_ms() - start_ms) / SHARE + ALLOWANCE_MS);
    ck_assert_uint_eq(costly->filtered + costly->lost, EVENTS);
}

TEST(deep_calls_around_a_large_event_do_not_have_a_filter_read_it_for_each)
{
    enum { DEPTH = 2000, EVENT_BYTES = 1 << 20 };
    daemon_start(NULL);
    struct peer *viewer =
        peer_subscribe("{'op':'subscribe','view':'calls','filter':'data == \"x\"'}");
    struct peer *mock = mock_start("deep");
    uint64_t records[DEPTH];
    for (int is_exit = 0; is_exit <= 1; is_exit++) {
        for (size_t i = 0; i < DEPTH; i++)
            records[i] = mock_record(1, is_exit);
        mock_data(mock, 0, records, sizeof records);
        mock_event(mock, test_alloc(EVENT_BYTES), EVENT_BYTES);
    }
    mock_finish(mock);
    peer_wait_frame(viewer, "{'type':'gap','cause':'limit'}");
}

enum { FEW_DESCRIPTORS = 48 };

static void descriptors_limit(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, FEW_DESCRIPTORS});
}

TEST(with_no_descriptors_left_the_daemon_refuses_rests_and_recovers)
{
    file_write_text("xrayd.conf", "");
    struct process *daemon = process_start((struct process_options){
        .argv = ARGS("xrayd", "--config", "xrayd.conf"), .before_exec = descriptors_limit});
    process_wait_error(daemon, "listening");
    struct ledger *ledger = ledger_subscribe(RECORDS);
    struct peer *early = mock_start("early"), *passing = mock_start("passing");

    struct peer *idle[FEW_DESCRIPTORS];
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        idle[i] = peer_connect("subscribe.sock");
    assert_contains(refusal_of(idle[FEW_DESCRIPTORS - 1], "limit"), "run out of file descriptors");
    assert_contains(mock_wait_error(mock_connect("late")), "run out of file descriptors");
    process_wait_asleep(daemon);
    mock_pass(passing, MOCK_OBJECT, open("xrayd.conf", O_RDONLY));
    assert_contains(mock_wait_error(passing), "run out of them");

    mock_calls(early, 5, 1);
    mock_finish(early);
    ledger_finish(ledger);
    ck_assert_uint_eq(ledger->delivered, 10);
    for (size_t i = 0; i < COUNT_OF(idle); i++)
        peer_close(idle[i]);
    WAIT_UNTIL(process_descriptor_count(daemon) < FEW_DESCRIPTORS / 2);
    assert_daemon_works();
    ck_assert_int_eq(process_stop(daemon), 0);
}
