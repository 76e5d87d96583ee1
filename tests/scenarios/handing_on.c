/* Explained calls for other tools and people: OpenTelemetry spans, and a page that stands alone. */
#include "support/tenants.h"

#include <unistd.h>

TESTS_MOSTLY_WAIT;

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define PARENT "00f067aa0ba902b7"
#define OTLP "--over", "20ms", "--format", "otlp"

static json_t *spans_of(const json_t *request)
{
    json_t *resource = json_array_get(json_object_get(request, "resourceSpans"), 0);
    return json_object_get(json_array_get(json_object_get(resource, "scopeSpans"), 0), "spans");
}

static json_t *last_spans(const struct process *viewer)
{
    json_t *rows = process_rows(viewer);
    return spans_of(json_array_get(rows, json_array_size(rows) - 1));
}

static uint64_t time_of(const json_t *span, const char *key)
{
    return strtoull(row_text(span, key), NULL, 10);
}

TEST(a_call_and_its_nodes_are_nested_spans)
{
    json_t *spans = last_spans(explain_jobs("log hello\n", OTLP, "--capture", "handle(tenant)"));
    json_t *call = rows_only(spans, "{'name':'handle'}");
    json_t *wait = rows_only(spans, "{'name':'wait_for_lock'}");
    json_t *reply = rows_only(spans, "{'name':'reply'}");
    ck_assert_ptr_null(json_object_get(call, "parentSpanId"));
    ck_assert_str_eq(row_text(wait, "parentSpanId"), row_text(call, "spanId"));
    ck_assert_str_eq(row_text(wait, "traceId"), row_text(call, "traceId"));
    ck_assert_str_ne(row_text(wait, "spanId"), row_text(reply, "spanId"));
    ck_assert_uint_ge(time_of(wait, "endTimeUnixNano") - time_of(wait, "startTimeUnixNano"),
                      29000000);
    ck_assert_uint_le(time_of(wait, "endTimeUnixNano"), time_of(reply, "startTimeUnixNano"));
    ck_assert_uint_le(time_of(reply, "endTimeUnixNano"), time_of(call, "endTimeUnixNano"));
    rows_only(json_object_get(call, "attributes"),
              "{'key':'xrayd.captured.tenant','value':{'intValue':'777'}}");
    assert_row(call, "{'events':[{'attributes':[{'value':{'stringValue':'hello'}}]}]}");
}

TEST(a_call_that_is_seen_running_is_handed_on_once)
{
    json_t *rows = process_rows(explain_jobs("nap 1500\n", OTLP));
    json_t *call = rows_only(spans_of(rows_only(rows, "{}")), "{'name':'handle'}");
    rows_only(json_object_get(call, "attributes"), "{'value':{'stringValue':'return'}}");
}

static size_t unpatched_count(void)
{
    return rows_count(process_rows(run("xrayctl", "ps", "--format", "json")), "{'patched':0}");
}

TEST(a_call_that_never_ends_is_handed_on_as_running)
{
    daemon_start(NULL);
    struct process *server = spawn(TENANTS);
    job_do(server, "wake");
    WAIT_UNTIL(unpatched_count() == 1);
    struct process *viewer = spawn("xrayctl", "explain", "handle", OTLP, "--count", "1");
    WAIT_UNTIL(unpatched_count() == 0);
    process_write_text(server, "hang\n");
    json_t *call = rows_only(last_spans(process_expect_exit(viewer, 0)), "{'name':'handle'}");
    rows_only(json_object_get(call, "attributes"), "{'value':{'stringValue':'running'}}");
}

static const struct {
    const char *text;
    bool joins;
} TRACEPARENTS[] = {
    {"00-" TRACE "-" PARENT "-01", true},
    {"SELECT 1 /*traceparent='00-" TRACE "-" PARENT "-01'*/", true},
    {"{\"headers\":{\"traceparent\":\"00-" TRACE "-" PARENT "-00\"}}", true},
    {"ff-" TRACE "-" PARENT "-01", false},
    {"00-" TRACE "-0000000000000000-01", false},
    {"00-" TRACE "0-" PARENT "-01", false},
};

TEST_EACH(a_traceparent_joins_the_spans_to_its_trace, TRACEPARENTS)
{
    json_t *spans = last_spans(explain_jobs(test_format("log %s\n", TRACEPARENTS[_i].text), OTLP));
    ck_assert_uint_eq(rows_count(spans, "{'traceId':'" TRACE "'}"), TRACEPARENTS[_i].joins ? 3 : 0);
    ck_assert_uint_eq(rows_count(spans, "{'name':'handle','parentSpanId':'" PARENT "'}"),
                      TRACEPARENTS[_i].joins);
}

TEST(the_spans_fit_the_schema_of_opentelemetry)
{
    const char *python = source_path("build/opentelemetry/bin/python");
    if (access(python, X_OK) != 0)
        test_skip("opentelemetry-proto is not installed: ./run test does that, with micromamba");
    explain_jobs("log \xff binary\nlog {\"a\":1.5}\nserve 100\n", "--over", "20ms", "--store",
                 "slow.db", "--capture", "handle(tenant, text)");
    output_of("xrayctl", "history", "slow.db", "--format", "otlp", "-o", "spans.jsonl");
    const char *counts =
        output_of(python, source_path("tests/scenarios/handing_on/otlp_check.py"), "spans.jsonl");
    ck_assert_int_ge(strtol(counts, NULL, 10), 9);
}

TEST(a_saved_page_opens_with_no_server_and_keeps_text_as_text)
{
    explain_jobs("nap 30\nlog </script><img src=x onerror=alert(1)>\n", "--over", "20ms", "--store",
                 "slow.db", "-o", "live.html");
    output_of("xrayctl", "history", "slow.db", "-o", "stored.html");
    const char *const pages[] = {"live.html", "stored.html"};
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        struct process *browser =
            spawn("/usr/bin/python3", "-B", source_path("tests/scenarios/web/browser.py"),
                  "saved_page", test_format("file://%s", scratch_path(pages[i])));
        while (process_next_row(browser))
            continue;
        process_expect_exit(browser, 0);
    }
}
