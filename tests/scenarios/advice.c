/* A mistake, or an empty result, gets a message that leads to the answer, and no false lead. */
#include "support/load.h"
#include "support/scenario.h"

#define ORDERS program_build("orders.c")
#define HOST program_build("producer/host.c")
#define PLUGIN(...)                                                                                \
    program_build("producer/plugin.c", .without_producer = true,                                   \
                  .flags = ARGS("-shared", "-fPIC", __VA_ARGS__))

enum { ALICE = 61001, BOB = 61002, ADMINS = 61000 };

static struct process *shell(const char *command)
{
    return spawn("sh", "-c", test_format("exec %s", command));
}

static struct process *orders_start(void)
{
    int64_t count = daemon_counter("producers");
    struct process *orders = spawn(ORDERS);
    WAIT_UNTIL(daemon_counter("producers") > count);
    return orders;
}

static const char *const MISSPELT[][2] = {
    {"subscribe --filter 'function == \"hanlde\"'",
     "no function matches 'hanlde' in the filter. The nearest names: handle"},
    {"account --filter 'stack ~ \"lokup*\" || function == \"handle\"'", "nearest names: lookup"},
    {"account --filter 'function != \"give_pu\"'", "nearest names: give_up"},
    {"account --filter 'function =~ \"^atempt$\"'", "nearest names: attempt"},
    {"account --filter 'function == \"hand*\"'", "For a glob write ~"},
    {"account --filter 'process == \"ord*\"'", "no process matches 'ord*' in the filter. For a"},
    {"account --filter 'process == \"odrers\"'", "nearest names: orders"},
    {"account --functions handle --functions lookpu",
     "no function matches 'lookpu' in --functions. The nearest names: lookup"},
    {"account --skip lookup --skip hanlde", "'hanlde' in --skip. The nearest names: handle"},
    {"account --functions handle,lookup", "give each name by itself"},
    {"account --functions zzz", "`xrayctl functions` lists"},
    {"explain handle --over 1s --skip lookpu", "nearest names: lookup"},
    {"functions --functions hanlde", "nearest names: handle"},
};

TEST_EACH(a_name_that_matches_nothing_is_pointed_out_live_and_for_a_command, MISSPELT)
{
    struct process *launched = shell(test_format("xrayctl %s -- %s 1", MISSPELT[_i][0], ORDERS));
    assert_contains(process_errors(process_expect_exit(launched, 0)), MISSPELT[_i][1]);

    daemon_start(NULL);
    orders_start();
    orders_start();
    for (int viewer = 0; viewer < 2; viewer++) {
        struct process *live = shell(test_format("xrayctl %s", MISSPELT[_i][0]));
        process_wait_error(live, MISSPELT[_i][1]);
        assert_lacks(strstr(process_errors(live), MISSPELT[_i][1]) + 1, MISSPELT[_i][1]);
        assert_lacks(process_errors(live), "matches 'handle'");
    }
}

TEST(a_name_that_a_plugin_or_a_later_program_has_is_no_mistake)
{
    struct process *viewer =
        run("xrayctl", "account", "--functions", "plugin_work", "--", HOST, PLUGIN("-O1"));
    assert_contains(process_output(viewer), "plugin_work");
    ck_assert_str_eq(process_complaints(viewer), "");

    viewer = run("xrayctl", "explain", "lookup", "--", "sh", "-c", "$0; $1 1", HOST, ORDERS);
    assert_contains(process_output(process_expect_exit(viewer, 0)), "lookup");
    assert_lacks(process_errors(viewer), "matches");
}

TEST(a_library_that_has_no_names_is_named)
{
    output_of("cp", PLUGIN("-s"), "libbare.so");
    assert_contains(process_errors(run("xrayctl", "account", "--", HOST, "./libbare.so")),
                    ": libbare.so: ");
}

static const char *const PICKS[] = {"--functions handle", "--filter 'process == \"orders\"'",
                                    "--filter 'function == \"handle\"'"};

TEST_EACH(processes_that_have_nothing_to_do_with_the_request_are_not_mentioned, PICKS)
{
    daemon_start(NULL);
    struct process *other = load_start(0);
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct process *orders = orders_start();
    struct process *viewer = shell(test_format("xrayctl subscribe %s", PICKS[_i]));
    WAIT_UNTIL(patched_count(orders->pid) > 0);
    process_wait(other);
    process_write_text(orders, "one\n");
    process_wait(orders);
    process_wait_line(viewer, "== orders[");
    process_wait_line(viewer, "handle");
    process_wait_line(viewer, "== orders[");
    process_stop(viewer);
    assert_lacks(process_output(viewer), "load[");
    ck_assert_str_eq(process_complaints(viewer), "");
}

static const char *const LOOKS[] = {"ps", "functions", "account --duration 10ms"};

static const char *errors_as(uid_t uid, gid_t group, const char *arguments)
{
    return process_errors(process_finish(process_start(
        (struct process_options){.argv = ARGS("sh", "-c", test_format("xrayctl %s", arguments)),
                                 .uid = uid,
                                 .extra_group = group})));
}

