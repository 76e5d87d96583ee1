/* Pairing entries with exits. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/calls/call_stack.h"
#include "daemon/calls/tracker.h"
#include "support/random.h"
#include "support/test.h"

enum { FUNCTIONS = 27, SCRIPT_MAX = 40000 };

/* Functions are letters, and a tick is a nanosecond. */
struct rig {
    struct quota quota;
    struct call_tracker tracker;
    struct timebase timebase;
    struct call_stack stack;
    bool selected[FUNCTIONS];
    struct record records[SCRIPT_MAX];
    uint64_t extras[SCRIPT_MAX];
    size_t count;
    size_t fed;
    size_t forgotten;
    FILE *log;
    char *text;
    size_t text_size;
};

static char letter_of(uint32_t ordinal)
{
    return (char)('a' + ordinal - 1);
}

static void stack_log(FILE *log, const struct call_batch *batch, size_t start)
{
    char stack[64];
    size_t at = sizeof stack - 1;
    stack[at] = '\0';
    for (; start != 0 && at > 0; start = batch->starts[start].parent)
        stack[--at] = letter_of(batch->starts[start].ordinal);
    fputs(stack + at, log);
}

/* A call reads "STACK DURATION/SELF", with its end, argument and events where it has them. */
static void calls_log(void *context, const struct call_batch *batch)
{
    FILE *log = ((struct rig *)context)->log;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        const struct call_start *start = &batch->starts[call->start];
        stack_log(log, batch, call->start);
        fprintf(log, " %lu/%lu", call->duration_ns, call->self_ns);
        if (call->end != CALL_RETURN)
            fprintf(log, " %s", call_end_names[call->end]);
        if (start->has_arg0)
            fprintf(log, " (%lu)", start->arg0);
        size_t kept = call_event_count(batch, call);
        for (size_t i = 0; i < kept; i++)
            fprintf(log, " !%lu",
                    *(const uint64_t *)batch->events[start->first_event + i].payload.data);
        if (call_events_logged(batch, call) > kept)
            fprintf(log, " +%lu", call_events_logged(batch, call) - kept);
        fputs("; ", log);
    }
}

static struct rig *rig_new(bool infers_unwinding)
{
    struct rig *rig = calloc(1, sizeof *rig);
    ck_assert_ptr_nonnull(rig);
    memset(rig->selected + 1, true, FUNCTIONS - 1);
    rig->log = open_memstream(&rig->text, &rig->text_size);
    rig->timebase = timebase_from_rate(NS_PER_SECOND);
    rig->tracker = (struct call_tracker){
        .quota = &rig->quota,
        .batch = malloc(sizeof(struct call_batch)),
        .timebase = &rig->timebase,
        .selected = rig->selected,
        .generation = 1,
        .infers_unwinding = infers_unwinding,
        .deliver = calls_log,
        .context = rig,
    };
    return rig;
}

static void rig_add(struct rig *rig, enum record_kind kind, uint32_t ordinal, uint64_t tsc)
{
    ck_assert(rig->count < SCRIPT_MAX);
    rig->extras[rig->count] = tsc;
    rig->records[rig->count++] = (struct record){.tsc = tsc, .id = ordinal, .kind = kind};
}

/* A step is a sign, a letter and a time. An argument or a payload is that time too. */
static void rig_script(struct rig *rig, const char *script)
{
    static const char signs[] = "+-^*!";
    for (char *step = (char *)script; *step; step += *step == ' ') {
        char sign = *step++;
        uint32_t ordinal = sign == '!' ? 0 : (uint32_t)(*step++ - 'a' + 1);
        enum record_kind kind = sign == '~' ? RECORD_EXIT : strchr(signs, sign) - signs;
        rig_add(rig, kind, ordinal, strtoul(step, &step, 10));
        rig->records[rig->count - 1].unwound = sign == '~';
    }
}

static void rig_feed_batch(struct rig *rig, size_t count)
{
    static struct record_extra extras[RECORD_BATCH_MAX];
    static uint64_t values[RECORD_BATCH_MAX];
    static uint32_t ordinals[RECORD_BATCH_MAX];
    struct record *records = rig->records + rig->fed;
    for (size_t i = 0; i < count; i++) {
        values[i] = rig->extras[rig->fed + i];
        extras[i] = (struct record_extra){&values[i], sizeof *values};
        records[i].extra = (uint16_t)i;
        ordinals[i] = records[i].id;
    }
    struct record_batch batch = {.count = count, .records = records, .extras = extras};
    rig->forgotten += call_tracker_feed(&rig->tracker, &rig->stack, &batch, ordinals);
    rig->fed += count;
    /* A batch does not outlast the call. */
    memset(values, 0xee, count * sizeof *values);
}

