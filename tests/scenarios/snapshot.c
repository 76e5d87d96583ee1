/* The flight recorder, and `xrayctl snapshot`. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/trace/fdr_writer.h"
#include "support/mock.h"
#include "support/scenario.h"

static const char RECORDER[] = "[recorder]\nmemory = 2M\n";

static void command(struct process *program, const char *letter)
{
    process_write_text(program, test_format("%s\n", letter));
    process_wait_line(program, test_format("done %s", letter));
}

/* It waits for the daemon, so that its first calls are seen however busy the machine is. */
static struct process *start_program(void)
{
    return process_start((struct process_options){
        .argv = ARGS(program_build("flight.c")), .env = ARGS("XRAYD_WAIT=1"), .may_crash = true});
}

static json_t *view_of(const char *view, const char *trace)
{
    struct process *viewer =
        spawn("xrayctl", "subscribe", "--view", view, "--format", "json", "--file", trace);
    return process_rows(process_expect_exit(viewer, 0));
}

static const char *trace_of(const char *dir, const struct process *program)
{
    return test_format("%s/flight.%d.xray", dir, program->pid);
}

static void assert_serve_is_open(const char *trace)
{
    ck_assert_uint_eq(
        rows_count(view_of("calls", trace),
                   "{'function':'serve','args':[8080],'stack':['main'],'end':'open'}"),
        1);
}

TEST(a_snapshot_has_the_recent_past_and_the_calls_that_were_open)
{
    daemon_start(RECORDER);
    struct process *program = start_program();
    command(program, "a");
    command(program, "s");

    output_of("xrayctl", "snapshot", "--last", "10m", "-o", "all");
    json_t *rows = view_of("records", trace_of("all", program));
    ck_assert_uint_eq(rows_count(rows, "{'type':'record'}"), 6);
    ck_assert_uint_eq(rows_count(rows, "{'data':'a'}"), 1);
    output_of("llvm-xray-19", "convert", "-f", "yaml", trace_of("all", program));

    output_of("xrayctl", "snapshot", "--last", "200ms", "-o", "recent");
    ck_assert_uint_eq(rows_count(view_of("records", trace_of("recent", program)), "{'data':'a'}"),
                      0);
    assert_serve_is_open(trace_of("recent", program));
}

TEST(the_recorder_keeps_a_process_that_has_died)
{
    daemon_start(RECORDER);
    struct process *program = start_program();
    process_write_text(program, "k\n");
    ck_assert_int_eq(process_wait(program), 128 + SIGKILL);
    WAIT_UNTIL(!strstr(output_of("xrayctl", "ps"), "flight"));

    output_of("xrayctl", "snapshot", "--last", "10m", "-o", "out");
    json_t *rows = view_of("records", trace_of("out", program));
    ck_assert_uint_eq(rows_count(rows, "{'data':'k'}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'type':'process','state':'died'}"), 1);
    assert_serve_is_open(trace_of("out", program));
}

TEST(a_flood_stays_within_the_cap_and_spares_a_quiet_process)
{
    daemon_start(RECORDER);
    struct process *quiet = start_program();
    struct process *flood = start_program();
    command(quiet, "a");
    for (int64_t i = 1; i <= 20; i++) {
        command(flood, "f");
        WAIT_UNTIL(daemon_counter("records_total") >= 40000 * i);
    }
    ck_assert_int_le(daemon_counter("recorder_bytes"), 2 << 20);

    struct process *saver = spawn("xrayctl", "snapshot", "--last", "10m", "-o", "out");
    assert_contains(process_errors(process_expect_exit(saver, 0)), "later than asked");
    ck_assert_uint_eq(rows_count(view_of("records", trace_of("out", quiet)), "{'data':'a'}"), 1);
    json_t *rows =
        process_rows(run("xrayctl", "subscribe", "--view", "calls", "--format", "json", "--filter",
                         "function != \"quick\" || depth != 2", "--file", trace_of("out", flood)));
    ck_assert_uint_eq(rows_count(rows, "{'type':'call'}"), 2);
    ck_assert_uint_eq(rows_count(rows, "{'function':'serve','args':[8080]}"), 1);

    const char *listing = output_of("xrayctl", "snapshot", "-o", "one", "--last", "10m", "--filter",
                                    test_format("pid == %d", quiet->pid));
    ck_assert_str_eq(listing, test_format("%s: 3 records\n", trace_of("one", quiet)));
}

