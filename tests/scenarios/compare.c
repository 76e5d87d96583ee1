/* `explain --compare`, on a server whose slow requests are all one tenant's. */
#include "support/tenants.h"

TESTS_MOSTLY_WAIT;

#define COMPARE "--over", "20ms", "--compare", "--capture", "handle(tenant)"

static const int REQUESTS[] = {700, 5000};

TEST_EACH(it_names_the_function_and_the_values_of_the_slow_calls, REQUESTS)
{
    struct process *viewer =
        explain_jobs(test_format("serve %d\n", REQUESTS[_i]), COMPARE, "--format", "json");
    json_t *row = rows_only(process_rows(viewer), "{'type':'comparison'}");
    json_t *slow = json_object_get(row, "slow"), *usual = json_object_get(row, "usual");
    ck_assert_int_eq(row_int(slow, "count") + row_int(usual, "count"), REQUESTS[_i]);
    ck_assert_int_lt(row_int(usual, "sample"), 3000);
    assert_row(json_array_get(json_object_get(row, "differences"), 0),
               "{'function':'wait_for_lock','usual_ns':0}");
    assert_contains(row_dump(slow), "wait_for_lock");
    assert_contains(row_dump(usual), "reply");
    assert_lacks(row_dump(usual), "wait_for_lock");

    /* Not the region, which two in three of all requests share, and not the unique ids. */
    const char *only_slow = test_format("'slow':%d,'usual_share':0", REQUESTS[_i] / 100);
    assert_row(json_object_get(row, "values"),
               test_format("[{'name':'captured.tenant','value':777,%s},"
                           "{'name':'data.plan','value':'trial',%s}]",
                           only_slow, only_slow));
}

TEST(the_text_leads_with_the_extra_time)
{
    const char *text = process_output(explain_jobs("serve 700\n", COMPARE));
    assert_contains(text, " have tenant = 777, against none of the ");
    ck_assert(strstr(text, "wait_for_lock") < strstr(text, "tenant = 777"));
}

TEST(with_no_slow_call_it_says_so)
{
    assert_contains(process_errors(explain_jobs("serve 99\n", "--over", "1h", "--compare")),
                    "0 calls were slow, and 99 were not");
    assert_contains(process_errors(run("xrayctl", "explain", "handle", "--compare")), "--over");
}
