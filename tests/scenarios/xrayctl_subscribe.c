#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "support/scenario.h"

#define ORDERS program_build("orders.c")

static json_t *rows_of(struct process *viewer)
{
    return process_rows(process_expect_exit(viewer, 0));
}

TEST(json_gives_every_record_named_timed_and_in_order)
{
    static const char *const expected[] = {
        "{'type':'subscribed'}",
        "{'type':'process','name':'orders','state':'started'}",
        "{'type':'record','kind':'function-enter','function':'main','args':[]}",
        "{'kind':'function-enter-arg','function':'handle','args':[1]}",
        "{'kind':'typed-event','event_type':7,'event_name':'order','value':{'order':1}}",
        "{'kind':'function-enter','function':'lookup'}",
        "{'kind':'function-exit','function':'lookup'}",
        "{'kind':'custom-event','data_base64':'G1sySv8='}",
        "{'kind':'function-exit','function':'handle'}",
        "{'kind':'function-exit','function':'main'}",
        "{'type':'process','state':'exited'}",
    };
    json_t *rows = rows_of(spawn("xrayctl", "subscribe", "--format=json", "--", ORDERS, "1"));
    ck_assert_uint_eq(json_array_size(rows), COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_row(json_array_get(rows, i), expected[i]);

    const json_t *event = json_array_get(rows, 4);
    ck_assert_str_eq(row_text(event, "data"), "{\"order\":1}");
    ck_assert_int_eq(row_int(event, "tid"), row_int(json_array_get(rows, 1), "pid"));
    ck_assert_int_lt(labs(row_int(event, "time_ns") / 1000000000 - time(NULL)), 60);
}

TEST(text_is_indented_and_keeps_payloads_harmless)
{
    const char *text = output_of("xrayctl", "subscribe", "--", ORDERS, "1");
    assert_contains(text, "    -> handle  arg0=1\n");
    assert_contains(text, "      * order {\"order\":1}\n");
    assert_contains(text, "* event \"\\x1b[2J\\xff\"\n");
    assert_contains(text, "    <- handle  ");
    assert_lacks(text, "\033");
}

TEST(a_slow_call_comes_with_its_stack_argument_and_events)
{
    const char *filter = "function ~ \"handle*\" && duration > 15ms && data.order == 2";
    json_t *call = rows_only(rows_of(spawn("xrayctl", "subscribe", "--view", "calls", "--filter",
                                           filter, "--format", "json", "--", ORDERS, "3")),
                             "{'type':'call'}");
    assert_row(call, "{'function':'handle','args':[2],'stack':['main'],'depth':1,'end':'return',"
                     "'events':[{'value':{'order':2}},{'kind':'custom-event'}]}");
    ck_assert_int_ge(row_int(call, "duration_ns") - row_int(call, "self_ns"), 19000000);

    const char *text =
        output_of("xrayctl", "subscribe", "--view", "calls", "--filter", filter, "--", ORDERS, "3");
    assert_contains(text, "s  handle  arg0=2  self ");
    assert_contains(text, "\n    in main\n    * order {\"order\":2}\n");
}

TEST(an_unwound_exit_is_marked)
{
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json", "--", ORDERS);
    process_write_text(viewer, "jump\n");
    assert_row(rows_only(rows_of(viewer), "{'unwound':true}"),
               "{'kind':'function-exit','function':'give_up'}");
}

TEST(functions_and_skip_choose_what_is_traced)
{
    json_t *rows =
        rows_of(spawn("xrayctl", "subscribe", "--view", "calls", "--format", "json", "--functions",
                      "main", "--functions", "*l*", "--skip", "handle", "--", ORDERS, "1"));
    ck_assert_uint_eq(rows_count(rows, "{'type':'call'}"), 2);
    rows_only(rows, "{'function':'lookup','stack':['main']}");
}

TEST(without_symbols_a_function_goes_by_its_id)
{
    json_t *rows = rows_of(
        spawn("xrayctl", "subscribe", "--no-symbolize", "--format", "json", "--", ORDERS, "1"));
    json_t *row = rows_only(rows, "{'kind':'function-enter-arg'}");
    ck_assert_str_eq(row_text(row, "function"), test_format("#%d", (int)row_int(row, "func_id")));
}

TEST(a_bad_filter_gets_a_caret_and_the_command_does_not_run)
{
    struct process *viewer =
        process_expect_exit(spawn("xrayctl", "subscribe", "--filter",
                                  "data == \"é\" && functon == 1", "--", "touch", "ran"),
                            2);
    assert_contains(process_errors(viewer), "  data == \"é\" && functon == 1\n"
                                            "                 ^\n");
    assert_contains(process_errors(viewer), "function");
    ck_assert_str_eq(process_output(viewer), "");
    ck_assert_int_ne(access("ran", F_OK), 0);
}

TEST(count_is_exact_in_json_and_in_msgpack)
{
    json_t *rows = rows_of(
        spawn("xrayctl", "subscribe", "--count", "5", "--format", "json", "--", ORDERS, "1000"));
    ck_assert_uint_eq(rows_count(rows, "{'type':'record'}"), 5);

    output_of("xrayctl", "subscribe", "--count", "5", "--format", "msgpack", "-o", "frames", "--",
              ORDERS, "1000");
    ck_assert_str_eq(output_of("/usr/bin/python3", "-c",
                               "import msgpack\n"
                               "frames = list(msgpack.Unpacker(open('frames', 'rb')))\n"
                               "print(frames[0]['type'], sum(len(f['rows']) for f in frames\n"
                               "                             if f['type'] == 'records'))"),
                     "subscribed 5\n");
}

static struct process *on_terminal(int *terminal, const char *variable, const char *format)
{
    *terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    ck_assert(*terminal >= 0 && unlockpt(*terminal) == 0);
    return process_finish(process_start((struct process_options){
        .argv = ARGS("xrayctl", "subscribe", "--format", format, "--", ORDERS, "0"),
        .env = ARGS("TERM=xterm", variable),
        .stdout_fd = open(ptsname(*terminal), O_WRONLY | O_NOCTTY | O_CLOEXEC),
    }));
}

static const char *const COLOUR_SETTINGS[] = {"NO_COLOR", "NO_COLOR=1"};

TEST_EACH(a_terminal_gets_colour_unless_told_not_to, COLOUR_SETTINGS)
{
    int terminal = -1;
    ck_assert_int_eq(on_terminal(&terminal, COLOUR_SETTINGS[_i], "text")->status, 0);
    char screen[4096] = "";
    while (!strstr(screen, "exited"))
        ck_assert_int_gt(read(terminal, strchr(screen, '\0'), sizeof screen - strlen(screen) - 1),
                         0);
    ck_assert_int_eq(strchr(screen, '\033') != NULL, _i == 0);
}

TEST(a_terminal_gets_no_msgpack)
{
    int terminal = -1;
    struct process *viewer = on_terminal(&terminal, "NO_COLOR", "msgpack");
    ck_assert_int_eq(viewer->status, 2);
    assert_contains(process_errors(viewer), "binary");
}