TEST_EACH(a_user_who_may_not_see_the_programs_is_told_how_to, LOOKS)
{
    daemon_start("admin_group = 61000");
    assert_contains(errors_as(BOB, 0, LOOKS[_i]), _i == 1 ? "--pid N" : "xrayd-gcc");
    load_start(ALICE);
    WAIT_UNTIL(daemon_counter("producers") == 1);
    const char *errors = errors_as(BOB, 0, LOOKS[_i]);
    assert_contains(errors, "sudo");
    assert_contains(errors, "admin_group");
    assert_lacks(errors, "xrayd-gcc");
    assert_lacks(errors_as(BOB, ADMINS, LOOKS[_i]), "sudo");
}

TEST(a_trace_with_no_map_says_how_to_name_its_functions)
{
    output_of("cp", source_path("tests/traces/fdr-plain.clang19.xray"), "t.xray");
    struct process *viewer = process_expect_exit(shell("xrayctl account --file t.xray"), 0);
    assert_contains(process_output(viewer), "#1");
    assert_contains(process_errors(viewer), "add --instr-map");
    viewer =
        run("xrayctl", "account", "--file", source_path("tests/traces/fdr-plain.clang19.xray"));
    ck_assert_str_eq(process_complaints(viewer), "");
}

static const char *const UNUSABLE[] = {"/bin/true", "notes.txt", "empty", "t.xray"};

TEST_EACH(a_map_that_cannot_be_used_is_a_failure, UNUSABLE)
{
    output_of("cp", source_path("tests/traces/fdr-plain.clang19.xray"), "t.xray");
    file_write_text("notes.txt", "not a map\n");
    file_write_text("empty", "");
    struct process *viewer =
        spawn("xrayctl", "account", "--file", "t.xray", "--instr-map", UNUSABLE[_i]);
    assert_contains(process_errors(process_expect_exit(viewer, 1)), "map");
}

static const char *const QUIET_VIEWS[] = {"account", "subscribe --functions handle",
                                          "account --filter 'duration > 1ms'"};

TEST_EACH(an_idle_program_is_not_blamed_on_its_build_even_if_another_ends, QUIET_VIEWS)
{
    daemon_start(NULL);
    struct process *idle = orders_start(), *killed = orders_start();
    struct process *viewer = shell(test_format("xrayctl %s", QUIET_VIEWS[_i]));
    WAIT_UNTIL(patched_count(idle->pid) > 0 && patched_count(killed->pid) > 0);
    process_stop(killed);
    WAIT_UNTIL(daemon_counter("producers") == 1);
    process_stop(viewer);
    assert_contains(process_errors(viewer), "xrayctl stacks");
    assert_lacks(process_errors(viewer), "threshold");
}

TEST(text_leaves_out_the_hashes_of_crates_and_json_keeps_them)
{
    file_write_text("m.yaml", "- {id: 1, function-name: 'shop[8bbe01f2]::handle'}\n"
                              "- {id: 2, function-name: 'shop::pay::h02471cd56a25bec9'}\n");
    const char *trace = source_path("tests/traces/fdr-plain.clang19.xray");
    const char *const commands[] = {"account", "subscribe", "functions"};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const char *text =
            output_of("xrayctl", commands[i], "--file", trace, "--instr-map", "m.yaml");
        assert_contains(text, " shop::handle");
        assert_contains(text, " shop::pay");
        assert_lacks(text, "::h0247");
    }
    assert_contains(output_of("xrayctl", "account", "--file", trace, "--instr-map", "m.yaml",
                              "--functions", "shop::handle", "--format", "json"),
                    "\"shop[8bbe01f2]::handle\"");
}

TEST(an_unknown_key_of_a_request_gets_a_warning_after_subscribed)
{
    daemon_start(NULL);
    struct peer *peer = peer_request("{'op':'subscribe','fitler':'pid == 1','interval_ms':5}");
    assert_row(peer_next_frame(peer), "{'type':'subscribed'}");
    peer_send(peer, "{'op':'finish'}");
    json_t *warning = rows_only(peer_frames(peer), "{'type':'warning','code':'request'}");
    assert_contains(row_text(warning, "message"), "\"fitler\" is unknown");
    assert_contains(row_text(warning, "message"), "did you mean \"filter\"?");
    rows_only(peer_frames(peer_request("{'op':'ps','all':true}")), "{'code':'request'}");
}

static size_t typed_event_length(struct peer *peer)
{
    for (;;) {
        json_t *rows = json_object_get(peer_wait_frame(peer, "{'type':'records'}"), "rows");
        for (size_t i = 0; i < json_array_size(rows); i++)
            if (json_integer_value(json_array_get(json_array_get(rows, i), 0)) == 5)
                return json_array_size(json_array_get(rows, i));
    }
}

TEST(a_subscriber_can_do_without_decoded_payloads_and_still_filter_on_them)
{
    daemon_start(NULL);
    struct peer *plain = peer_subscribe("{'op':'subscribe','filter':'data.order == 1'}");
    struct peer *wary =
        peer_subscribe("{'op':'subscribe','filter':'data.order == 1','decode':false}");
    run(ORDERS, "3");
    ck_assert_uint_eq(typed_event_length(plain), 5);
    ck_assert_uint_eq(typed_event_length(wary), 4);
}
