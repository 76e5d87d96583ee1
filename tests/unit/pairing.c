/* The rule that pairs exits with entries. */
#include "proto/trace/pairing.h"
#include "support/test.h"

/* A capital enters a function, and a small letter leaves it. Gives "DEPTH+UNWOUND" for each exit.
 */
static const char *script_run(bool infers_unwinding, const char *script)
{
    struct entry_stack stack = {.pairing.infers_unwinding = infers_unwinding};
    const char *log = "";
    for (; *script; script++) {
        uint32_t id = (uint32_t)*script | 0x20;
        if (*script < 'a') {
            entry_stack_push(&stack, (struct open_entry){.id = id});
            continue;
        }
        struct exit_match match = entry_stack_match(&stack, id, CALL_RETURN);
        if (match.found)
            ck_assert_uint_eq(entry_stack_at(&stack, match.depth)->id, id);
        log = match.found ? test_format("%s%zu+%zu ", log, match.depth, match.unwound_count)
                          : test_format("%sstray ", log);
        entry_stack_pop(&stack, match);
    }
    entry_stack_release(&stack);
    return log;
}

TEST(live_calls_above_the_one_that_ends_stay_open)
{
    ck_assert_str_eq(script_run(false, "ABab"), "0+0 0+0 ");
}

TEST(in_a_stock_trace_they_are_unwound)
{
    ck_assert_str_eq(script_run(true, "ABCbca"), "1+1 stray 0+0 ");
}

TEST(recursion_pairs_from_the_inside)
{
    ck_assert_str_eq(script_run(true, "aAAaa"), "stray 1+0 0+0 ");
}

TEST(stray_exits_do_not_each_search_a_deep_stack)
{
    struct entry_stack stack = {0};
    size_t forgotten = 0;
    for (uint32_t id = 1; id <= CALL_DEPTH_MAX + 1; id++)
        forgotten += entry_stack_push(&stack, (struct open_entry){.id = id});
    ck_assert_uint_eq(forgotten, CALL_DEPTH_MAX / 2);
    uint32_t outermost = entry_stack_at(&stack, 0)->id;
    ck_assert(entry_stack_match(&stack, outermost, CALL_RETURN).found);
    for (int i = 0; i < 100; i++)
        ck_assert(!entry_stack_match(&stack, 0, CALL_RETURN).found);
    ck_assert(!entry_stack_match(&stack, outermost, CALL_RETURN).found);
    ck_assert(entry_stack_match(&stack, CALL_DEPTH_MAX + 1, CALL_RETURN).found);
    entry_stack_release(&stack);
}