static void rig_feed(struct rig *rig, size_t batch_size)
{
    while (rig->fed < rig->count)
        rig_feed_batch(rig,
                       rig->count - rig->fed < batch_size ? rig->count - rig->fed : batch_size);
}

static const char *rig_finish(struct rig *rig)
{
    fclose(rig->log);
    const char *text = test_format("%s", rig->text);
    call_stack_release(&rig->stack, &rig->quota);
    ck_assert_uint_eq(rig->quota.used_bytes, 0);
    free(rig->text);
    free(rig->tracker.batch);
    free(rig);
    return text;
}

static void assert_calls(bool infers_unwinding, const char *script, const char *expected)
{
    for (size_t batch_size = 1; batch_size <= 16; batch_size++) {
        struct rig *rig = rig_new(infers_unwinding);
        rig_script(rig, script);
        rig_feed(rig, batch_size);
        ck_assert_str_eq(rig_finish(rig), expected);
    }
}

TEST(self_time_leaves_out_the_callees)
{
    assert_calls(false, "+a0 *b10 -b30 +c35 -c40 -a100", "ab 20/20 (10); ac 5/5; a 100/75; ");
}

TEST(recursion_pairs_from_the_inside)
{
    assert_calls(false, "+a0 +a10 +a20 -a21 -a30 -a50", "aaa 1/1; aa 20/19; a 50/30; ");
}

TEST(a_tail_call_ends_the_caller_before_the_callee_starts)
{
    assert_calls(false, "+a0 +b10 ^b15 +c16 -c26 -a30", "ab 5/5 tail-call; ac 10/10; a 30/15; ");
}

TEST(exits_of_calls_that_began_before_tracing_give_nothing)
{
    assert_calls(true, "-c5 +d6 -b7 -d8 -a9", "d 2/2; ");
}

TEST(a_tsc_that_steps_back_gives_no_huge_duration)
{
    assert_calls(false, "+a1000 +b1010 -b900 +c910 -c950 -a960", "ab 0/0; ac 40/40; a 70/30; ");
}

TEST(a_marked_exit_ends_the_call_as_unwound)
{
    assert_calls(false, "+a0 +b10 ~b20 -a30", "ab 10/10 unwound; a 30/20; ");
}

TEST(in_a_stock_trace_an_outer_exit_unwinds_the_starts_above_it)
{
    assert_calls(true, "+a0 +b10 +c20 +d25 -d30 -a1000",
                 "abcd 5/5; abc 10/5 unwound; ab 20/10 unwound; a 1000/980; ");
}

TEST(live_an_outer_exit_leaves_another_coroutines_starts_open)
{
    assert_calls(false, "+a0 +b10 +c20 +d25 -d30 -b40 -c50 -a60",
                 "abcd 5/5; ab 30/10; ac 30/25; a 60/20; ");
}

TEST(a_call_has_the_events_logged_inside_it_and_its_callees)
{
    assert_calls(false, "!1 +a2 !3 +b4 !5 -b6 +c7 -c8 !9 -a10 !11",
                 "ab 2/2 !5; ac 1/1; a 8/5 !3 !5 !9; ");
}

TEST(functions_outside_the_set_count_as_their_callers_own_time)
{
    struct rig *rig = rig_new(false);
    rig->selected[2] = false;
    rig_script(rig, "+a0 +b10 +c20 -c30 -b40 -a50");
    rig_feed(rig, 2);
    ck_assert_str_eq(rig_finish(rig), "ac 10/10; a 50/40; ");
}

TEST(a_function_muted_while_open_leaves_the_stack)
{
    struct rig *rig = rig_new(false);
    rig_script(rig, "+a0 +b10 +c20 -c30 +c35");
    rig_feed(rig, 8);
    rig->selected[2] = false;
    call_tracker_prune(&rig->tracker, &rig->stack);
    rig_script(rig, "-c40 -a50");
    rig_feed(rig, 8);
    ck_assert_str_eq(rig_finish(rig), "abc 10/10; ac 5/5; a 50/35; ");
}

