/* What earlier releases stored opens whole: see tests/traces/README.md. Rows may gain keys. */
#include "support/scenario.h"

#include <unistd.h>

#define FIRST "release-0.1/orders.28439"
#define LATE "release-0.1-late/"

static const char *stored(const char *name, const char *ending)
{
    return source_path(test_format("tests/traces/%s.%s", name, ending));
}

#define RECORDS "records.jsonl", "subscribe", "--view=records"
#define CALLS "calls.jsonl", "subscribe", "--view=calls"
#define ACCOUNT "account.jsonl", "account", "--sort=total"

static const struct {
    const char *name, *rows, *command, *argument;
} READINGS[] = {
    {FIRST, RECORDS},
    {FIRST, CALLS},
    {FIRST, ACCOUNT},
    {LATE "whole", RECORDS},
    {LATE "whole", CALLS},
    {LATE "whole", ACCOUNT},
    {LATE "snapshot", RECORDS},
    {LATE "snapshot", CALLS},
    {LATE "snapshot", ACCOUNT},
    {LATE "muted", ACCOUNT},
    {LATE "whole", "explain.jsonl", "explain", "main"},
};

TEST_EACH(a_released_recording_gives_the_rows_that_it_gave_then, READINGS)
{
    json_t *released = process_rows(run("cat", stored(READINGS[_i].name, READINGS[_i].rows)));
    json_t *all = process_rows(
        process_expect_exit(spawn("xrayctl", READINGS[_i].command, READINGS[_i].argument,
                                  "--format=json", "--file", stored(READINGS[_i].name, "xray")),
                            0));
    ck_assert_uint_gt(json_array_size(released), 0);
    /* A replayed process belongs to whoever reads it. */
    for (size_t i = 0; i < json_array_size(released); i++)
        if (json_object_get(json_array_get(released, i), "uid"))
            json_object_set_new(json_array_get(released, i), "uid", json_integer(getuid()));
    for (size_t i = 0; i < json_array_size(released); i++) {
        const char *type = row_text(json_array_get(released, i), "type");
        const char *pattern = test_format("{'type':'%s'}", type);
        json_t *rows = rows_matching(all, pattern), *were = rows_matching(released, pattern);
        if (!row_matches_value(rows, were))
            test_fail("the rows are\n%s\nand were\n%s", row_dump(rows), row_dump(were));
    }
}

static const char *const ACCOUNTS[] = {FIRST, LATE "whole", LATE "muted"};

TEST_EACH(diff_reads_the_json_of_a_released_account, ACCOUNTS)
{
    const char *json = stored(ACCOUNTS[_i], "account.jsonl");
    json_t *functions = rows_matching(process_rows(run("cat", json)), "{'type':'function'}");
    json_t *rows = process_rows(
        process_expect_exit(spawn("xrayctl", "diff", json, stored(ACCOUNTS[_i], "xray"),
                                  "--format=json", "--fail-over=0"),
                            0));
    ck_assert_uint_eq(rows_count(rows, "{'type':'difference','changes':[]}"),
                      json_array_size(functions));
    for (size_t i = 0; i < json_array_size(functions); i++) {
        json_t *was = json_array_get(functions, i);
        json_t *row = rows_only(rows, test_format("{'function':'%s'}", row_text(was, "function")));
        if (!row_matches_value(json_object_get(row, "before"), was))
            test_fail("%s\nwas read from\n%s", row_dump(row), row_dump(was));
    }
}