TEST(a_snapshot_larger_than_the_queue_arrives_whole)
{
    daemon_start("[recorder]\nmemory = 32M\n[limits]\nqueue_size = 1M\n");
    struct process *program = start_program();
    for (int64_t i = 1; i <= 20; i++) {
        command(program, "f");
        WAIT_UNTIL(daemon_counter("records_total") >= 40000 * i);
    }
    assert_contains(output_of("xrayctl", "snapshot", "--last", "10m", "-o", "out"),
                    ": 800,022 records\n");
}

TEST(a_user_gets_only_their_own_processes)
{
    test_require_root();
    daemon_start(RECORDER);
    command(start_program(), "a");
    ck_assert_int_eq(mkdir("out", 0777) | chmod("out", 0777), 0);
    struct process *saver = process_start(
        (struct process_options){.argv = ARGS("xrayctl", "snapshot", "-o", "out"), .uid = 12345});
    assert_contains(process_errors(process_expect_exit(saver, 0)), "holds nothing");
}

static bool snapshot_succeeds(void)
{
    return run("xrayctl", "snapshot", "-o", "out")->status == 0;
}

TEST(a_reload_turns_the_recorder_on_and_off)
{
    struct process *daemon = daemon_start("");
    struct process *program = start_program();
    command(program, "a");
    struct process *saver = spawn("xrayctl", "snapshot", "-o", "out");
    assert_contains(process_errors(process_expect_exit(saver, 1)), "the flight recorder is off");

    file_write_text("xrayd.conf", RECORDER);
    process_signal(daemon, SIGHUP);
    WAIT_UNTIL(snapshot_succeeds());
    command(program, "b");
    output_of("xrayctl", "snapshot", "--last", "10m", "-o", "on");
    ck_assert_uint_eq(rows_count(view_of("records", trace_of("on", program)), "{'data':'b'}"), 1);

    file_write_text("xrayd.conf", "");
    process_signal(daemon, SIGHUP);
    WAIT_UNTIL(!snapshot_succeeds());
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps", "--format", "json"), "\"patched\":0"));
}

TEST(when_waits_for_a_call_and_saves_its_process)
{
    daemon_start(NULL);
    struct process *saver = spawn("xrayctl", "snapshot", "--when", "function == \"slow\"", "--last",
                                  "10m", "--after", "0", "-o", "out");
    process_wait_error(saver, "no process");
    struct process *other = start_program();
    struct process *program = start_program();
    command(other, "a");
    command(program, "a");
    command(program, "s");

    process_wait_error(saver, "slow took ");
    ck_assert_str_eq(process_output(process_expect_exit(saver, 0)),
                     test_format("%s: 6 records\n", trace_of("out", program)));
    ck_assert_uint_eq(rows_count(view_of("calls", trace_of("out", program)),
                                 "{'function':'slow','stack':['main','serve'],'end':'return'}"),
                      1);
}

TEST(the_end_of_a_command_is_saved)
{
    struct process *saver =
        spawn("xrayctl", "snapshot", "--last", "10m", "-o", "out", "--", program_build("flight.c"));
    process_write_text(saver, "a\nk\n");
    const char *line = process_wait_line(process_expect_exit(saver, 128 + SIGKILL), ": 4 records");
    assert_serve_is_open(test_format("%.*s", (int)strcspn(line, ":"), line));
}

/* Ticks are milliseconds. Inside function 1, function 2 runs each second, and 3 in place of the
 * 50th. */
static void write_hundred_seconds(void)
{
    struct buffer file = {0};
    struct fdr_writer writer = {.pid = 7, .tid = 7};
    fdr_write_header(&file, 1000, 4096);
    fdr_write_preamble(&file, &writer);
    fdr_write_record(&file, &writer, &(struct record){1, 1, RECORD_ENTER, .unwound = false}, NULL);
    for (uint64_t second = 1; second <= 100; second++) {
        uint32_t id = second == 50 ? 3 : 2;
        struct record entry = {1000 * second, id, RECORD_ENTER, .unwound = false};
        struct record exit = {entry.tsc + (id == 3 ? 500 : 1), id, RECORD_EXIT, .unwound = false};
        fdr_write_record(&file, &writer, &entry, NULL);
        fdr_write_record(&file, &writer, &exit, NULL);
    }
    fdr_write_extents(file.data + FDR_HEADER_BYTES, file.size - FDR_HEADER_BYTES);
    file_write("t.xray", file.data, file.size);
    buffer_release(&file);
}

