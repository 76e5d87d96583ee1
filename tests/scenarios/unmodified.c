/* Programs and libraries with no sleds, in each view and from each source. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "support/scenario.h"
#include "support/watch.h"

TESTS_MOSTLY_WAIT;

#define plain_build(...) program_build(__VA_ARGS__, .without_producer = true, .without_xray = true)

#define ACCOUNT "xrayctl", "account", "--format", "json"

static const char *server_build(void)
{
    return plain_build("unmodified/server.c", .gcc = true, .flags = ARGS("-fno-builtin"));
}

static struct process *server_start(const char *const *argv)
{
    struct process *server = process_start((struct process_options){.argv = argv});
    process_wait_line(server, "ready");
    return server;
}

static void serve(struct process *server, const char *line)
{
    process_write_text(server, line);
    process_wait_line(server, "served");
}

static const char *pid_of(const struct process *process)
{
    return test_format("%d", process->pid);
}

/* Runs a view with `-- server`, which gets that input. */
static struct process *view_finish(struct process *view, const char *input)
{
    process_write_text(view, input);
    return process_expect_exit(view, 0);
}

static int64_t count_of(const struct process *view, const char *function)
{
    json_t *rows = rows_matching(process_rows(view),
                                 test_format("{'type':'function','function':'%s'}", function));
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        count += row_int(json_array_get(rows, i), "count");
    return count;
}

/* Whether the code that the process has mapped from files with such a name is as those have it. */
static bool code_is_original_in(const struct process *process, const char *name)
{
    char *maps = file_read(test_format("/proc/%d/maps", process->pid), NULL);
    int memory = open(test_format("/proc/%d/mem", process->pid), O_RDONLY);
    bool is_original = true;
    for (char *line; is_original && (line = strsep(&maps, "\n"));) {
        char *path = strchr(line, '/'), *rest;
        if (!path || !strstr(path, name) || !strstr(line, " r-xp ") || strstr(path, "memfd:"))
            continue;
        off_t start = (off_t)strtoull(line, &rest, 16);
        size_t size = strtoull(rest + 1, &rest, 16) - (size_t)start;
        char *now = malloc(size), *compiled = calloc(1, size);
        int file = open(path, O_RDONLY);
        ck_assert_int_gt(pread(file, compiled, size, strtoll(rest + strlen(" r-xp"), NULL, 16)), 0);
        ck_assert_int_eq(pread(memory, now, size, start), size);
        is_original = memcmp(now, compiled, size) == 0;
        close(file);
        free(now);
        free(compiled);
    }
    close(memory);
    return is_original;
}

static bool code_is_original(const struct process *process)
{
    return code_is_original_in(process, "/");
}

TEST(a_running_program_is_explained_and_then_has_its_own_code_again)
{
    struct process *server = server_start(ARGS(server_build(), "30"));
    for (int round = 0; round < 2; round++) {
        struct process *view = spawn("xrayctl", "explain", "handle", "--over", "20ms", "--format",
                                     "json", "--pid", pid_of(server));
        process_wait_row(view, "{'type':'subscribed'}");
        ck_assert(!code_is_original(server));
        serve(server, "a\n");
        json_t *call = process_wait_row(view, "{'type':'call','function':'handle'}");
        ck_assert_int_ge(row_int(call, "duration_ns"), 29000000);
        rows_only(json_object_get(call, "children"), "{'function':'hot','count':3}");
        ck_assert_int_eq(process_stop(view), 0);
        WAIT_UNTIL(code_is_original(server));
        serve(server, "b\n");
    }
    process_expect_exit(server, 0);
}

TEST(padding_is_not_put_back_while_a_signal_handler_may_return_into_it)
{
    struct process *server = server_start(ARGS(server_build()));
    daemon_start(NULL);
    struct process *view = spawn(ACCOUNT, "--library", "libc.so.6", "--pid", pid_of(server));
    process_wait_row(view, "{'type':'subscribed'}");
    process_signal(server, SIGUSR1);
    process_wait_line(server, "in handler");
    ck_assert_int_eq(process_stop(view), 0);
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps", "--format", "json"), "\"patched\":0"));
    ck_assert(!code_is_original(server));
    process_write_text(server, ".");
    WAIT_UNTIL(code_is_original(server));
}

TEST(a_launched_program_is_traced_from_main_through_wrappers)
{
    const char *script = test_format("exec env A=1 %s", server_build());
    struct process *view = view_finish(spawn(ACCOUNT, "--", "sh", "-c", script), "a\nb\n");
    ck_assert_int_eq(count_of(view, "main"), 1);
    ck_assert_int_eq(count_of(view, "handle"), 2);
    ck_assert_int_eq(count_of(view, "hot"), 6);
    ck_assert_int_eq(count_of(view, "poll"), 0);
    assert_lacks(process_output(view), "\"@(");
}

