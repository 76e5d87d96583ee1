/* Programs from gcc, clang and rustc, with no XRay runtime, are traced with exact counts. */
#include <string.h>

#include "proto/filter/filter.h"
#include "support/scenario.h"

/* Runs a command of the shell, in which $GCC, $CLANG and their _LIBS are what pkg-config gives. */
static struct process *shell(const char *command)
{
    const char *script = test_format("export PKG_CONFIG_PATH='%s' &&"
                                     "GCC=$(pkg-config --cflags xrayd-gcc) &&"
                                     "GCC_LIBS=$(pkg-config --libs xrayd-gcc) &&"
                                     "CLANG=$(pkg-config --cflags xrayd-clang) &&"
                                     "CLANG_LIBS=$(pkg-config --libs xrayd-clang) && %s",
                                     build_path("lib/pkgconfig"), command);
    return run("sh", "-c", script, source_path("tests/programs/compilers"));
}

#define must(...) process_expect_exit(shell(test_format(__VA_ARGS__)), 0)

static int64_t calls_of(const json_t *rows, const char *function)
{
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        count += glob_matches(function, row_text(json_array_get(rows, i), "function"));
    return count;
}

/*
 * The program prints its result, and how often its functions ran. It must print the same when it is
 * traced, the counts must be the trace's, and xrayctl must have nothing to say. Gives the calls.
 */
static json_t *trace_and_compare(const char *program)
{
    struct process *alone = process_expect_exit(spawn(program), 0);
    struct process *traced =
        spawn("xrayctl", "subscribe", "--view", "calls", "--format", "json", "--", program);
    ck_assert_str_eq(process_complaints(process_expect_exit(traced, 0)), process_output(alone));

    json_t *calls = rows_matching(process_rows(traced), "{'type':'call'}");
    json_t *expected = process_rows(alone);
    ck_assert_uint_ge(json_array_size(expected), 3);
    for (size_t i = 1; i < json_array_size(expected); i++) {
        const json_t *row = json_array_get(expected, i);
        int64_t count = calls_of(calls, row_text(row, "function"));
        ck_assert_msg(count == row_int(row, "count"), "traced %ld of %s", count, row_dump(row));
    }
    return calls;
}

static void check_shapes(const char *program)
{
    json_t *calls = trace_and_compare(program);
    ck_assert_uint_eq(rows_count(calls, "{'end':'return'}") +
                          rows_count(calls, "{'end':'tail-call'}"),
                      json_array_size(calls));
    ck_assert_int_eq(calls_of(calls, "left_out") + calls_of(calls, "naked_return"), 0);
    ck_assert_int_eq(calls_of(rows_matching(calls, "{'end':'return'}"), "inline_assembly"), 100);
    ck_assert_int_eq(calls_of(rows_matching(calls, "{'events':[{'data':'last'}]}"), "logs_last"),
                     1);
}

static const char *const GCC_FLAGS[] = {
    "-O0",
    "-Og -g",
    "-O1 -pipe",
    "-O2 -g -fcf-protection",
    "-O3 -fno-plt -fstack-protector-all",
    "-Os -no-pie -fno-pie",
    "-Oz -static",
    "-Ofast -static-pie",
    "-O2 -flto -pipe",
    "-O2 -flto=auto -flto-partition=max",
    "-O2 -masm=intel -fverbose-asm -save-temps",
    "-O2 -mtune=k8 -mcmodel=medium -mharden-sls=all",
    "-O2 -mindirect-branch=thunk-inline -fcf-protection=none",
    "-O1 -fsanitize=address,undefined",
    "-O2 -ffunction-sections -Wl,--gc-sections",
    "-O2 -ffunction-sections -Wl,--gc-sections -fuse-ld=gold",
    "-O2 -ffunction-sections -Wl,--gc-sections -fuse-ld=lld",
};

TEST_EACH(gcc_counts_every_call_of_c, GCC_FLAGS)
{
    const char *flags = GCC_FLAGS[_i];
    struct process *build = must("gcc %s $GCC -c \"$0/shapes.c\" && "
                                 "gcc %s shapes.o $GCC_LIBS -o shapes",
                                 flags, flags);
    ck_assert_str_eq(process_complaints(build), "");
    check_shapes("./shapes");
}

