/* The traced program behaves as it would untraced, and is traced whatever it does. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/refusal.h"
#include "support/scenario.h"
#include "support/watch.h"

static const char *harm_program(void)
{
    return program_build("producer/harm.c");
}

static struct process *harm_start(const char *mode, void (*before_exec)(void))
{
    return process_start((struct process_options){
        .argv = ARGS(harm_program(), mode), .env = ARGS(WATCH_WAIT), .before_exec = before_exec});
}

static const char *marks_of(const json_t *rows, int64_t pid)
{
    return rows_column(rows, test_format("{'kind':'function-enter-arg','pid':%d}", (int)pid),
                       "args");
}

static const bool PRELOADED[] = {false, true};

TEST_EACH(vector_arguments_and_errno_survive, PRELOADED)
{
    if (!__builtin_cpu_supports("avx2"))
        test_skip("the processor has no AVX2");
    /* With AVX-512, glibc's routines would leave the registers alone anyway. */
    const char *tunables = "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW";
    const char *path = program_build(
        "producer/harm.c", .without_producer = PRELOADED[_i],
        .flags = PRELOADED[_i] ? ARGS("-I", source_path("client/producer/include")) : NULL);
    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", "env", tunables, path, "registers");
    json_t *rows = process_rows(process_expect_exit(account, 0));
    ck_assert_uint_eq(rows_count(rows, "{'type':'function','count':60000}"), 2);
}

TEST(registers_that_another_calling_convention_preserves_survive)
{
    json_t *rows = watch_command(ARGS("--view", "calls"), ARGS(harm_program(), "conventions"));
    ck_assert_uint_eq(rows_count(rows, "{'function':'multiply'}"), 1000);
}

static const bool PIE[] = {false, true};

TEST_EACH(every_register_flag_and_the_red_zone_survive_every_kind_of_sled, PIE)
{
    const char *path = program_build("producer/registers.c", .without_producer = !PIE[_i],
                                     .flags = PIE[_i] ? NULL : ARGS("-no-pie"));
    json_t *rows = process_rows(
        process_expect_exit(spawn("xrayctl", "account", "--format", "json", "--", path), 0));
    ck_assert_uint_eq(rows_count(rows, "{'type':'function','count':3000}"), 4);
    /* Its own calls, the tail calls, and half of the conditional ones. */
    ck_assert_str_eq(rows_column(rows, "{'function':'returns'}", "count"), "7500");
    rows = watch_command(ARGS("--filter", "data == \"\""), ARGS(path));
    ck_assert_uint_eq(rows_count(rows, "{'kind':'custom-event'}"), 3000);
    ck_assert_uint_eq(rows_count(rows, "{'kind':'typed-event'}"), 3000);
}

TEST(an_event_with_a_small_number_for_a_pointer_is_counted_as_lost)
{
    json_t *rows = watch_command(NULL, ARGS(harm_program(), "type_for_pointer"));
    assert_row(rows_matching(rows, "{'type':'gap'}"), "[{'lost':1}]");
}

TEST(the_library_uses_no_vector_register_and_little_of_libc)
{
    const char *library = build_path("lib/xrayd/libxrayd-preload.so");
    /* None of these allocates, and none is newer than the manual says. */
    ck_assert_str_eq(
        output_of("sh", "-c", "nm -Du \"$0\" | awk '$1 == \"U\" { print $2 }'", library),
        "__errno_location@GLIBC_2.2.5\n__libc_single_threaded@GLIBC_2.32\n"
        "__register_atfork@GLIBC_2.3.2\ngetauxval@GLIBC_2.16\n"
        "makecontext@GLIBC_2.2.5\npthread_key_create@GLIBC_2.34\n"
        "pthread_key_delete@GLIBC_2.34\npthread_setspecific@GLIBC_2.34\n");
    const char *code = output_of("objdump", "-d", library);
    assert_contains(code, "rdtsc");
    /* Capturing copies them to memory, which changes none. */
    for (const char *at = code; (at = strstr(at, "%xmm")); at++)
        ck_assert_msg(strncmp(at - strlen("movups "), "movups ", strlen("movups ")) == 0 &&
                          at[strlen("%xmm0,")] != '%',
                      "%.60s", at - 30);
}

TEST(records_of_signal_handlers_arrive_even_if_they_interrupt_a_record)
{
    struct process *account =
        spawn("xrayctl", "account", "--format", "json", "--", harm_program(), "signals");
    json_t *rows = process_rows(process_expect_exit(account, 0));
    json_t *made = row_parse(process_errors(account));
    ck_assert_int_gt(row_int(made, "on_alarm"), 0);
    const char *function;
    json_t *count;
    json_object_foreach (made, function, count)
        ck_assert_str_eq(rows_column(rows, test_format("{'function':'%s'}", function), "count"),
                         row_dump(count));
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap'}"), 0);
}