TEST(a_program_that_a_script_starts_is_traced_if_named_or_with_children)
{
    const char *script = test_format("%s; true", server_build());
    struct process *view = view_finish(spawn(ACCOUNT, "--", "sh", "-c", script), "a\n");
    assert_contains(process_errors(view), "--children");
    view = view_finish(spawn(ACCOUNT, "--children", "--", "sh", "-c", script), "a\n");
    ck_assert_int_eq(count_of(view, "hot"), 3);
    view = view_finish(spawn(ACCOUNT, "--functions", "hot", "--", "sh", "-c", script), "a\n");
    ck_assert_int_eq(count_of(view, "hot"), 3);
}

TEST(a_forked_child_keeps_the_plan)
{
    struct process *server = server_start(ARGS(server_build()));
    struct process *view = spawn(ACCOUNT, "--pid", pid_of(server), "--children", "--functions",
                                 "handle", "--functions", "strcoll");
    process_wait_row(view, "{'type':'subscribed'}");
    for (int i = 0; i < 3; i++)
        serve(server, "f\n");
    process_expect_exit(server, 0);
    process_expect_exit(view, 0);
    ck_assert_int_eq(count_of(view, "handle"), 3);
    ck_assert_int_eq(count_of(view, "strcoll"), 3);
}

TEST(no_child_is_too_brief_to_be_counted)
{
    struct process *server = server_start(ARGS(server_build()));
    struct process *view =
        spawn(ACCOUNT, "--pid", pid_of(server), "--children", "--functions", "handle");
    process_wait_row(view, "{'type':'subscribed'}");
    for (int i = 0; i < 200; i++)
        process_write_text(server, "f\n");
    process_expect_exit(server, 0);
    process_expect_exit(view, 0);
    /* A child does not wait for a daemon that is starved, but then its loss is told. */
    if (rows_count(process_rows(view), "{'type':'gap'}") == 0)
        ck_assert_int_eq(count_of(view, "handle"), 200);
}

TEST(a_child_is_traced_although_fork_itself_is)
{
    struct process *view =
        view_finish(spawn(ACCOUNT, "--library", "libc.so.6", "--", server_build()), "f\n");
    ck_assert_int_eq(count_of(view, "handle"), 1);
    assert_lacks(process_errors(view), "is not traced");
    assert_lacks(process_errors(view), "a debugger");
}

TEST(muting_a_function_puts_its_code_back)
{
    struct process *server = server_start(ARGS(server_build()));
    struct process *view =
        spawn("xrayctl", "subscribe", "--view", "calls", "--format", "json", "--filter",
              "duration > 1h", "--budget", "1%", "--pid", pid_of(server));
    process_wait_row(view, "{'type':'subscribed'}");
    WAIT_UNTIL((serve(server, "h\n"), strstr(process_output(view), "\"muted\"")));
    assert_contains(row_dump(process_wait_row(view, "{'type':'muted'}")), "hot");
}

TEST(a_recording_has_the_names_with_it)
{
    view_finish(spawn("xrayctl", "record", "-o", "saved", "--functions", "hot", "--functions",
                      "strcoll", "--", server_build()),
                "a\nb\n");
    struct process *view = process_expect_exit(spawn(ACCOUNT, "--file", "saved"), 0);
    ck_assert_int_eq(count_of(view, "hot"), 6);
    ck_assert_int_eq(count_of(view, "strcoll"), 2);
}

TEST(a_function_with_no_name_is_traced_by_its_address)
{
    json_t *rows = process_rows(
        view_finish(spawn("xrayctl", "functions", "--format", "json", "--", server_build()), ""));
    const char *name = test_format(
        "@(%llx)", (long long)row_int(rows_only(rows, "{'function':'hot'}"), "address"));
    output_of("strip", "-o", "stripped", server_build());
    struct process *view =
        view_finish(spawn(ACCOUNT, "--functions", name, "--", "./stripped"), "a\n");
    ck_assert_int_eq(count_of(view, name), 3);
}

TEST(values_are_captured)
{
    struct process *view = view_finish(spawn("xrayctl", "subscribe", "--view", "calls", "--format",
                                             "json", "--capture", "handle(request->id, ms, return)",
                                             "--", server_build(), "1"),
                                       "a\nb\n");
    rows_only(process_rows(view),
              "{'function':'handle','captured':{'request->id':2,'ms':1,'return':4}}");
}

static const bool HAS_SLEDS[] = {false, true};

static const char *server_build_either(bool has_sleds)
{
    return has_sleds
               ? program_build("unmodified/server.c", .gcc = true, .flags = ARGS("-fno-builtin"))
               : server_build();
}