TEST(an_exit_in_a_cold_part_ends_its_function)
{
    const char *program = program_build("compilers/shapes.c", .gcc = true);
    assert_contains(output_of("nm", program), " split.cold\n");
    json_t *calls = trace_and_compare(program);
    ck_assert_uint_eq(rows_count(calls, "{'function':'split','end':'return'}"), 90);
    ck_assert_uint_eq(rows_count(calls, "{'function':'split','end':'tail-call'}"), 10);
}

TEST(gccs_idle_sleds_are_no_ops_and_its_map_is_llvms)
{
    const char *program = program_build("hello.c", .gcc = true);
    assert_contains(output_of("objdump", "--disassemble=greet", "--insn-width=11", program),
                    "66 66 66 0f 1f 84 a9 00 00 00 00");
    assert_contains(output_of("llvm-xray-19", "extract", "--symbolize", program),
                    "kind: function-enter, always-instrument: false, function-name: greet");
}

static const char *const CXX_FLAGS[] = {"-O0", "-O2 -fcf-protection", "-Os -flto",
                                        "-O2 -fuse-ld=lld -ffunction-sections -Wl,--gc-sections"};

/* The second file has copies of the inline functions, whose sleds the linker must discard. */
TEST_EACH(gcc_counts_every_call_of_cxx, CXX_FLAGS)
{
    must("g++ %1$s $GCC -Dmain=unused -c \"$0/classes.cc\" -o copy.o && "
         "g++ %1$s $GCC \"$0/classes.cc\" copy.o $GCC_LIBS -o classes",
         CXX_FLAGS[_i]);
    json_t *calls = trace_and_compare("./classes");
    ck_assert_uint_eq(rows_count(calls, "{'function':'thrower(int)','end':'unwound'}"), 25);
    ck_assert_uint_eq(rows_count(calls, "{'end':'unwound'}"), 25);
}

static const struct {
    const char *command, *message;
} REFUSED[] = {
    {"gcc $GCC -c a.c -m32", "only 64-bit"},
    {"gcc $GCC -c a.c -pg", "cannot be combined with -p, -pg"},
    {"gcc $GCC -c a.c -fno-pie -mnop-mcount", "-mnop-mcount"},
    {"gcc $GCC -c a.c -mcmodel=large", "not work with -mcmodel=large"},
    {"gcc $GCC -c a.c -fsplit-stack", "not work with -fsplit-stack"},
    {"gcc $GCC -c a.c -mfunction-return=thunk", "not work with -mfunction-return"},
    {"gcc $GCC -c a.c -flto && gcc a.o", "with -flto, link with"},
    {"gcc $GCC -S a.c && gcc a.s $GCC_LIBS", "xrayd_gcc_entry_marker"},
    {"clang-19 $GCC -c a.c", "unknown argument"},
    {"gcc $CLANG -c a.c", "unrecognized command-line option"},
};

TEST_EACH(what_would_give_no_sleds_stops_the_build, REFUSED)
{
    file_write_text("a.c", "int main(void) { return 0; }\n");
    assert_contains(process_errors(process_expect_exit(shell(REFUSED[_i].command), 1)),
                    REFUSED[_i].message);
}

TEST(gccs_flags_leave_assembly_files_and_empty_files_alone)
{
    file_write_text("a.S", ".globl f\n.type f, @function\nf:\n\tcall f\n\tret\n");
    file_write_text("b.c", "");
    must("gcc $GCC -c a.S b.c && gcc -c a.S -o plain.o && cmp a.o plain.o");
}

static const char *const CLANG_BUILDS[] = {"clang-14 -O0", "clang-14 -Os", "clang-19 -O2 -flto",
                                           "clang-19 -O1 -fsanitize=address", "clang-22 -O3"};

TEST_EACH(clang_counts_every_call_with_no_runtime, CLANG_BUILDS)
{
    must("%s -Werror $CLANG \"$0/shapes.c\" $CLANG_LIBS -o shapes", CLANG_BUILDS[_i]);
    assert_lacks(output_of("nm", "shapes"), "__xray_patch");
    check_shapes("./shapes");
}