TEST(calls_are_open_when_the_process_ends_inside_them)
{
    struct rig *rig = rig_new(false);
    rig_script(rig, "+a0 *b10 !11");
    rig_feed(rig, 8);
    call_tracker_end_all(&rig->tracker, &rig->stack, CALL_OPEN, 100);
    ck_assert_str_eq(rig_finish(rig), "ab 90/90 open (10) !11; a 100/10 open !11; ");
}

static void waits_log(void *context, const struct call_batch *batch)
{
    fprintf(((struct rig *)context)->log, "%lu, silent for %lu, waits %s",
            batch->calls[0].duration_ns, batch->unseen_ns,
            call_waits(batch, &batch->calls[0]).is_known ? "known" : "unknown");
}

TEST(a_corrected_clock_rate_does_not_turn_sleep_into_running)
{
    struct rig *rig = rig_new(false);
    rig_script(rig, "+a91000");
    struct record_batch batch = {.count = 1, .records = rig->records, .state.period = 1};
    call_tracker_feed(&rig->tracker, &rig->stack, &batch, &rig->records[0].id);
    rig->timebase = timebase_from_anchor(2 * NS_PER_SECOND, 92990, 0);
    rig->tracker.deliver = waits_log;
    call_tracker_show_running(&rig->tracker, &rig->stack, 93010);
    ck_assert_str_eq(rig_finish(rig), "2000, silent for 2000, waits unknown");
}

TEST(a_long_call_keeps_its_first_events_and_starves_no_callee)
{
    struct rig *rig = rig_new(false);
    rig_script(rig, "+a0");
    for (uint64_t tsc = 1; tsc <= 20000; tsc++)
        rig_add(rig, RECORD_CUSTOM_EVENT, 0, tsc);
    rig_script(rig, "+b20001 !20002");
    rig_feed(rig, 1000);
    ck_assert_uint_eq(rig->stack.event_count, CALL_EVENTS_MAX + 1);
    rig_script(rig, "-b20003 -a20004");
    rig_feed(rig, 1000);
    const char *calls = rig_finish(rig);
    assert_contains(calls, "ab 2/2 !20002; a 20004/20002 !1 !2 ");
    assert_contains(calls, " !255 !256 +19745; ");
}

TEST(beyond_the_depth_limit_the_outer_calls_are_forgotten_and_counted)
{
    struct rig *rig = rig_new(true);
    for (uint64_t tsc = 0; tsc < 30000; tsc++)
        rig_add(rig, RECORD_ENTER, 1, tsc);
    rig_script(rig, "+b30000 -b30007");
    rig_feed(rig, RECORD_BATCH_MAX);
    ck_assert_uint_le(rig->stack.depth, CALL_DEPTH_MAX);
    ck_assert_uint_eq(rig->stack.depth + rig->forgotten, 30000);
    assert_contains(rig_finish(rig), "aaab 7/7; ");
}

static void random_script(struct rig *rig, uint64_t seed)
{
    struct random random = random_start(seed);
    uint32_t open[32];
    size_t depth = 0;
    uint64_t tsc = 1000000;
    while (rig->count < 3000) {
        uint64_t choice = random_below(&random, 100);
        uint32_t ordinal = 1 + (uint32_t)random_below(&random, 6);
        tsc += random_below(&random, 50) - 2;
        if (choice < 25)
            rig_add(rig, RECORD_CUSTOM_EVENT, 0, tsc);
        else if (choice < 26)
            rig_add(rig, RECORD_EXIT, ordinal, tsc);
        else if (depth == 0 || (choice < 63 && depth < COUNT_OF(open)))
            rig_add(rig, choice % 2 ? RECORD_ENTER : RECORD_ENTER_ARG, open[depth++] = ordinal,
                    tsc);
        else
            rig_add(rig, choice % 2 ? RECORD_EXIT : RECORD_TAIL_EXIT, open[--depth], tsc);
    }
}

TEST_WITH(the_calls_do_not_depend_on_where_batches_end, 20, TEST_TIMEOUT_S)
{
    struct rig *whole = rig_new(_i % 2);
    random_script(whole, _i);
    rig_feed(whole, RECORD_BATCH_MAX);

    struct rig *split = rig_new(_i % 2);
    random_script(split, _i);
    rig_feed(split, 1 + 3 * (size_t)_i);

    const char *expected = rig_finish(whole);
    ck_assert_uint_gt(strlen(expected), 10000);
    ck_assert(strcmp(rig_finish(split), expected) == 0);
}