TEST(recording_goes_on_after_a_signal_handler_jumps_out_of_a_record)
{
    json_t *rows = watch_command(ARGS("--filter", "function == \"mark\""),
                                 ARGS(harm_program(), "signals_that_jump"));
    ck_assert_uint_eq(rows_count(rows, "{'function':'mark'}"), 2);
}

TEST(the_library_takes_no_signal_and_installs_no_handler)
{
    daemon_start(NULL);
    struct process *viewer = watch_start(NULL);
    struct process *program = harm_start("blocked_signal", NULL);
    process_wait_row(viewer, "{'function':'tick'}");
    process_expect_exit(program, 0);
}

TEST(an_instrumented_allocator_is_not_reentered_even_at_fork)
{
    json_t *rows = watch_command(NULL, ARGS(program_build("producer/allocator.c")));
    ck_assert_uint_ge(rows_count(rows, "{'function':'take','kind':'function-exit'}"), 500);
    ck_assert_uint_eq(rows_count(rows, "{'state':'exited'}"), 4);
}

TEST(a_forked_child_is_traced_under_its_own_pid)
{
    json_t *rows = watch_command(NULL, ARGS(harm_program(), "forks"));
    int64_t parent = row_int(json_array_get(rows_matching(rows, "{'args':[1]}"), 0), "pid");
    int64_t child = row_int(json_array_get(rows_matching(rows, "{'args':[2]}"), 0), "pid");
    ck_assert_str_eq(marks_of(rows, parent), "[1] [3]");
    ck_assert_str_eq(marks_of(rows, child), "[2]");
    ck_assert_uint_eq(rows_count(rows, test_format("{'function':'mark','tid':%d}", (int)child)), 2);
}

TEST(a_child_made_without_fork_handlers_runs_untraced_and_is_named)
{
    struct process *viewer = process_expect_exit(
        spawn("xrayctl", "subscribe", "--format", "json", "--", harm_program(), "raw_fork"), 0);
    ck_assert_str_eq(rows_column(process_rows(viewer), "{'kind':'function-enter-arg'}", "args"),
                     "[1] [3]");
    assert_contains(process_errors(viewer), "is not traced: it was made without");
}

TEST(the_calls_of_a_child_of_vfork_are_not_the_parents)
{
    json_t *rows = watch_command(NULL, ARGS(harm_program(), "vforks"));
    ck_assert_uint_eq(rows_count(rows, "{'args':[1]}"), 100);
    ck_assert_uint_eq(rows_count(rows, "{'args':[2]}"), 0);
}

TEST(a_signal_handler_may_fork_in_the_middle_of_a_record)
{
    process_expect_exit(
        spawn("xrayctl", "account", "--", harm_program(), "forks_in_signal_handler"), 0);
}

TEST(code_that_the_program_made_writable_stays_so)
{
    daemon_start(NULL);
    struct process *program = harm_start("writes_its_code", NULL);
    process_wait_line(program, "writable");
    WAIT_UNTIL(daemon_counter("producers") == 1);
    struct process *viewer = watch_start(NULL);
    process_write_text(program, "\n");
    process_wait_row(viewer, "{'function':'tick'}");
    process_expect_exit(program, 0);
}

TEST(the_sender_keeps_no_process_alive_and_leaves_its_exit_status)
{
    process_expect_exit(spawn(harm_program(), "ends_its_only_thread"), 7);
}

TEST(tracing_ends_before_a_program_makes_reading_the_tsc_fatal)
{
    struct process *account = spawn("xrayctl", "account", "--", harm_program(), "forbids_the_tsc");
    assert_contains(process_errors(process_expect_exit(account, 0)), "forbidden reading the TSC");
}

static void with_few_descriptors(void)
{
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32});
}

/* Children that waited for it, or left descriptors in flight, would never get through this. */
TEST(a_stopped_daemon_holds_up_no_child_and_is_sent_no_descriptor)
{
    enum { CHILDREN = 2 * WAIT_TIMEOUT_MS / 100, NOBODY = 65534 };
    output_of("install", "-m", "755", harm_program(), "harm");
    struct process *daemon = daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process *program = process_start(
        (struct process_options){.argv = ARGS("./harm", "forks_for_each_line"), .uid = NOBODY});
    WAIT_UNTIL(strstr(output_of("xrayctl", "functions", "--format", "json"), "\"patched\":true"));
    process_signal(daemon, SIGSTOP);
    for (int i = 0; i < CHILDREN; i++)
        process_write_text(program, "\n");
    process_expect_exit(program, 0);

    process_expect_exit(process_start((struct process_options){
                            .argv = ARGS("/usr/bin/python3", "-c",
                                         "import socket; a, b = socket.socketpair(); "
                                         "socket.send_fds(a, [b'x'], [0])"),
                            .uid = NOBODY,
                            .before_exec = with_few_descriptors}),
                        0);
    process_signal(daemon, SIGCONT);
    peer_close(peer);
}

