#include "support/scenario.h"

static const char *const MISTAKES[][2] = {
    {"", "Usage:"},
    {"subscibe", "'subscibe' is not a command: did you mean 'subscribe'?"},
    {"flamegraph", "did you mean 'flame'?"},
    {"list", "did you mean 'ps'?"},
    {"/bin/true", "xrayctl account -- /bin/true"},
    {"account --fitler=x", "no option --fitler: did you mean --filter?"},
    {"account --function f", "did you mean --functions?"},
    {"account -skip f", "did you mean --skip?"},
    {"account /bin/true", "end with -- /bin/true"},
    {"account trace", "write --file trace"},
    {"account 812", "write --pid 812"},
    {"--format json ps", "options follow the command"},
    {"--dir here", "'--dir' is not a command"},
    {"subscribe --colour", "has no option --colour"},
    {"subscribe --view", "--view needs a value"},
    {"subscribe --view=all", "one of records|calls, not 'all'"},
    {"subscribe --no-symbolize=1", "takes no value"},
    {"subscribe --count -1", "a whole number"},
    {"subscribe --count 99999999999999999999", "a whole number"},
    {"subscribe --duration 5parsecs", "such as 500ms"},
    {"subscribe --budget 101%", "a percentage"},
    {"subscribe --filter a --filter b", "join the two"},
    {"subscribe ./app", "a command after --"},
    {"subscribe --", "no command"},
    {"subscribe --file trace -- true", "only one source"},
    {"account --instr-map trace", "goes with --file"},
    {"account --file trace -o ./trace", "would overwrite"},
    {"account --file trace absent", "no such trace"},
    {"account -o", "--output needs a value"},
    {"account -x", "has no option -x"},
    {"account --f", "has no option --f"},
    {"account --dur 1s", "has no option --dur"},
    {"explain --file trace trace ./trace", "write FUNCTION before --file"},
    {"ps --file trace", "has no option --file"},
};

TEST_EACH(wrong_usage_is_named_and_gives_status_2, MISTAKES)
{
    file_write_text("trace", "precious");
    struct process *viewer = spawn("sh", "-c", test_format("xrayctl %s", MISTAKES[_i][0]));
    assert_contains(process_errors(process_expect_exit(viewer, 2)), MISTAKES[_i][1]);
    ck_assert_str_eq(process_output(viewer), "");
    ck_assert_str_eq(file_read("trace", NULL), "precious");
}

static const char *const NAMESAKES[] = {"cp /bin/true main", "echo text > main", "mkdir main"};

TEST_EACH(a_file_that_has_the_name_of_the_function_is_not_taken_for_a_trace, NAMESAKES)
{
    output_of("xrayctl", "record", "-o", "a", "--", program_build("hello.c"));
    output_of("xrayctl", "subscribe", "--file", "a", "-o", "b.yaml");
    output_of("sh", "-c", NAMESAKES[_i]);
    const char *expected = output_of("xrayctl", "explain", "main", "--file", "a", "b.yaml");
    assert_contains(expected, "main");
    ck_assert_str_eq(output_of("xrayctl", "explain", "--file", "a", "main", "b.yaml"), expected);
    ck_assert_str_eq(output_of("xrayctl", "explain", "--file", "a", "b.yaml", "main"), expected);
}

static char *complete(const char *words)
{
    const char *script = test_format(". '%s'; COMP_WORDS=(xrayctl %s); "
                                     "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _xrayctl; "
                                     "echo -n \"${COMPREPLY[*]}\"",
                                     source_path("client/xrayctl/completion.bash"), words);
    return test_format("%s", output_of("bash", "-c", script));
}

TEST(bash_completes_commands_options_and_values)
{
    ck_assert_str_eq(complete("acc"), "account");
    ck_assert_str_eq(complete("account --fi"), "--filter --file");
    ck_assert_str_eq(complete("account --o"), "--output");
    ck_assert_str_eq(complete("account --sort p9"), "p90 p99");
    ck_assert_str_eq(complete("account --format = c"), "csv");
    ck_assert_str_eq(complete("account --watch --to"), "--top");
    ck_assert_str_eq(complete("account --top --to"), "");
    assert_contains(complete("account -- xrayct"), "xrayctl");
}

TEST(bash_completes_the_names_of_functions)
{
    output_of("cp", program_build("orders.c"), "orders");
    ck_assert_str_eq(complete("account --instr-map orders --functions han"), "handle");
    daemon_start(NULL);
    spawn("./orders");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    ck_assert_str_eq(complete("explain --over 1ms loo"), "lookup");
    ck_assert_str_eq(complete("top --skip giv"), "give_up");
}

/* What is typed before Tab, and what the line then is. */
static const char *const TYPED[][2] = {
    {"expl", "explain"},
    {"account --form", "account --format"},
    {"account --format cs", "account --format csv"},
    {"account --file=m.y", "account --file=m.yaml"},
    {"explain --instr-map m.yaml han", "explain --instr-map m.yaml handle"},
    {"top --instr-map m.yaml --skip db::g", "top --instr-map m.yaml --skip db::get"},
    {"account -- xrayct", "account -- xrayctl"},
};

static const char *screen(void)
{
    return output_of("tmux", "-S", "tmux", "capture-pane", "-p");
}

static const char *const SHELLS[][2] = {
    {"bash --norc", ". ./completion.bash"},
    {"zsh -f", "fpath+=$PWD; autoload compinit; compinit -u -D"},
};

TEST_EACH(tab_completes_in_a_real_shell, SHELLS)
{
    output_of("cp", source_path("client/xrayctl/completion.bash"), ".");
    output_of("cp", source_path("client/xrayctl/completion.zsh"), "_xrayctl");
    file_write_text("m.yaml", "- {id: 1, function-name: handle}\n"
                              "- {id: 2, function-name: 'int db::get<long>(char const*)'}\n");
    spawn("tmux", "-S", "tmux", "-D");
    WAIT_UNTIL(run("tmux", "-S", "tmux", "list-sessions")->status == 0);
    output_of("tmux", "-S", "tmux", "new-session", "-d", SHELLS[_i][0]);
    output_of("tmux", "-S", "tmux", "send-keys", SHELLS[_i][1], "; echo $((6 * 7))", "Enter");
    WAIT_UNTIL(strstr(screen(), "42\n"));
    for (size_t i = 0; i < COUNT_OF(TYPED); i++) {
        output_of("tmux", "-S", "tmux", "send-keys", "C-u", "xrayctl ", TYPED[i][0], "Tab");
        WAIT_UNTIL(strstr(screen(), test_format("xrayctl %s", TYPED[i][1])));
    }
}

TEST(each_command_has_an_example_and_its_options_are_in_the_manual)
{
    const char *shared = file_read(source_path("docs/man/xrayctl.1.scd"), NULL);
    char *commands = complete("''");
    assert_contains(commands, "subscribe");
    for (const char *name; (name = strsep(&commands, " ")) && name[0] != '-';) {
        assert_contains(strstr(output_of("xrayctl", name, "--help"), "Examples:\n"),
                        test_format("xrayctl %s", name));
        assert_contains(shared, test_format("*xrayctl-%s*(1)", name));
        const char *page =
            file_read(source_path(test_format("docs/man/xrayctl-%s.1.scd", name)), NULL);
        char *options = complete(test_format("%s --", name));
        for (const char *option; (option = strsep(&options, " "));)
            ck_assert_msg(strstr(page, option) || strstr(shared, option), "the manual lacks %s %s",
                          name, option);
    }
}