static const char *const RUST_FLAGS[] = {"-Copt-level=0", "-Copt-level=3", "-Copt-level=z",
                                         "-Csymbol-mangling-version=v0"};

TEST_EACH(rustc_counts_every_call_with_one_flag, RUST_FLAGS)
{
    json_t *calls = trace_and_compare(program_build("compilers/tasks.rs", .without_producer = true,
                                                    .flags = ARGS(RUST_FLAGS[_i])));
    ck_assert_int_eq(calls_of(rows_matching(calls, "{'end':'unwound'}"), "tasks::check"), 8);
}

TEST(a_rust_program_can_link_the_producer)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe", "--view", "calls", "--functions",
                                   "tasks::work", "--count", "2", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    process_start((struct process_options){.argv = ARGS(program_build("compilers/tasks.rs")),
                                           .env = ARGS("XRAYD_WAIT=1")});
    json_t *rows = process_rows(process_expect_exit(viewer, 0));
    ck_assert_int_eq(calls_of(rows_matching(rows, "{'type':'call'}"), "tasks::work"), 2);
}

static const char *const LIBRARY_BUILDS[] = {"gcc -O2 $GCC", "gcc -O2 -flto $GCC",
                                             "clang-14 -O2 $CLANG", "clang-19 -O2 $CLANG",
                                             "clang-22 -O2 $CLANG"};

/* All of shapes.c, main too, is in the library. The executable has no sleds, and no producer. */
TEST_EACH(a_shared_library_is_traced_under_a_plain_executable, LIBRARY_BUILDS)
{
    file_write_text("a.c", "int shapes(void); int main(void) { return shapes(); }\n");
    must("%s -shared -fPIC -Wl,-z,text -Dmain=shapes \"$0/shapes.c\" $CLANG_LIBS -o libshapes.so &&"
         "gcc a.c ./libshapes.so",
         LIBRARY_BUILDS[_i]);
    check_shapes("./a.out");
}

TEST(an_executable_gets_its_own_producer_beside_a_library_that_has_a_copy)
{
    file_write_text("a.c", "int shapes(void); int main(void) { return shapes(); }\n");
    must("gcc $GCC -shared -fPIC -Dmain=shapes \"$0/shapes.c\" $GCC_LIBS -o libshapes.so &&"
         "gcc a.c ./libshapes.so $GCC_LIBS $GCC_LIBS");
    assert_contains(output_of("nm", "a.out"), " T xrayd_event\n");
    check_shapes("./a.out");
}

static const char *const HOST_FLAGS[] = {"", "$GCC $GCC_LIBS"};

TEST_EACH(a_plugin_is_traced_and_logs_events_from_dlopen, HOST_FLAGS)
{
    must("gcc -O2 $GCC -shared -fPIC -Dmain=plugin \"$0/shapes.c\" $GCC_LIBS -o 1.so &&"
         "gcc \"$0/loader.c\" %s -o loader && echo 1 > plugins",
         HOST_FLAGS[_i]);
    check_shapes("./loader");
}

TEST(plugins_from_all_three_compilers_are_traced_at_once)
{
    enum { PLUGINS = 300 };
    program_require_rustc();
    file_write_text("g.c", "int plugin(void) { return 0; }\n");
    file_write_text("r.rs", "#[no_mangle] pub extern \"C\" fn plugin() -> i32 { 0 }\n");
    must("gcc $GCC -shared -fPIC g.c -o 0.in && clang-14 $CLANG -shared -fPIC g.c -o 1.in &&"
         "RUSTC_BOOTSTRAP=1 rustc -Zinstrument-xray=always -Cstrip=debuginfo --crate-type=cdylib "
         "r.rs -o 2.in && gcc \"$0/loader.c\" -o loader && echo %d > plugins &&"
         "for i in $(seq $(cat plugins)); do cp $((i %% 3)).in $i.so; done",
         PLUGINS);
    struct process *account = spawn("xrayctl", "account", "--format", "json", "--", "./loader");
    ck_assert_str_eq(process_complaints(process_expect_exit(account, 0)), "");
    rows_only(process_rows(account), test_format("{'function':'plugin','count':%d}", PLUGINS));
}