static struct process *forker_start(bool is_linked)
{
    const char *path = program_build("producer/harm.c", .without_producer = !is_linked,
                                     .flags = ARGS("-I", source_path("client/producer/include")));
    struct process *program = spawn(path, "forks_for_each_line");
    process_wait_line(program, "ready");
    return program;
}

static const bool LINKED[] = {true, false};

TEST_EACH(a_child_is_traced_from_its_first_call_without_waiting_for_the_daemon, LINKED)
{
    enum { CHILDREN = 3 };
    struct process *daemon = daemon_start(NULL);
    struct process *program = forker_start(LINKED[_i]);
    struct process *viewer = watch_start(
        ARGS("--view", "calls", "--pid", test_format("%d", program->pid), "--children"));
    process_signal(daemon, SIGSTOP);
    for (int i = 0; i < CHILDREN; i++) {
        process_write_text(program, "\n");
        process_wait_line(program, "ready");
    }
    process_signal(daemon, SIGCONT);
    for (int i = 0; i < CHILDREN; i++)
        ck_assert_int_ne(row_int(process_wait_row(viewer, "{'function':'tick'}"), "pid"),
                         program->pid);
    process_expect_exit(program, 0);
}

TEST(both_sides_of_an_exec_are_traced)
{
    json_t *rows = watch_command(NULL, ARGS(harm_program(), "execs"));
    ck_assert_uint_eq(rows_count(rows, "{'function':'mark','args':[1]}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'function':'mark','args':[2]}"), 1);
}

/* As on a kernel before 5.9. */
static void without_close_range(void)
{
    refuse_system_call(SYS_close_range, 0, 0, ENOSYS);
}

static void (*const KERNELS[])(void) = {NULL, without_close_range};

TEST_EACH(a_program_that_reuses_every_descriptor_gets_no_trace_bytes_and_is_traced, KERNELS)
{
    daemon_start(NULL);
    struct process *viewer = watch_start(NULL);
    struct process *program = harm_start("descriptors", KERNELS[_i]);
    process_write_text(program, "\n\n");
    process_wait_row(viewer, "{'function':'tick'}");
    process_expect_exit(program, 0);
    assert_row(process_wait_row(viewer, "{'state':'exited'}"), "{'name':'harm'}");
}

TEST(a_process_whose_main_thread_exits_ends_with_its_last_thread)
{
    ck_assert_str_eq(output_of(harm_program(), "main_thread_exits"), "flushed at exit\n");

    daemon_start(NULL);
    struct process *viewer = watch_start(NULL);
    struct process *program = process_expect_exit(harm_start("main_thread_exits", NULL), 0);
    ck_assert_str_eq(process_output(program), "flushed at exit\n");
    json_t *rows = watch_to_end(viewer, program->pid);
    ck_assert_uint_eq(rows_count(rows, "{'kind':'function-exit'}"), 2);
    ck_assert_uint_eq(rows_count(rows, "{'state':'exited'}"), 1);
}

static const struct {
    const char *variable;
    int status;
} DEATHS[] = {
    {"DIE_BY=SIGKILL", 128 + SIGKILL}, {"DIE_BY=SIGSEGV", 128 + SIGSEGV}, {"DIE_BY=_exit", 3}};

TEST_EACH(the_last_records_and_the_open_calls_of_a_dead_process_arrive, DEATHS)
{
    daemon_start(NULL);
    struct process *viewer = watch_start(ARGS("--view", "calls"));
    struct process *program =
        process_start((struct process_options){.argv = ARGS(harm_program(), "crashes"),
                                               .env = ARGS(DEATHS[_i].variable, WATCH_WAIT),
                                               .may_crash = true});
    process_expect_exit(program, DEATHS[_i].status);

    json_t *rows = watch_to_end(viewer, program->pid);
    ck_assert_uint_eq(rows_count(rows, "{'function':'tick','end':'return'}"), 1000);
    ck_assert_str_eq(rows_column(rows, "{'end':'open'}", "function"), "die crashes");
    ck_assert_uint_eq(rows_count(rows, "{'function':'die','events':[{'data':'last words'}]}"), 1);
    ck_assert_uint_eq(rows_count(rows, "{'state':'died'}"), 1);
}

