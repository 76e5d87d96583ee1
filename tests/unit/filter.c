#include <stdlib.h>

#include "proto/filter/filter.h"
#include "support/test.h"

#define EVENT(text, ...)                                                                           \
    {                                                                                              \
        .data = (text), .size_bytes = sizeof(text) - 1, __VA_ARGS__                                \
    }

static const struct filter_event call_events[] = {
    EVENT("read timeout\0\xff"),
    EVENT("{\"user\":42,\"name\":\"caf\\u00e9\",\"ok\":true,\"none\":null,\"load\":0.1,\"low\":-3,"
          "\"big\":18446744073709551615,\"db\":{\"rows\":[5,{\"x-y\":7}]},\"a.b\":1,\"twice\":1,"
          "\"twice\":2}"),
    EVENT("\x82\xa4user\x2b\xa4rate\xca\x3d\xcc\xcc\xcd", .typed = true, .type = 9,
          .type_name = "request", .encoding = ENCODING_MSGPACK),
};

static const struct filter_subject slow_call = {
    .known = FILTER_ALL_FIELDS,
    .pid = 10,
    .uid = 1000,
    .tid = 11,
    .cpu = 3,
    .func_id = 7,
    .depth = 2,
    .end = CALL_TAIL_CALL,
    .arg0 = UINT64_MAX - 1,
    .duration_ns = 6 * NS_PER_MS,
    .self_ns = 1500,
    .events = call_events,
    .event_count = COUNT_OF(call_events),
};

static void release(void *filter)
{
    filter_free(filter);
}

static struct filter *compile(const char *text, enum filter_scope scope)
{
    struct filter_error error;
    struct filter *filter = filter_compile(text, strlen(text), scope, &error);
    ck_assert_msg(filter, "%s: column %zu: %s", text, error.column, error.message);
    test_defer(release, filter);
    return filter;
}

static struct filter_error refusal(const char *text, enum filter_scope scope)
{
    struct filter_error error;
    ck_assert_msg(!filter_compile(text, strlen(text), scope, &error), "accepted %.200s", text);
    return error;
}

static bool matches_slow_call(const char *text)
{
    struct filter *filter = compile(text, FILTER_CALLS);
    struct filter_subject call = slow_call;
    call.name_bits = filter_match_name(filter, FILTER_PROCESS, "server") |
                     filter_match_name(filter, FILTER_FUNCTION, "db::query(char const*) const") |
                     filter_match_name(filter, FILTER_STACK, "main") |
                     filter_match_name(filter, FILTER_STACK, "handle_request");
    return filter_evaluate(filter, &call) == VERDICT_YES;
}

