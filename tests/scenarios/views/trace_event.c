#include "stage.h"

#include <math.h>
#include <stdlib.h>

#include "support/mock.h"

static json_t *document_parse(const char *text)
{
    json_error_t error;
    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    ck_assert_msg(document, "line %d: %s", error.line, error.text);
    return row_keep(document);
}

static json_t *events_parse(const char *text)
{
    return json_object_get(document_parse(text), "traceEvents");
}

static long event_ns(const json_t *event, const char *key)
{
    return lround(1000 * json_number_value(json_object_get(event, key)));
}

/* "B main 0, E main 1000, ": one thread's events, in ns from its first, and how each slice ended.
 */
static const char *thread_text(const json_t *events, int tid)
{
    const char *text = "";
    long first_ns = -1;
    size_t i;
    json_t *event;
    json_array_foreach (rows_matching(events, test_format("{'tid':%d}", tid)), i, event) {
        if (row_matches(event, "{'ph':'M'}"))
            continue;
        first_ns = first_ns < 0 ? event_ns(event, "ts") : first_ns;
        const char *end = json_string_value(json_object_get(json_object_get(event, "args"), "end"));
        text =
            test_format("%s%s %s %ld%s%s, ", text, row_text(event, "ph"), row_text(event, "name"),
                        event_ns(event, "ts") - first_ns, end ? " " : "", end ? end : "");
    }
    return text;
}

TEST(a_timeline_has_a_slice_for_each_call)
{
    json_t *events = events_parse(
        output_of("xrayctl", "subscribe", "--format", "trace-event", "--file", known_trace()));
    ck_assert_str_eq(thread_text(events, 8),
                     "B main 0, B walk 100, B walk 200, B leaf 300, E leaf 400, E walk 500, "
                     "E walk 600, B " AWKWARD_NAME " 700, B leaf 750, E leaf 800, "
                     "E " AWKWARD_NAME " 900, E main 1000, ");
}

TEST(a_timeline_cut_by_count_is_still_whole)
{
    json_t *events = events_parse(output_of("xrayctl", "subscribe", "--format", "trace-event",
                                            "--count", "2", "--file", known_trace()));
    ck_assert_str_eq(thread_text(events, 8),
                     "B main 0, B walk 100, E walk 100 open, E main 100 open, ");
}

TEST(a_timeline_of_calls_has_their_durations_arguments_and_events)
{
    json_t *events =
        events_parse(output_of("xrayctl", "subscribe", "--view", "calls", "--format", "trace-event",
                               "--", program_build("slow_path.c"), "10"));
    json_t *slow = rows_matching(
        events, "{'ph':'X','name':'handle','args':{'arg0':7,'events':[{'data':'request-7'}]}}");
    ck_assert_uint_eq(json_array_size(slow), 1);
    ck_assert_int_ge(event_ns(json_array_get(slow, 0), "dur"), 29000000);
}

TEST(a_live_timeline_streams_and_is_valid_after_ctrl_c)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "trace-event");
    struct process *program = spawn(program_build("slow_path.c"));
    process_wait_line(viewer, "read_disk");
    process_wait_line(viewer, "request-");
    process_signal(viewer, SIGINT);
    json_t *events = events_parse(process_output(process_expect_exit(viewer, 0)));

    json_t *names = rows_matching(
        events, test_format("{'ph':'M','pid':%d,'args':{'name':'slow_path'}}", program->pid));
    ck_assert_uint_gt(rows_count(names, "{'name':'process_name'}"), 0);
    ck_assert_uint_gt(rows_count(names, "{'name':'thread_name'}"), 0);
    ck_assert_uint_eq(rows_count(events, "{'ph':'B'}"), rows_count(events, "{'ph':'E'}"));
    json_t *event = json_array_get(rows_matching(events, "{'ph':'i','name':'custom-event'}"), 0);
    assert_contains(row_text(json_object_get(event, "args"), "data"), "request-");
}

static struct process *viewer_start(const char *view, const char *format)
{
    struct process *viewer = spawn("xrayctl", "subscribe", "--view", view, "--format", format);
    WAIT_UNTIL(strstr(process_errors(viewer), "no process is connected"));
    return viewer;
}

TEST(every_view_agrees_on_calls_that_cross_as_coroutines_do)
{
    daemon_start(NULL);
    struct process *calls = viewer_start("calls", "json");
    struct process *timeline = viewer_start("records", "trace-event");
    struct process *text = viewer_start("records", "text");
    struct peer *mock = mock_connect("fibers");
    mock_pass_map(mock, 2);
    mock_ready(mock);
    uint64_t records[] = {mock_record(1, false), mock_record(2, false), mock_record(1, true),
                          mock_record(2, true)};
    mock_data(mock, 0, records, sizeof records);
    mock_finish(mock);

    assert_row(process_wait_row(calls, "{'function':'f2'}"), "{'end':'return'}");
    process_wait_line(text, "<- f1  2");
    assert_lacks(process_wait_line(text, "<- f2  2"), "unwound");
    process_stop(timeline);
    ck_assert_str_eq(thread_text(events_parse(process_output(timeline)), MOCK_TID),
                     "B f1 0, B f2 1, E f2 2 continued, E f1 2, B f2 2, E f2 3, ");
}