static void limit_set(int resource, rlim_t value)
{
    if (setrlimit(resource, &(struct rlimit){value, value}) != 0)
        _exit(71);
}

static void with_little_address_space(void)
{
    limit_set(RLIMIT_AS, 128 << 20);
}

static void with_no_room_for_a_ring_file(void)
{
    limit_set(RLIMIT_FSIZE, 4096);
}

static void with_room_for_one_ring(void)
{
    limit_set(RLIMIT_FSIZE, 9 << 20);
}

static void (*const LIMITS[])(void) = {with_little_address_space, with_no_room_for_a_ring_file,
                                       with_room_for_one_ring};

TEST_EACH(a_process_with_tight_limits_is_traced, LIMITS)
{
    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    process_expect_exit(harm_start("main_thread_exits", LIMITS[_i]), 0);
    struct tally tally = watch_tally(peer);
    ck_assert_uint_eq(tally.delivered, 4);
    ck_assert(!tally.died);
}

/* As systemd's MemoryDenyWriteExecute= does. */
static void without_writable_code(void)
{
    refuse_system_call(SYS_mprotect, 2, PROT_EXEC, EPERM);
}

TEST(a_refusal_to_patch_is_explained_to_the_subscriber_and_not_to_the_program)
{
    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    struct process *program = harm_start("blocked_signal", without_writable_code);
    json_t *warning = peer_wait_frame(peer, "{'type':'warning','code':'patch-failed'}");
    assert_contains(row_text(warning, "message"), "MemoryDenyWriteExecute");
    ck_assert_str_eq(process_complaints(process_expect_exit(program, 0)), "");
}

/* With no /run/xrayd of the machine's in sight, which a set-uid program would turn to. */
static struct process *run_as_nobody_with_empty_run(const char *path)
{
    const char *script = "mount -t tmpfs none /run && exec setpriv --reuid=65534 --regid=65534 "
                         "--clear-groups env " WATCH_WAIT " \"$0\" count_threads";
    return run("unshare", "--mount", "sh", "-c", script, path);
}

TEST(a_set_uid_program_ignores_the_environment)
{
    test_require_root();
    struct statvfs volume;
    if (statvfs(".", &volume) != 0 || volume.f_flag & ST_NOSUID ||
        run("unshare", "--mount", "true")->status != 0)
        test_skip("it needs a mount namespace, and a scratch folder that honours set-uid");
    output_of("install", "-m", "755", harm_program(), "plain");
    output_of("install", "-m", "4755", "-o", "65533", harm_program(), "privileged");
    daemon_start(NULL);
    struct process *viewer = watch_start(NULL);

    process_expect_exit(run_as_nobody_with_empty_run("./privileged"), 0);
    process_expect_exit(run_as_nobody_with_empty_run("./plain"), 0);
    assert_row(process_wait_row(viewer, "{'type':'process'}"), "{'name':'plain'}");
}

TEST(threads_share_the_producer_without_a_data_race)
{
    /* The program starts the sender in a way that the sanitizer can follow. It cannot follow writes
     * to code. */
    const char *script =
        "mkdir producer && cd producer && ln -s \"$0\"/client/producer/[brs]* . && "
        "ln -s \"$0\"/client/producer/arch/x86_64 arch && "
        "clang-19 -c -D_GNU_SOURCE -I.. -I\"$0\" sleds/code.c && "
        "clang-19 code.o -gline-tables-only -w -fsanitize=thread -D_GNU_SOURCE "
        "-DXRAYD_VERSION='\"\"' -I.. -I\"$0\" -I\"$0\"/client/producer/include -o \"$1\" "
        "$(ls */*.[cS] | grep -v -e preloaded -e attached -e strings -e /code.c -e clone.S) "
        "\"$0\"/proto/base/elf_view.c \"$0\"/proto/base/seccomp_filter.c "
        "\"$0\"/tests/programs/producer/races.c";
    output_of("sh", "-c", script, source_path("."), scratch_path("races"));
    daemon_start(NULL);
    struct process *program = watch_spawn("./races");
    for (int round = 0; round < 5; round++) {
        struct peer *peer = peer_subscribe("{'op':'subscribe','filter':'event_type == 1'}");
        for (int frame = 0; frame < 8; frame++)
            peer_wait_frame(peer, "{'type':'records'}");
        peer_close(peer);
        WAIT_UNTIL(daemon_counter("subscribers") <= 1);
    }
    ck_assert_str_eq(process_complaints(process_expect_exit(program, 0)), "");
}
