#include <stdio.h>

#include "proto/base/histogram.h"
#include "support/random.h"
#include "support/test.h"
#include "xrayctl/views/web/range.h"
#include "xrayctl/views/web/trace_slices.h"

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

    uint64_t histogram[] = {histogram_bucket(duration_ns), 1};
    for (uint32_t id = 1; id <= functions; id++) {
        struct stats_row stats = {id,          0, 1, duration_ns, duration_ns, duration_ns,
                                  duration_ns, 0, 0, 0,           histogram,   .bucket_count = 1};
        struct path_row path = {ID_NONE, id, 1, duration_ns, duration_ns, .waits = {0}};
        struct call_row call = {.func_id = id, .duration_ns = duration_ns};
        model_add_frame(&history->open.model, process,
                        &(struct frame){.type = FRAME_STATS, .count = 1, .stats = &stats});
        model_add_frame(&history->open.model, process,
                        &(struct frame){.type = FRAME_PATHS, .count = 1, .paths = &path});
        model_add_frame(&history->open.model, process,
                        &(struct frame){.type = FRAME_CALLS, .count = 1, .calls = &call});
    }
    uint64_t start_ns = epoch_ns + second * NS_PER_SECOND;
    names_end_process(&history->names, process)->ended_ns = start_ns + NS_PER_SECOND;
    catalog_release(&catalog);
    history_close(history, start_ns, start_ns + NS_PER_SECOND, true);
}

static uint64_t calls_within(struct history *history, uint64_t seconds, uint64_t until_ns)
{
    struct range range;
    range_build(&range, history,
                &(struct page_query){.window_ns = seconds * NS_PER_SECOND, .until_ns = until_ns});
    uint64_t calls = model_totals(&range.model, NULL).calls;
    range_release(&range);
    return calls;
}

TEST(hours_of_history_keep_every_total_and_the_latest_detail)
{
    enum { SECONDS = 20000 };
    struct history history;
    history_init(&history, 64 << 20);
    for (uint64_t second = 0; second < SECONDS; second++)
        add_second(&history, second, 1, 1, 1000 + second);
    ck_assert_uint_eq(history.slices.count, SLICES_MAX);
    ck_assert_uint_eq(calls_within(&history, 10, 0), 10);
    ck_assert_uint_eq(calls_within(&history, 0, epoch_ns + (SECONDS - 5) * NS_PER_SECOND),
                      SECONDS - 5);
    ck_assert_double_eq_tol(calls_within(&history, 900, 0), 900, 30);

    struct range range;
    range_build(&range, &history, &(struct page_query){0});
    const struct figures *figures = &range.model.rows[0]->figures;
    ck_assert_uint_eq(figures->count, SECONDS);
    ck_assert_uint_eq(figures->min_ns, 1000);
    ck_assert_uint_eq(figures->max_ns, 1000 + SECONDS - 1);
    ck_assert_double_eq_tol(figures_value(figures, FIGURE_P50), 11000, 220);
    ck_assert_uint_eq(range.model.tree.nodes[0].self_ns, figures->self_ns);
    range_release(&range);
    history_release(&history);
}

TEST(many_functions_cost_detail_in_time_but_no_call)
{
    struct history history;
    history_init(&history, 1 << 20);
    for (uint64_t second = 0; second < 200; second++) {
        add_second(&history, second, 1, 200, 1000);
        ck_assert_uint_le(history_bytes(&history), history.limit_bytes);
    }
    ck_assert(!history.slices.trimmed);
    ck_assert_uint_eq(calls_within(&history, 0, 0), 200 * 200);
    history_release(&history);
}

TEST(many_events_cost_detail_in_time_but_no_call)
{
    static const char payload[512];
    struct history history;
    history_init(&history, 1 << 20);
    struct catalog catalog = {0};
    struct process *process;
    struct frame started = {.type = FRAME_PROCESS, .process = {.name = "a", .state = "started"}};
    ck_assert(catalog_update(&catalog, &started, &process));
    for (uint64_t second = 0; second < 200; second++) {
        for (uint64_t i = 0; i < 5; i++) {
            struct record_row row = {.kind = RECORD_CUSTOM_EVENT,
                                     .tsc = 5 * second + i,
                                     .size = sizeof payload,
                                     .payload = (const void *)payload};
            event_sample_add(&history.open.events,
                             listed_event_make(&history.names, process, 1, &row));
        }
        add_second(&history, second, 1, 1, 1000);
        ck_assert_uint_le(history_bytes(&history), history.limit_bytes);
    }
    ck_assert_uint_eq(calls_within(&history, 0, 0), 200);
    catalog_release(&catalog);
    history_release(&history);
}

