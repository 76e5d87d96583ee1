/* Shared libraries, preloading, and executables that were linked or stripped in unusual ways. */
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

#define EXITS "{'kind':'function-exit'}"

/* Each gives its path in the scratch folder. */
static const char *plugin_copy(const char *name)
{
    const char *built = program_build("producer/plugin.c", .clang = 22, .without_producer = true,
                                      .flags = ARGS("-fxray-shared", "-shared", "-fPIC"));
    output_of("cp", built, name);
    return scratch_path(name);
}

static const char *host_program(bool preloaded)
{
    return program_build("producer/host.c", .clang = 22, .without_producer = preloaded,
                         .flags = ARGS("-fxray-shared", "-rdynamic"));
}

static struct process *preload_start(const char *const *command)
{
    const char *preload = test_format("LD_PRELOAD=%s", build_path("lib/xrayd/libxrayd-preload.so"));
    return process_start(
        (struct process_options){.argv = command, .env = ARGS(preload, WATCH_WAIT)});
}

static const bool PRELOADED[] = {false, true};

TEST_EACH(a_library_is_traced_from_its_constructor_when_it_is_loaded, PRELOADED)
{
    json_t *rows = watch_command(NULL, ARGS(host_program(PRELOADED[_i]), plugin_copy("a.so")));
    ck_assert_str_eq(rows_column(rows, EXITS, "function"),
                     "plugin_start plugin_helper plugin_work visit main");
}

TEST(a_library_that_is_there_from_the_start_is_traced)
{
    const char *preload = test_format("LD_PRELOAD=%s", plugin_copy("a.so"));
    json_t *rows = watch_command(NULL, ARGS("env", preload, host_program(false)));
    ck_assert_str_eq(rows_column(rows, EXITS, "function"), "plugin_helper plugin_work main");
}

TEST(a_chosen_function_of_a_library_is_patched_before_its_first_call)
{
    json_t *rows = watch_command(ARGS("--functions", "plugin_h*"),
                                 ARGS(host_program(false), plugin_copy("a.so")));
    ck_assert_str_eq(rows_column(rows, EXITS, "function"), "plugin_helper");
}

TEST(a_library_loaded_before_the_subscriber_and_since_replaced_keeps_its_names)
{
    daemon_start(NULL);
    struct process *host = process_start((struct process_options){
        .argv = ARGS(host_program(false), plugin_copy("a.so")), .env = ARGS("HOST_WAITS=1")});
    process_wait_line(host, "loaded");
    WAIT_UNTIL(strstr(output_of("xrayctl", "functions"), "plugin_work"));
    output_of("install", host_program(false), "a.so");

    struct process *viewer = watch_start(NULL);
    process_write_text(host, "\n");
    process_expect_exit(host, 0);
    ck_assert_str_eq(rows_column(watch_to_end(viewer, host->pid), EXITS, "function"),
                     "plugin_helper plugin_work visit main");
}

TEST(a_library_is_traced_whatever_its_name_and_namespace)
{
    const char *plugin = program_build("producer/plugin.c", .gcc = true, .without_producer = true,
                                       .flags = ARGS("-shared", "-fPIC"));
    output_of("cp", plugin, "a b");
    json_t *rows =
        watch_command(NULL, ARGS("env", "HOST_ISOLATES=1", host_program(false), "./a b", "./a b"));
    ck_assert_uint_eq(rows_count(rows, "{'function':'plugin_start','kind':'function-exit'}"), 2);
}

TEST(the_libraries_of_a_program_that_patchelf_has_changed_are_traced)
{
    output_of("cp", host_program(false), "host");
    output_of("sh", "-c",
              "patchelf --set-interpreter \"$(readlink -f /lib64/ld-linux-x86-64.so.2)\" host");
    output_of("patchelf", "--set-rpath", "/a/path/that/needs/a/new/segment", plugin_copy("a.so"));
    ck_assert_str_eq(rows_column(watch_command(NULL, ARGS("./host", "./a.so")), EXITS, "function"),
                     "plugin_start plugin_helper plugin_work visit main");
}

enum { LOADS = 20 };

TEST(a_library_can_be_loaded_more_often_than_there_are_object_numbers)
{
    const char *command[LOADS + 2] = {host_program(false), plugin_copy("a.so")};
    for (int i = 2; i <= LOADS; i++)
        command[i] = command[1];
    json_t *rows = watch_command(NULL, command);
    ck_assert_uint_eq(rows_count(rows, "{'function':'plugin_helper'}"), 2 * LOADS);
}

TEST_EACH(a_program_that_never_linked_the_library_is_traced_by_preloading, CLANG_VERSIONS)
{
    const char *path =
        program_build("producer/folded.c", .clang = CLANG_VERSIONS[_i], .without_producer = true,
                      .flags = _i == 0 ? ARGS("-no-pie") : ARGS("-Wl,--gc-sections"));
    json_t *rows =
        watch_command(ARGS("--functions", "chosen"), ARGS("sh", "-c", "\"$0\"; true", path));
    ck_assert_str_eq(rows_column(rows, EXITS, "function"), "chosen");
    ck_assert_str_eq(rows_column(rows, "{'type':'process'}", "name"), "folded folded");
}

TEST(preloading_adds_no_thread_to_a_program_that_is_linked_or_not_instrumented)
{
    const char *linked = program_build("producer/harm.c");
    ck_assert_str_eq(process_output(process_finish(preload_start(ARGS(linked, "count_threads")))),
                     "2 threads\n");
    struct process *plain = preload_start(ARGS("grep", "Threads", "/proc/self/status"));
    ck_assert_str_eq(process_output(process_finish(plain)), "Threads:\t1\n");
}

TEST(a_stripped_program_is_traced_by_preloading)
{
    output_of("strip", "-o", "stripped",
              program_build("producer/folded.c", .without_producer = true));
    daemon_start(NULL);
    struct peer *peer = peer_subscribe("{'op':'subscribe'}");
    process_expect_exit(preload_start(ARGS("./stripped")), 0);
    ck_assert_uint_eq(watch_tally(peer).delivered, 10);
}

static const char *const DEBUG_FILES[] = {"app.debug", ".debug/app.debug"};

TEST_EACH(a_stripped_program_is_named_from_the_debug_file_beside_it, DEBUG_FILES)
{
    const char *built = program_build("producer/folded.c");
    output_of("mkdir", ".debug");
    output_of("objcopy", "--only-keep-debug", built, DEBUG_FILES[_i]);
    output_of("objcopy", "--strip-all", "--add-gnu-debuglink", DEBUG_FILES[_i], built, "app");
    ck_assert_str_eq(rows_column(watch_command(NULL, ARGS("./app")), EXITS, "function"),
                     "twin_a twin_b chosen other main");
}

static const char *const LINKS[][4] = {
    {"-fuse-ld=gold", "-ffunction-sections", "-Wl,--icf=all"},
    {"-fuse-ld=lld", "-ffunction-sections", "-Wl,--gc-sections"},
    {"-flto", "-fuse-ld=gold"},
    {"-fno-xray-function-index", "-no-pie"},
    {"-static"},
};

TEST_EACH(the_chosen_function_is_the_one_patched_however_the_program_was_linked, LINKS)
{
    const char *path = program_build("producer/folded.c", .flags = LINKS[_i]);
    json_t *rows = watch_command(ARGS("--functions", "chosen", "--functions", "main"), ARGS(path));
    ck_assert_str_eq(rows_column(rows, "{'type':'record'}", "function"), "main chosen chosen main");
}