static void assert_seconds(const char *trace, int64_t first, int64_t last)
{
    json_t *entries = rows_matching(view_of("records", trace), "{'kind':'function-enter'}");
    assert_row(json_array_get(entries, 0), "{'func_id':1,'tsc':1}");
    ck_assert_int_eq((int64_t)json_array_size(entries), 2 + last - first);
    for (int64_t second = first; second <= last; second++)
        ck_assert_int_eq(row_int(json_array_get(entries, (size_t)(1 + second - first)), "tsc"),
                         1000 * second);
}

TEST(a_file_gives_the_seconds_around_a_match_or_before_its_end)
{
    write_hundred_seconds();
    output_of("xrayctl", "snapshot", "--file", "t.xray", "--when", "duration > 100ms", "--last",
              "3s", "--after", "2s", "-o", "match");
    assert_seconds("match/t.7.xray", 48, 52);
    output_of("xrayctl", "snapshot", "--file", "t.xray", "--last", "4500ms", "-o", "end");
    assert_seconds("end/t.7.xray", 96, 100);

    struct process *saver =
        run("xrayctl", "snapshot", "--file", "t.xray", "--when", "arg0 == 1", "-o", "no");
    assert_contains(process_errors(saver), "no call matched");
    process_expect_exit(
        spawn("xrayctl", "snapshot", "--file", "t.xray", "--when", "durat > 1", "-o", "no"), 2);
}

TEST(a_snapshots_warnings_come_under_its_own_proc)
{
    daemon_start(NULL);
    struct peer *viewer = peer_subscribe("{'op':'subscribe','view':'snapshot'}");
    run("xrayctl", "send", source_path("tests/traces/fdr-typed-cut.clang19.xray"));
    peer_send(viewer, "{'op':'finish'}");
    int64_t proc = row_int(peer_wait_frame(viewer, "{'type':'snapshot'}"), "proc");
    ck_assert_int_eq(row_int(peer_wait_frame(viewer, "{'type':'warning'}"), "proc"), proc);
}

TEST(a_snapshot_is_of_its_moment_although_another_process_is_stopped)
{
    daemon_start(RECORDER);
    struct process *program = start_program(), *stopped = start_program();
    command(stopped, "a");
    WAIT_UNTIL(rows_count(process_rows(run("xrayctl", "ps", "--format", "json")),
                          "{'name':'flight'}") == 2);
    process_signal(stopped, SIGSTOP);
    command(program, "a");
    struct process *saver = spawn("xrayctl", "snapshot", "--last", "10s", "-o", "saved");
    WAIT_UNTIL(access(trace_of("saved", program), F_OK) == 0);
    command(program, "s");
    process_expect_exit(saver, 0);
    assert_contains(process_errors(saver), "it has not answered");
    json_t *records = view_of("records", trace_of("saved", program));
    rows_only(records, "{'kind':'custom-event','data':'a'}");
    /* That call may begin within the snapshot's 10 ms of slack, but it ends long after. */
    ck_assert_uint_eq(rows_count(records, "{'kind':'function-exit','function':'slow'}"), 0);
    assert_serve_is_open(trace_of("saved", program));
}

TEST(a_snapshot_warns_of_a_process_that_has_sent_nothing_and_does_not_answer)
{
    daemon_start(RECORDER);
    mock_start("silent");
    const char *errors = process_errors(run("xrayctl", "snapshot", "-o", "saved"));
    assert_contains(errors, test_format("%d", getpid()));
    assert_contains(errors, "it has not answered");
}

TEST(the_recorder_traces_what_its_settings_choose_and_marks_what_it_mutes)
{
    daemon_start("[recorder]\nmemory = 64M\nbudget = 2%\nfunctions = h*\nfunctions = serve\n"
                 "functions = main\nskip = main\nfilter = process == \"phases\"\n");
    struct process *other = start_program();
    command(other, "a");
    struct process *program = process_start((struct process_options){
        .argv = ARGS(program_build("phases.c", .flags = ARGS("-O0", "-g0"))),
        .env = ARGS("XRAYD_WAIT=1")});
    process_write_text(program, "hot\n");
    WAIT_UNTIL(daemon_counter("functions_muted_total") > 0);
    output_of("xrayctl", "snapshot", "--last", "1h", "-o", "saved");
    ck_assert_int_ne(access(trace_of("saved", other), F_OK), 0);

    const char *trace = test_format("saved/phases.%d.xray", program->pid);
    assert_contains(output_of("xrayctl", "account", "--file", trace), "handle  (muted)");
    assert_row(rows_matching(view_of("calls", trace), "{'end':'open'}"),
               "[{'function':'serve','stack':[]}]");
}