TEST_EACH(a_tail_call_into_libc_lasts_until_that_returns, HAS_SLEDS)
{
    struct process *view =
        view_finish(spawn("xrayctl", "explain", "wait_for_reply", "--over", "20ms", "--format",
                          "json", "--", server_build_either(HAS_SLEDS[_i]), "30"),
                    "a\nb\n");
    ck_assert_uint_eq(rows_count(process_rows(view), "{'type':'call','function':'wait_for_reply'}"),
                      2);
    assert_lacks(process_output(view), "at_least");
    assert_lacks(process_errors(view), "libc.so.6");
}

TEST_EACH(a_view_gets_only_the_library_functions_that_it_has_asked_for, HAS_SLEDS)
{
    daemon_start(NULL);
    struct process *server = server_start(ARGS(server_build_either(HAS_SLEDS[_i])));
    const char *pid = pid_of(server);
    struct process *views[3];
    const char *const *options[] = {ARGS("--functions", "strcoll"), ARGS("--library", "libc.so.*"),
                                    ARGS("--skip", "main")};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        views[i] = spawn(ACCOUNT, "--pid", pid, options[i][0], options[i][1]);
        process_wait_row(views[i], "{'type':'subscribed'}");
    }
    serve(server, "a\n");
    process_expect_exit(server, 0);
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        process_expect_exit(views[i], 0);
        ck_assert_int_eq(count_of(views[i], "strcoll"), i < 2);
        ck_assert_int_eq(count_of(views[i], "poll"), i == 1);
        ck_assert_int_eq(count_of(views[i], "handle"), i > 0);
    }
}

TEST(an_ifunc_is_traced_under_its_own_name)
{
    struct process *view =
        view_finish(spawn("xrayctl", "subscribe", "--view", "calls", "--format", "json",
                          "--functions", "strlen", "--functions", "handle", "--", server_build()),
                    "a\nb\n");
    ck_assert_uint_eq(rows_count(process_rows(view), "{'function':'strlen','stack':['handle']}"),
                      2);
}

TEST(a_function_of_libc_has_the_name_that_programs_call_it_by)
{
    struct process *view = view_finish(spawn("xrayctl", "functions", "--format", "json",
                                             "--library", "libc.so.6", "--", server_build()),
                                       "");
    rows_only(process_rows(view), "{'function':'free'}");
    rows_only(process_rows(view), "{'function':'strtol'}");
    assert_contains(process_output(view), "pthread_cancel may unwind");
    view = view_finish(spawn(ACCOUNT, "--functions", "strtoimax", "--", server_build()), "");
    assert_contains(process_errors(view), "strtoimax in libc.so.6 is another name for strtol");
}

TEST(a_library_that_a_command_loads_later_is_traced_each_time)
{
    struct process *view = view_finish(
        spawn(ACCOUNT, "--functions", "compressBound", "--", server_build()), "z\na\nZ\n");
    ck_assert_int_eq(count_of(view, "compressBound"), 101);
}

TEST(a_library_that_an_attached_process_loads_again_keeps_its_plan)
{
    struct process *server = server_start(ARGS(server_build()));
    serve(server, "o\n");
    struct process *view = spawn(ACCOUNT, "--functions", "compressBound", "--pid", pid_of(server));
    process_wait_row(view, "{'type':'subscribed'}");
    serve(server, "z\n");
    serve(server, "o\n");
    WAIT_UNTIL(!code_is_original_in(server, "libz"));
    process_expect_exit(server, 0);
    process_expect_exit(view, 0);
}

TEST(a_library_that_an_attached_process_loads_during_the_view_is_traced_from_then_on)
{
    struct process *server = server_start(ARGS(server_build()));
    struct process *view = spawn(ACCOUNT, "--functions", "compressBound", "--pid", pid_of(server));
    process_wait_row(view, "{'type':'subscribed'}");
    serve(server, "o\n");
    assert_contains(process_wait_error(view, "has loaded libz"), "traced from now on");
    WAIT_UNTIL(!code_is_original_in(server, "libz"));
    serve(server, "c\n");
    process_expect_exit(server, 0);
    ck_assert_int_eq(count_of(process_expect_exit(view, 0), "compressBound"), 1);
}

TEST(a_view_says_that_programs_which_an_attached_process_starts_are_traced_late)
{
    struct process *server = server_start(ARGS(server_build()));
    struct process *view = spawn(ACCOUNT, "--pid", pid_of(server), "--children");
    process_wait_row(view, "{'type':'subscribed'}");
    serve(server, "x\n");
    process_wait_error(view, "it starts other programs");
}

