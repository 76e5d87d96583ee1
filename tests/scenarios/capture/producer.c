/* What capturing may not do to a program, and what a daemon cannot make it do. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/ingest/capture.h"
#include "proto/ingest/ingest_parser.h"
#include "support/scenario.h"
#include "support/watch.h"

#define BUSY "capture/busy.c"
#define STEPS "--view", "calls", "--functions", "step"

TEST(a_program_that_confines_itself_is_read_without_a_forbidden_call)
{
    json_t *rows = watch_command(ARGS(STEPS, "--capture", "step(text)"),
                                 ARGS(program_build(BUSY, .flags = ARGS("-DCONFINED"))));
    assert_row(
        rows_matching(rows, "{'type':'call'}"),
        "[{'captured':{'text':'secret'}},{'captured':{'text':null}},{'captured':{'text':null}}]");
}

TEST(memory_that_vanishes_while_it_is_read_gives_null)
{
    json_t *rows = watch_command(ARGS(STEPS, "--capture", "step(text)"),
                                 ARGS(program_build(BUSY), "vanishing"));
    ck_assert_uint_eq(rows_count(rows, "{'captured':{'text':'here'}}") +
                          rows_count(rows, "{'captured':{'text':null}}"),
                      20000);
}

static const struct sandbox {
    const char *mode; /* "under" a filter from its start, or else it adds one while traced. */
    const char *action;
    const char *flag;
    bool is_attached;
    bool has_all_values;
} SANDBOXES[] = {
    {"sandboxed", NULL, "-g", false, true},    {"sandboxed", NULL, "-static", false, true},
    {"sandboxed", "allow", "-g", false, true}, {"sandboxed", "refuse", "-g", false, false},
    {"sandboxed", "kill", "-g", false, false}, {"sandboxed", "kill", "-DRAW", false, false},
    {"under", "allow", "-g", false, true},     {"under", "kill", "-g", false, false},
    {"sandboxed", NULL, "-g", true, true},     {"sandboxed", "kill", "-g", true, false},
    {"under", "allow", "-g", true, true},      {"under", "kill", "-g", true, false},
};

TEST_EACH(a_program_with_threads_is_read_as_far_as_its_filter_makes_that_safe, SANDBOXES)
{
    const struct sandbox *sandbox = &SANDBOXES[_i];
    if (sandbox->is_attached && strcmp(sandbox->mode, "under") == 0)
        test_require_root();
    daemon_start(NULL);
    const char *path = program_build(BUSY, .gcc = true, .without_producer = sandbox->is_attached,
                                     .flags = ARGS(sandbox->flag));
    struct process *program =
        process_start((struct process_options){.argv = ARGS(path, sandbox->mode, sandbox->action),
                                               .env = ARGS(WATCH_WAIT, "XRAYD_CAPTURE=1")});
    process_wait_line(program, "ready");
    struct process *viewer =
        watch_start(ARGS(STEPS, "--capture", "step", "--pid", test_format("%d", program->pid)));
    process_expect_exit(program, 0);
    json_t *rows = process_rows(process_finish(viewer));
    rows_only(rows, "{'captured':{'number':-1,'text':'stack'}}");
    rows_only(rows, sandbox->has_all_values ? "{'captured':{'number':-2,'text':'static'}}"
                                            : "{'captured':{'number':-2,'text':null}}");
}

TEST(captures_come_and_go_without_costing_another_subscriber_a_record)
{
    daemon_start(NULL);
    struct process *plain = watch_start(ARGS(STEPS));
    struct process *program = process_start((struct process_options){
        .argv = ARGS(program_build(BUSY), "steady"), .env = ARGS(WATCH_WAIT, "XRAYD_CAPTURE=1")});
    process_wait_row(plain, "{'type':'call'}");
    for (int round = 0; round < 8; round++) {
        struct process *viewer = watch_start(
            ARGS(STEPS, "--capture", round % 2 ? "step" : "step(return, text, number)"));
        /* Each of the two threads may be inside a call at the start. */
        for (int i = 0, running = 0; i < 50; i++) {
            json_t *values =
                json_object_get(process_wait_row(viewer, "{'type':'call'}"), "captured");
            if (!json_is_integer(json_object_get(values, "number")) && running++ < 2)
                continue;
            ck_assert_int_eq(row_int(values, "return"), 2 * row_int(values, "number") + 1);
            ck_assert_int_eq(strtol(row_text(values, "text"), NULL, 10), row_int(values, "number"));
        }
        process_stop(viewer);
    }
    process_expect_exit(program, 0);
    json_t *rows = watch_to_end(plain, program->pid);
    ck_assert_uint_gt(rows_count(rows, "{'end':'return'}"), 0);
    ck_assert_uint_eq(rows_count(rows, "{'end':'return'}"), rows_count(rows, "{'type':'call'}"));
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap'}"), 0);
}