TEST(a_call_meets_the_filters_that_describe_it)
{
    static const char *const filters[] = {
        "",
        "function ~ \"db::*\" && duration > 5ms && !(arg0 == 0)",
        "stack ~ \"handle_request\" && data.user == 42",
        "pid==10&&uid==1000&&tid==11&&cpu==3&&func_id==7&&depth==2",
        "pid == 1 or pid == 10 and not pid != 10",
        "pid == 10 || pid == 1 && pid == 2",
        "!!(pid >= 10)\r\n\tAND pid <= 0xA",
        "duration == 0.006s && duration == 6000 us && duration == 0.0001m && duration > 0",
        "self == 1.5µs && self < 1501ns && self > 1499ns",
        "arg0 == -2 && arg0 == 0xFFFFFFFFFFFFFFFE && arg0 == 18446744073709551614",
        "arg0 < 0 && arg0 > -3 && arg0 < -1 && arg0 > 5",
        "process == 'server' && process != \"serve\"",
        "function == \"db::query\" && function == \"db::query(char const*) const\"",
        "function =~ \"^db::\\w+$\" && function =~ \"^db::\\\\w+\" && function =~ \"(?i)QUERY\"",
        "stack == \"main\" && stack != \"db::query\"",
        "end == \"tail-call\" && end != \"open\" && end ~ \"t*\"",
        "data ~ \"*timeout*\" && data == \"read timeout\\x00\\xff\" && data =~ \"time(out)?\"",
        "data.user == 42 && data.user == 43 && data.user != 44 && data.user > 42.5",
        "data.user == \"42\" && data.user ~ \"4?\"",
        "data.name == \"café\" && data.name ~ \"caf?\"",
        "data.ok == true && data.ok != false && data.none == null && data.name != 1",
        "data.load == 0.1 && data.rate == 0.1 && data.low == -3 && data.low < -2.5e0",
        "data.big == 18446744073709551615 && data.big > 18446744073709551614",
        "data.db.rows.0 == 5 && data.db.rows.1.x-y == 7 && data.\"a.b\" == 1 && data.twice == 2",
        "event_type == 9 && event_type == \"request\" && event_type ~ \"req*\" && event_type != 0",
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        ck_assert_msg(matches_slow_call(filters[i]), "no match: %s", filters[i]);
}

TEST(a_call_fails_the_filters_that_do_not)
{
    static const char *const filters[] = {
        "(pid == 10 || pid == 1) && pid == 2",
        "not pid == 10 and pid == 1",
        "pid < 0 || pid < 10 || pid > 10 || pid == 4294967306",
        "duration > 6ms || duration < 6ms || duration < 0",
        "arg0 > 0xffffffffffffffff || arg0 < -9223372036854775808 || arg0 >= 0 || arg0 == 2",
        "function ~ \"query*\" || function == \"main\" || function != \"db::query\"",
        "stack != \"main\" || stack ~ \"db::*\"",
        "data ~ \"timeout\" || data != \"read timeout\\x00\\xff\"",
        "data.user != 42 || data.user > 43 || data.ok == 1 || data.name < 5 || data.twice == 1",
        "data.missing == 1 || data.missing != 1 || data.user.x != 1 || data.db.rows.2 != 1",
        "event_type == 0 || event_type != 9 || event_type < 0 || event_type == \"other\"",
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        ck_assert_msg(!matches_slow_call(filters[i]), "matched: %s", filters[i]);
}

TEST(no_comparison_holds_for_an_absent_field)
{
    struct filter_subject event = {.known = FILTER_ALL_FIELDS,
                                   .absent = FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_ARG0,
                                   .kind = RECORD_CUSTOM_EVENT,
                                   .events = call_events,
                                   .event_count = 1};
    const char *any = "arg0 == 0 || arg0 != 1 || function != \"f\" || event_type != 1";
    ck_assert_int_eq(filter_evaluate(compile(any, FILTER_RECORDS), &event), VERDICT_NO);
    const char *negated = "!(arg0 == 0) && kind == \"custom-event\" && kind ~ \"*-event\"";
    ck_assert_int_eq(filter_evaluate(compile(negated, FILTER_RECORDS), &event), VERDICT_YES);
}

TEST(a_process_is_judged_before_its_calls)
{
    struct filter_subject process = {.known = FILTER_PID, .pid = 10};
    struct filter *filter = compile("duration > 1ms && pid == 11", FILTER_CALLS);
    ck_assert_uint_eq(filter_fields(filter), FILTER_PID | FILTER_DURATION);
    ck_assert_int_eq(filter_evaluate(filter, &process), VERDICT_NO);
    process.pid = 11;
    ck_assert_int_eq(filter_evaluate(filter, &process), VERDICT_MAYBE);
    ck_assert_int_eq(filter_evaluate(compile("cpu == 1 || pid == 11", FILTER_CALLS), &process),
                     VERDICT_YES);
}

TEST(the_shortest_matching_duration_is_found)
{
    static const struct {
        const char *filter;
        uint64_t duration_ns;
    } cases[] = {
        {"", 0},
        {"duration > 5us && pid == 1", 5001},
        {"duration > 5us || pid == 1", 0},
        {"!(duration < 5us) || self >= 7us", 5000},
        {"duration < 5us", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_uint_eq(filter_min_duration_ns(compile(cases[i].filter, FILTER_CALLS)),
                          cases[i].duration_ns);
}

static const struct mistake {
    enum filter_scope scope;
    const char *filter;
    size_t column;
    const char *advice;
} mistakes[] = {
    {FILTER_CALLS, "pid == 1 && duraton > 5ms", 13, "did you mean 'duration'?"},
    {FILTER_CALLS, "process == \"é\" && fucntion == \"f\"", 19, "did you mean 'function'?"},
    {FILTER_CALLS, "latency > 5ms", 1, "did you mean 'duration'?"},
    {FILTER_CALLS, "self_ns > 5", 1, "did you mean 'self'?"},
    {FILTER_CALLS, "PID == 5", 1, "did you mean 'pid'?"},
    {FILTER_CALLS, "dta.user == 5", 1, "did you mean 'data'?"},
    {FILTER_CALLS, "handle", 1, "did you mean function == \"handle\"?"},
    {FILTER_CALLS, "pid == 1 && (db::* || x)", 14, "did you mean function ~ \"db::*\"?"},
    {FILTER_CALLS, "\"handle\"", 1, "did you mean function == \"handle\"?"},
    {FILTER_CALLS, "user == 42", 1, "write data.user"},
    {FILTER_CALLS, "basket == 42", 1, "write data.basket; the fields are pid"},
    {FILTER_FUNCTIONS, "zzz == 5", 1,
     "the fields are pid, ppid, uid, process, cgroup, function, func_id"},
    {FILTER_RECORDS, "duration > 5ms", 1, "--view calls"},
    {FILTER_CALLS, "kind == \"function-exit\"", 1, "--view records"},
    {FILTER_FUNCTIONS, "tid == 1", 1, "has only pid, ppid"},
    {FILTER_CALLS, "duration > 5", 12, "needs a unit"},
    {FILTER_CALLS, "duration > 5weeks", 13, "unknown unit 'weeks'"},
    {FILTER_CALLS, "duration > -5ms", 12, "negative"},
    {FILTER_CALLS, "duration > 0.5ns", 12, "whole number"},
    {FILTER_CALLS, "duration > 99999999999m", 12, "does not fit"},
    {FILTER_CALLS, "end == \"unwind\"", 8, "did you mean \"unwound\"?"},
    {FILTER_CALLS, "end ~ \"x*\"", 7, "one of return, tail-call, unwound, open"},
    {FILTER_RECORDS, "kind == \"enter\"", 9, "did you mean \"function-enter\"?"},
    {FILTER_RECORDS, "kind == custom-event", 9, "did you mean \"custom-event\"?"},
    {FILTER_RECORDS, "function ~ db::*", 12, "did you mean \"db::*\"?"},
    {FILTER_RECORDS, "function == 3", 13, "text in quotes"},
    {FILTER_RECORDS, "function > \"a\"", 10, "does not apply to text"},
    {FILTER_RECORDS, "function == \"a", 13, "no closing quote"},
    {FILTER_RECORDS, "function == “a”", 13, "straight quotes"},
    {FILTER_RECORDS, "function =~ \"ab(\"", 17, "missing closing parenthesis"},
    {FILTER_RECORDS, "function =~ \"*a\"", 14, "for a glob, use ~"},
    {FILTER_RECORDS, "function =~ \"(a)\\1\"", 14, "back references"},
    {FILTER_RECORDS, "pid = 1", 5, "did you mean '=='?"},
    {FILTER_RECORDS, "pid ~ 1", 5, "does not apply to a number"},
    {FILTER_RECORDS, "pid == \"1\"", 8, "a number"},
    {FILTER_RECORDS, "pid == 1ms", 8, "not an integer"},
    {FILTER_RECORDS, "pid == -1", 8, "never negative"},
    {FILTER_RECORDS, "pid.x == 1", 4, "no keys"},
    {FILTER_RECORDS, "arg0 == 18446744073709551616", 9, "64 bits"},
    {FILTER_RECORDS, "arg0 == -9223372036854775809", 9, "64 bits"},
    {FILTER_RECORDS, "data. == 1", 6, "expected a key"},
    {FILTER_RECORDS, "data.x > 5ms", 10, "not a plain number"},
    {FILTER_RECORDS, "data.x < true", 8, "use == or !="},
    {FILTER_RECORDS, "data.x ==", 10, "the filter ends here"},
    {FILTER_RECORDS, "pid", 4, "expected an operator"},
    {FILTER_RECORDS, "pid == 1 &&", 12, "expected a field"},
    {FILTER_RECORDS, "pid == 1 tid == 2", 10, "expected '&&' or '||'"},
    {FILTER_RECORDS, "(pid == 1", 10, "expected ')'"},
    {FILTER_RECORDS, "pid == 1)", 9, "closes nothing"},
    {FILTER_RECORDS, "pid == 1;", 9, "unexpected ';'"},
};

TEST(an_error_points_at_its_column_and_gives_advice)
{
    for (const struct mistake *m = mistakes; m < mistakes + COUNT_OF(mistakes); m++) {
        struct filter_error error = refusal(m->filter, m->scope);
        ck_assert_msg(error.column == m->column && strstr(error.message, m->advice),
                      "%s: column %zu: %s", m->filter, error.column, error.message);
    }
}

static char *repeat(const char *part, size_t count, const char *end)
{
    char *text = test_alloc(strlen(part) * count + strlen(end) + 1);
    char *at = text;
    while (count-- > 0)
        at = stpcpy(at, part);
    stpcpy(at, end);
    return text;
}

TEST(each_limit_is_reached_and_then_refused)
{
    static const struct {
        const char *part, *end;
        size_t count;
        const char *message;
    } limits[] = {
        {" ", "", FILTER_TEXT_MAX_BYTES, "4096 bytes"},
        {"!", "pid==1", FILTER_NESTING_MAX, "32 levels"},
        {"pid==1||", "pid==1", FILTER_TERMS_MAX - 1, "256 comparisons"},
        {"stack=='a'||", "process=='a'", FILTER_NAME_TERMS_MAX - 1, "names 64 times"},
        {"data=='a'||", "data.a==1", FILTER_DATA_TERMS_MAX - 1, "data 32 times"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        compile(repeat(limits[i].part, limits[i].count, limits[i].end), FILTER_CALLS);
        struct filter_error error =
            refusal(repeat(limits[i].part, limits[i].count + 1, limits[i].end), FILTER_CALLS);
        assert_contains(error.message, limits[i].message);
    }
}

static enum verdict judge_payload(struct filter *filter, const char *payload)
{
    struct filter_event event = {.data = payload, .size_bytes = strlen(payload)};
    struct filter_subject record = {.known = FILTER_ALL_FIELDS, .events = &event, .event_count = 1};
    return filter_evaluate(filter, &record);
}

TEST(ordinary_patterns_search_a_large_payload_again_and_again)
{
    const char *payload = repeat("a", 1 << 20, "b id=77");
    const char *filters[] = {
        test_format("data ~ \"*%s*\"", repeat("a", 3000, "b")),
        test_format("data ~ \"%s\"", repeat("*a", 1000, "*7")),
        "data ~ \"*[b-c] ?d*\"",
        "data =~ \"id=\\d+$\"",
        "data =~ \"^.*b\"",
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        struct filter *filter = compile(filters[i], FILTER_RECORDS);
        for (int round = 0; round < 10; round++)
            ck_assert_int_eq(judge_payload(filter, payload), VERDICT_YES);
        ck_assert_ptr_null(filter_failure(filter));
    }
}

TEST(a_pattern_that_needs_too_much_work_is_reported)
{
    const char *payload = repeat(repeat("a", 50000, "!"), 20, "");
    const char *filters[] = {
        "data =~ \"^(a+)+$\"",
        "data =~ \"a*+[bc]\"",
        "data =~ \"[ab]{60000}\"",
        test_format("data ~ \"*%s*\"", repeat("?", 3000, "b")),
    };
    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        struct filter *filter = compile(filters[i], FILTER_RECORDS);
        judge_payload(filter, payload);
        ck_assert_msg(filter_failure(filter), "no failure: %.40s", filters[i]);
    }
}

TEST(slow_searches_add_up)
{
    struct filter *filter = compile("data =~ \"^(a+)+$\"", FILTER_RECORDS);
    const char *payload = repeat("a", 14, "!");
    judge_payload(filter, payload);
    ck_assert_ptr_null(filter_failure(filter));
    for (int round = 0; round < 10000; round++)
        judge_payload(filter, payload);
    assert_contains(filter_failure(filter), "too much work");
}

TEST(globs_take_names_as_people_type_them)
{
    static const struct {
        const char *glob, *name;
        bool matches;
    } cases[] = {
        {"v::operator[]", "v::operator[](unsigned long)", true},
        {"f::operator()", "f::operator()(void (*)(int)) const &", true},
        {"f(char\\*)", "f(char*)", true},
        {"f(char\\*)", "f(char**)", false},
        {"*::run", "(anonymous namespace)::run()", true},
        {"app::main", "app::main::h0123456789abcdef", true},
        {"f", "f(int)::counter", false},
        {"@", "@(41caa0)", false},
        {"?[à-é]", "éè", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(glob_matches(cases[i].glob, cases[i].name) == cases[i].matches, "%s on %s",
                      cases[i].glob, cases[i].name);
}