TEST(a_program_with_no_sleds_can_be_attached_to_although_the_library_is_preloaded)
{
    const char *preload = test_format("LD_PRELOAD=%s", build_path("lib/xrayd/libxrayd-preload.so"));
    struct process *server = server_start(ARGS("env", preload, server_build()));
    struct process *view = spawn(ACCOUNT, "--pid", pid_of(server));
    process_wait_row(view, "{'type':'subscribed'}");
    serve(server, "a\n");
    process_expect_exit(server, 0);
    ck_assert_int_eq(count_of(process_expect_exit(view, 0), "hot"), 3);
}

static const char *hostile_build(void)
{
    return plain_build("unmodified/hostile.c", .gcc = true);
}

TEST(what_cannot_be_shown_to_be_safe_is_refused_with_its_reason)
{
    static const char *const refusals[][2] = {
        {"runs_on", "runs on"},
        {"shares_first", "shares code"},
        {"shares_second", "shares code"},
        {"holds_data", "holds data"},
        {"jumps_into_instruction", "cannot be told apart"},
        {"computes_jump", "targets cannot be found"},
        {"has_hidden_code", "no known jump"},
        {"returns_elsewhere", "return address"},
        {"switches_stack", "switches stacks"},
        {"starts_process", "starts a thread or process"},
        {"restarts", "restartable"},
        {"may_fault", "entry has no room"},
        {"has_tight_exit", "exits has no room"},
        {"_start", "return address"},
    };
    json_t *rows = process_rows(
        run("xrayctl", "functions", "--format", "json", "--instr-map", hostile_build()));
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        json_t *row = rows_only(rows, test_format("{'function':'%s'}", refusals[i][0]));
        assert_contains(row_text(row, "untraceable"), refusals[i][1]);
    }
    ck_assert_ptr_null(json_object_get(rows_only(rows, "{'function':'main'}"), "untraceable"));
}

TEST(hand_written_code_keeps_its_red_zone_its_flags_and_its_loops)
{
    struct process *view = view_finish(spawn(ACCOUNT, "--", hostile_build()), "");
    assert_contains(process_errors(view), output_of(hostile_build()));
    ck_assert_int_eq(count_of(view, "reads_red_zone"), 2);
    ck_assert_int_eq(count_of(view, "loops_to_start"), 2);
    ck_assert_int_eq(count_of(view, "calls_at_once"), 1);
    ck_assert_int_eq(count_of(view, "branches_away"), 2);
    ck_assert_int_eq(count_of(view, "is_run_into"), 1);
}

TEST(asking_for_a_function_that_cannot_be_traced_fails_at_once_and_touches_nothing)
{
    struct process *server = server_start(ARGS(server_build()));
    struct process *view =
        process_expect_exit(spawn("xrayctl", "explain", "_start", "--pid", pid_of(server)), 1);
    assert_contains(process_errors(view), "_start in server cannot be traced: it does not keep");
    assert_lacks(file_read(test_format("/proc/%d/maps", server->pid), NULL), "/memfd:");
}

TEST(go_is_refused)
{
    const char *message = "it is written in Go";
    assert_contains(process_errors(run("xrayctl", "account", "--", "gofmt")), message);
    struct process *go = spawn("gofmt");
    WAIT_UNTIL(strstr(file_read(test_format("/proc/%d/maps", go->pid), NULL), "gofmt"));
    struct process *view = spawn("xrayctl", "account", "--pid", pid_of(go));
    assert_contains(process_errors(process_expect_exit(view, 1)), message);
}

TEST(a_function_under_a_breakpoint_is_left_alone_and_reported)
{
    json_t *rows = process_rows(
        view_finish(spawn("xrayctl", "functions", "--format", "json", "--", server_build()), ""));
    struct process *server = server_start(ARGS(server_build()));
    off_t hot = row_int(rows_only(rows, "{'function':'hot'}"), "address") +
                strtoll(file_read(test_format("/proc/%d/maps", server->pid), NULL), NULL, 16);
    int memory = open(test_format("/proc/%d/mem", server->pid), O_RDWR);
    char original, now;
    ck_assert(pread(memory, &original, 1, hot) == 1 && pwrite(memory, "\xcc", 1, hot) == 1);

    struct process *view = spawn(ACCOUNT, "--pid", pid_of(server));
    process_wait_row(view, "{'type':'subscribed'}");
    ck_assert(pread(memory, &now, 1, hot) == 1 && now == '\xcc');
    ck_assert(pwrite(memory, &original, 1, hot) == 1);
    serve(server, "a\n");
    process_expect_exit(server, 0);
    process_expect_exit(view, 0);
    assert_contains(process_errors(view), "has changed the code of hot");
    ck_assert_int_eq(count_of(view, "handle"), 1);
    close(memory);
}