TEST(in_a_stock_trace_the_calls_above_an_exit_are_unwound_when_the_calls_view_says)
{
    const char *trace = source_path("tests/traces/fdr-exceptions.clang19.xray");
    const char *map = source_path("tests/traces/fdr-exceptions.clang19.map.yaml");
    json_t *slices =
        rows_matching(events_parse(output_of("xrayctl", "subscribe", "--format", "trace-event",
                                             "--file", trace, "--instr-map", map)),
                      "{'name':'mid()'}");
    json_t *calls =
        rows_matching(events_parse(output_of("xrayctl", "subscribe", "--view", "calls", "--format",
                                             "trace-event", "--file", trace, "--instr-map", map)),
                      "{'name':'mid()'}");
    json_t *begin = json_array_get(slices, 0), *end = json_array_get(slices, 1);
    assert_row(end, "{'ph':'E','args':{'end':'unwound'}}");
    /* Each time is rounded to whole nanoseconds by itself. */
    ck_assert_int_le(labs(event_ns(end, "ts") - event_ns(begin, "ts") -
                          event_ns(json_array_get(calls, 0), "dur")),
                     1);
}

TEST(endless_short_threads_leave_a_timeline_but_an_open_call_stays)
{
    enum { THREADS = 40000 };
    daemon_start(NULL);
    struct process *timeline = viewer_start("records", "trace-event");
    struct peer *mock = mock_start("threads");
    uint64_t call[] = {mock_record(1, false), mock_record(1, true)};
    mock_data(mock, 0, &call[0], sizeof *call);
    /* The last takes the id of the first again. */
    for (uint32_t i = 0; i <= THREADS; i++) {
        mock_thread(mock, 1, 100 + i % THREADS);
        mock_data(mock, 1, call, sizeof call);
        mock_send(mock, MOCK_THREAD_END, (uint32_t[]){1, 0}, 2 * sizeof(uint32_t));
    }
    mock_data(mock, 0, &call[1], sizeof *call);
    mock_finish(mock);
    process_stop(timeline);

    json_t *events = events_parse(process_output(timeline));
    ck_assert_uint_eq(rows_count(events, "{'tid':100,'name':'process_name'}"), 2);
    ck_assert_str_eq(thread_text(events, MOCK_TID), "B #1 0, E #1 1, ");
}

TEST(no_slice_spans_a_gap_and_marks_are_where_things_happened)
{
    static const char *const frames[] = {
        "{'type':'gap','proc':2,'pid':22,'tid':7,'lost':3,'cause':'limit'}",
        "{'type':'records','proc':1,'pid':11,'tid':6,'cpu':0,'size':0,'rows':[[0,1,101]]}",
        ("{'type':'records','proc':1,'pid':11,'tid':5,'cpu':0,'size':0,'rows':"
         "[[3,1,101,[7,9007199254740993]],[0,2,111],[0,3,121],[1,3,126],[1,2,131],[0,2,125]]}"),
        "{'type':'gap','proc':1,'pid':11,'tid':5,'lost':40,'cause':'producer-overflow'}",
        "{'type':'records','proc':1,'pid':11,'tid':5,'cpu':0,'size':0,'rows':[[1,1,901]]}",
        "{'type':'muted','proc':1,'pid':11,'time_ns':1700000000000000950,'functions':[3]}",
    };
    int listener = stage_listen();
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "trace-event");
    struct peer *peer = stage_accept(listener);
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        peer_send(peer, frames[i]);
    process_wait_error(viewer, "muted by the budget");
    process_signal(viewer, SIGINT);
    stage_finish(peer);
    json_t *document = document_parse(process_output(process_expect_exit(viewer, 0)));
    json_t *events = json_object_get(document, "traceEvents");

    ck_assert_str_eq(thread_text(events, 5),
                     "B serve 0, B parse 10, B hash 20, E hash 25, E parse 30, B parse 30, "
                     "E parse 30 gap, E serve 30 gap, i gap 30, i serve 800, ");
    ck_assert_str_eq(thread_text(events, 6), "B serve 0, E serve 0 open, ");
    ck_assert_uint_eq(rows_count(events, "{'args':{'arg0':7,'arg1':'9007199254740993'}}"), 1);
    json_t *early = json_array_get(rows_matching(events, "{'pid':22,'args':{'lost':3}}"), 0);
    json_t *muted = json_array_get(rows_matching(events, "{'args':{'functions':['hash']}}"), 0);
    long origin_ns =
        strtol(row_text(json_object_get(document, "otherData"), "origin_ns"), NULL, 10);
    ck_assert_int_eq(origin_ns + event_ns(early, "ts"), 1700000000000000101);
    ck_assert_int_eq(origin_ns + event_ns(muted, "ts"), 1700000000000000950);
}

TEST(slices_nest_whatever_the_rounding_and_those_that_cannot_are_asynchronous)
{
    int listener = stage_listen();
    struct process *viewer =
        spawn("xrayctl", "subscribe", "--view", "calls", "--format", "trace-event");
    struct peer *peer = stage_accept(listener);
    static const int calls[][3] = {{3, 120, 11}, {2, 110, 20}, {1, 100, 30}, /* Unwound together. */
                                   {3, 140, 0},  {2, 140, 20}, {3, 150, 30}, {1, 90, 100}};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        peer_send(
            peer,
            test_format(
                "{'type':'calls','proc':1,'pid':11,'tid':5,'rows':[[%d,%d,%d,0,0,0,[],[],[],0]]}",
                calls[i][0], calls[i][1], calls[i][2]));
    process_wait_line(viewer, "overlapping");
    process_signal(viewer, SIGINT);
    stage_finish(peer);
    json_t *events = events_parse(process_output(process_expect_exit(viewer, 0)));
    ck_assert_str_eq(thread_text(events, 5), "X hash 0, X parse -10, X serve -20, X hash 20, X "
                                             "parse 20, b hash 30, e hash 60, X serve -30, ");
    json_t *slices = rows_matching(events, "{'ph':'X'}");
    for (size_t i = 0; i < 3; i++)
        ck_assert_int_eq(event_ns(json_array_get(slices, i), "ts") +
                             event_ns(json_array_get(slices, i), "dur"),
                         131);
}