TEST(a_process_that_lacks_the_function_is_not_spoken_of)
{
    daemon_start(NULL);
    struct process *program = process_start((struct process_options){
        .argv = ARGS(program_build(BUSY), "steady"), .env = ARGS(WATCH_WAIT, "XRAYD_CAPTURE=1")});
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps"), "busy"));
    struct process *viewer = watch_start(ARGS(STEPS, "--capture", "step"));
    process_wait_row(viewer, "{'type':'call'}");
    struct process *other = watch_spawn(program_build("explained.c"), "handle", "1");
    process_expect_exit(other, 0);
    process_expect_exit(program, 0);
    watch_to_end(viewer, program->pid);
    process_stop(viewer);
    ck_assert_str_eq(process_complaints(viewer), "");
}

static const struct {
    const char *permission;
    int32_t register_offset;
    const char *expected;
} DEMANDS[] = {
    {"XRAYD_CAPTURE=1", 8 * CAPTURE_RSI, "secre"},
    {"XRAYD_CAPTURE", 8 * CAPTURE_RSI, "not started with XRAYD_CAPTURE=1"},
    {"XRAYD_CAPTURE=1", 1 << 20, "plans are malformed"},
};

/* The key has one byte, so the text's start lies unbroken in the first note. */
TEST_EACH(the_producer_itself_refuses_a_daemon_that_asks_for_too_much, DEMANDS)
{
    struct {
        struct capture_plan plan;
        char key[8];
    } step = {{sizeof step, 1, .form = CAPTURE_TEXT, .key_bytes = 1, .fixed_length = 6,
               .value = {2, {DEMANDS[_i].register_offset, 0}}},
              "k"};
    struct buffer demand = {0};
    ingest_write(&demand, INGEST_CAPTURE, NULL, 0, &step, sizeof step);
    ingest_write(&demand, INGEST_PATCH,
                 &(struct ingest_patch){1, INGEST_PATCH_EVERYTHING, INGEST_PATCH_WAIT},
                 sizeof(struct ingest_patch), NULL, 0);

    const char *path = program_build(BUSY);
    int listener = socket_serve("ingest.sock", SOCK_STREAM);
    struct process *program = process_start((struct process_options){
        .argv = ARGS(path), .env = ARGS(WATCH_WAIT, DEMANDS[_i].permission)});
    struct peer *producer = peer_accept(listener);
    ck_assert(peer_write(producer, demand.data, demand.size));
    size_t size;
    const char *heard = peer_read_all(producer, &size);
    process_expect_exit(program, 0);
    ck_assert_ptr_nonnull(memmem(heard, size, DEMANDS[_i].expected, strlen(DEMANDS[_i].expected)));
    ck_assert_int_eq(memmem(heard, size, "secre", 5) != NULL, _i == 0);
    buffer_release(&demand);
}

TEST(a_process_that_is_attached_to_gives_values_with_no_setting)
{
    struct process *program = spawn(program_build(BUSY, .without_producer = true), "steady");
    WAIT_UNTIL(
        strstr(file_read(test_format("/proc/%d/status", program->pid), NULL), "Threads:\t3"));
    struct process *viewer =
        watch_start(ARGS(STEPS, "--capture", "step", "--pid", test_format("%d", program->pid)));
    json_t *values = json_object_get(process_wait_row(viewer, "{'type':'call'}"), "captured");
    ck_assert_int_eq(strtol(row_text(values, "text"), NULL, 10), row_int(values, "number"));
    process_expect_exit(program, 0);
}

/* For each line of input, a new worker makes two calls. */
static const char FORKER[] =
    "#include <stdio.h>\n"
    "#include <sys/wait.h>\n"
    "#include <unistd.h>\n"
    "__attribute__((noipa)) int lock(int id) { return id; }\n"
    "__attribute__((noipa)) int query(const char *sql) { return *sql; }\n"
    "int main(void) {\n"
    "    while (puts(\"ready\"), fflush(stdout), getchar() != EOF)\n"
    "        fork() ? (void)wait(NULL) : _exit(lock(7) + query(\"select\"));\n"
    "}\n";

/* The page faults of its children, which are the processes that read debug information. */
static const char *reading_done(const struct process *daemon)
{
    return output_of("cut", "-d ", "-f11", test_format("/proc/%d/stat", daemon->pid));
}

TEST(debug_information_is_read_once_for_each_view_and_not_for_each_worker)
{
    file_write_text("forker.c", FORKER);
    struct process *daemon = daemon_start(NULL);
    struct process *server = process_start(
        (struct process_options){.argv = ARGS(program_build(scratch_path("forker.c"), .gcc = true)),
                                 .env = ARGS(WATCH_WAIT, "XRAYD_CAPTURE=1")});
    process_wait_line(server, "ready");
    struct process *first = watch_start(ARGS("--view", "calls", "--capture", "query(sql)"));
    struct process *second = watch_start(ARGS("--view", "calls", "--capture", "lock(id)"));
    const char *before = NULL;
    for (int worker = 0; worker < 5; worker++) {
        process_write_text(server, "\n");
        assert_row(process_wait_row(first, "{'type':'call','function':'query'}"),
                   "{'captured':{'sql':'select'}}");
        assert_row(process_wait_row(second, "{'type':'call','function':'lock'}"),
                   "{'captured':{'id':7}}");
        before = before ? before : reading_done(daemon);
    }
    ck_assert_str_eq(reading_done(daemon), before);
}
