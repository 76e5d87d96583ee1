#include <stdio.h>

#include "support/random.h"
#include "support/test.h"
#include "xrayctl/views/web/timeline.h"

static const uint64_t epoch_ns = 1700000000 * NS_PER_SECOND;

/* One call of `duration_ns` for each of the functions, in a process that may then exit. */
static void add_second(struct history *history, uint64_t second, uint32_t pid, uint32_t functions,
                       uint64_t duration_ns)
{
    char name[32];
    snprintf(name, sizeof name, "program-%u", pid);
    struct catalog catalog = {0};
    struct process *process;
    struct frame started = {
        .type = FRAME_PROCESS, .pid = pid, .process = {.name = name, .state = "started"}};
    ck_assert(catalog_update(&catalog, &started, &process));
    struct member *member = roster_member(&history->roster, process);
    uint64_t histogram[] = {histogram_bucket(duration_ns), 1};
    for (uint32_t id = 1; id <= functions; id++) {
        struct symbol *symbol = roster_symbol(&history->roster, process, id);
        slice_add_stats(&history->open, member, symbol,
                        &(struct stats_row){id, 0, 1, duration_ns, duration_ns, duration_ns,
                                            duration_ns, 0, 0, 0, histogram, 1});
        call_tree_add(&history->open.tree,
                      (struct tree_node){0, member, symbol, FRAME_NONE, 1, duration_ns});
        struct call_row call = {.func_id = id, .duration_ns = duration_ns};
        slice_add_call(&history->open, exhibit_from_call(&history->roster, process, 1, &call, id));
    }
    member->state = MEMBER_DISCONNECTED;
    catalog_release(&catalog);
    uint64_t start_ns = epoch_ns + second * NS_PER_SECOND;
    history_close(history, start_ns, start_ns + NS_PER_SECOND, true);
}

static uint64_t calls_within(const struct history *history, uint64_t seconds, uint64_t until_ns)
{
    struct digest digest;
    digest_build(&digest, history,
                 &(struct page_query){.window_ns = seconds * NS_PER_SECOND, .until_ns = until_ns});
    uint64_t calls = digest.calls;
    digest_release(&digest);
    return calls;
}

TEST(hours_of_history_keep_every_total_and_the_latest_detail)
{
    enum { SECONDS = 20000 };
    struct history history = {.limit_bytes = 64 << 20};
    for (uint64_t second = 0; second < SECONDS; second++)
        add_second(&history, second, 1, 1, 1000 + second);
    ck_assert_uint_eq(history.slice_count, HISTORY_SLICES_MAX);
    ck_assert_uint_eq(calls_within(&history, 10, 0), 10);
    ck_assert_uint_eq(calls_within(&history, 0, epoch_ns + (SECONDS - 5) * NS_PER_SECOND),
                      SECONDS - 5);
    ck_assert_double_eq_tol(calls_within(&history, 900, 0), 900, 30);

    struct digest digest;
    digest_build(&digest, &history, &(struct page_query){0});
    const struct summary *summary = id_map_next(&digest.summaries, &(size_t){0});
    ck_assert_uint_eq(summary->figures.count, SECONDS);
    ck_assert_uint_eq(summary->figures.min_ns, 1000);
    ck_assert_uint_eq(summary->figures.max_ns, 1000 + SECONDS - 1);
    ck_assert_double_eq_tol(summary_percentile(summary, 50), 11000, 220);
    ck_assert_uint_eq(digest.tree.nodes[0].self_ns, summary->figures.self_ns);
    digest_release(&digest);
    history_release(&history);
}

TEST(many_functions_cost_detail_in_time_but_no_call)
{
    struct history history = {.limit_bytes = 1 << 20};
    for (uint64_t second = 0; second < 200; second++) {
        add_second(&history, second, 1, 200, 1000);
        ck_assert_uint_le(history_bytes(&history), history.limit_bytes);
    }
    ck_assert(!history.trimmed);
    ck_assert_uint_eq(calls_within(&history, 0, 0), 200 * 200);
    history_release(&history);
}

TEST(endless_new_processes_push_the_oldest_out)
{
    struct history history = {.limit_bytes = 1 << 20};
    for (uint32_t second = 0; second < 2000; second++) {
        add_second(&history, second, second, 20, 1000);
        ck_assert_uint_le(history_bytes(&history), history.limit_bytes);
    }
    ck_assert(history.trimmed);
    ck_assert_uint_lt(history.roster.members.count, 200);
    ck_assert_uint_gt(calls_within(&history, 0, 0), 20 * 20);
    history_release(&history);
}

TEST(a_timeline_puts_calls_in_their_bins_whatever_their_order)
{
    enum { CALLS = 5000 };
    struct timeline timeline = {0};
    struct random random = random_start(0);
    uint64_t ends_ns[CALLS];
    for (size_t i = 0; i < CALLS; i++) {
        uint64_t spread_ns = 1 + i * i * i;
        ends_ns[i] = epoch_ns - spread_ns / 2 + random_below(&random, spread_ns);
        timeline_add(&timeline, ends_ns[i], 10);
    }
    ck_assert_uint_ge(timeline.last - timeline.first, TIMELINE_BINS / 2 - 1);
    for (uint64_t number = timeline.first; number <= timeline.last; number++) {
        uint64_t expected = 0;
        for (size_t i = 0; i < CALLS; i++)
            expected += ends_ns[i] >> timeline.shift == number;
        ck_assert_uint_eq(timeline_bin(&timeline, number)->figures.count, expected);
    }
    timeline_release(&timeline);
}