TEST(endless_new_processes_push_the_oldest_out)
{
    struct history history;
    history_init(&history, 1 << 20);
    for (uint32_t second = 0; second < 2000; second++) {
        add_second(&history, second, second, 20, 1000);
        ck_assert_uint_le(history_bytes(&history), history.limit_bytes);
    }
    ck_assert(history.slices.trimmed);
    ck_assert_uint_lt(history.names.processes.count, 200);
    ck_assert_uint_gt(calls_within(&history, 0, 0), 20 * 20);
    history_release(&history);
}

TEST(a_pause_is_untouched_by_later_merging)
{
    struct history history;
    history_init(&history, 64 << 20);
    for (uint64_t second = 0; second < 5000; second++) {
        add_second(&history, second, 1, 1, 1000);
        if (second >= 100)
            ck_assert_uint_eq(calls_within(&history, 10, epoch_ns + 97 * NS_PER_SECOND), 10);
    }
    ck_assert_uint_ne(calls_within(&history, 10, epoch_ns + 98 * NS_PER_SECOND), 10);
    history_keep_only_pauses(&history);
    ck_assert_uint_eq(calls_within(&history, 10, epoch_ns + 97 * NS_PER_SECOND), 10);
    ck_assert_uint_eq(calls_within(&history, 0, 0), 0);
    history_release(&history);
}

TEST(an_outage_far_longer_than_the_range_is_in_it)
{
    struct history history;
    history_init(&history, 64 << 20);
    add_second(&history, 0, 1, 1, 1000);
    history_close(&history, epoch_ns + NS_PER_SECOND, epoch_ns + 100 * NS_PER_SECOND, false);
    add_second(&history, 100, 1, 1, 1000);
    struct range range;
    range_build(&range, &history, &(struct page_query){.window_ns = 10 * NS_PER_SECOND});
    ck_assert_uint_eq(range.slice_count, 2);
    ck_assert_uint_eq(range.slices[0].observed_ns, 0);
    ck_assert_uint_eq(range.end_ns - range.start_ns, 10 * NS_PER_SECOND);
    range_release(&range);
    history_release(&history);
}

TEST(a_rate_is_of_the_time_that_the_program_ran)
{
    struct history history;
    history_init(&history, 64 << 20);
    for (uint64_t second = 0; second < 60; second++)
        add_second(&history, second, second < 45 ? 1 : 2, 1, 1000);
    struct range range;
    range_build(&range, &history, &(struct page_query){0});
    ck_assert_uint_eq(range.model.row_count, 2);
    for (size_t i = 0; i < 2; i++)
        ck_assert_uint_eq(range_observed_ns(&range, range.model.rows[i]->key.symbol),
                          range.model.rows[i]->figures.count * NS_PER_SECOND);
    range_release(&range);
    history_release(&history);
}

TEST(a_files_reports_find_their_slices_whatever_their_order)
{
    enum { REPORTS = 5000 };
    struct history history;
    history_init(&history, 64 << 20);
    struct random random = random_start(0);
    uint64_t times_ns[REPORTS];
    for (size_t i = 0; i < REPORTS; i++) {
        uint64_t spread_ns = 1 + i * i * i;
        times_ns[i] = epoch_ns - spread_ns / 2 + random_below(&random, spread_ns);
        model_totals_for(&history.open.model, NULL)->calls = 1;
        trace_slices_place(&history, times_ns[i], times_ns[i] + 1);
    }
    ck_assert_uint_ge(history.slices.count, TRACE_SLICES / 3);
    uint64_t found = 0;
    for (size_t at = 0; at < history.slices.count; at++) {
        const struct slice *slice = &history.slices.items[at];
        uint64_t expected = 0;
        for (size_t i = 0; i < REPORTS; i++)
            expected += slice->start_ns <= times_ns[i] && times_ns[i] < slice->end_ns;
        ck_assert_uint_eq(model_totals(&slice->model, NULL).calls, expected);
        found += expected;
    }
    ck_assert_uint_eq(found, REPORTS);
    history_release(&history);
}
