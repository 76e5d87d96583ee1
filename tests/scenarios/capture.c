/* --capture, held to the values that the programs in tests/programs/capture pass. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "support/scenario.h"
#include "support/watch.h"

#define VALUES "capture/values.c"
#define CALLS "xrayctl", "subscribe", "--view", "calls", "--format", "json"

static const struct build {
    int clang; /* 0 for gcc. */
    const char *flags[3];
} BUILDS[] = {
    {14, {"-O0"}},
    {14, {"-O2"}},
    {19, {"-O0"}},
    {19, {"-O1", "-gdwarf-4"}},
    {19, {"-O2"}},
    {22, {"-O0"}},
    {22, {"-O2"}},
    {22, {"-Os", "-fdebug-types-section"}},
    {0, {"-O0"}},
    {0, {"-O2"}},
    {0, {"-O3", "-fcf-protection"}},
};

static struct process *capture(const char *program, const char *const *specs)
{
    const char **words = test_alloc(64 * sizeof *words);
    size_t count = 0;
    for (const char *const *word = ARGS(CALLS); *word; word++)
        words[count++] = *word;
    for (; *specs; specs++) {
        words[count++] = "--capture";
        words[count++] = *specs;
    }
    words[count++] = "--";
    words[count] = program;
    return process_expect_exit(process_start((struct process_options){.argv = words}), 0);
}

/* Of the first call whose function's name contains `part`. */
static json_t *captured_in(const json_t *rows, const char *part)
{
    json_t *calls = rows_matching(rows, "{'type':'call'}");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        if (strstr(row_text(call, "function"), part) && json_object_get(call, "captured"))
            return json_object_get(call, "captured");
    }
    test_fail("no call of %s has values in %s", part, row_dump(rows));
}

static void assert_captured(const json_t *rows, const char *part, const char *expected)
{
    json_t *captured = captured_in(rows, part);
    if (!json_equal(captured, row_parse(expected)))
        test_fail("%s: expected %s\ngot %s", part, expected, row_dump(captured));
}

static void assert_right_or_null(const json_t *rows, const char *part, const char *truth)
{
    json_t *captured = captured_in(rows, part), *expected = row_parse(truth), *value;
    const char *key;
    json_object_foreach (expected, key, value) {
        json_t *got = json_object_get(captured, key);
        if (!json_is_null(got) && !json_equal(got, value))
            test_fail("%s: expected %s, or nulls\ngot %s", part, truth, row_dump(captured));
    }
}

static void assert_c_values(const char *program, bool is_optimised)
{
    json_t *rows = process_rows(capture(
        program,
        ARGS("integers", "reals", "changes_first", "takes_address", "rewritten", "local",
             "serve(request->id, request->path, request->next->path, request->next->next->id)",
             "serve(request->method, request->grid[1][2], request->ready, request->level)",
             "serve(request->colour, request->next->colour, request->ratio, names[0], return)",
             "serve(request->uri, request->uri.data:string, request->cookie:string)",
             "by_value(mixed.count, mixed.share, mixed.weight, large.b, text, last, return.a)",
             "small_result(return.count, return.share, return.weight)")));
    assert_captured(rows, "integers",
                    "{'tiny':-5,'small':65535,'plain':-70000,'huge':9223372036854775807,"
                    "'flag':true,'colour':'INFRARED','seventh':7000000000,'eighth':-8,"
                    "'return':6999999992}");
    assert_captured(rows, "reals",
                    "{'narrow':0.1,'between':4,'plain':-2.5,'wide':1.25,'return':-5}");
    assert_captured(rows, "serve",
                    "{'request->id':1,'request->path':'/first','request->next->path':'/second',"
                    "'request->next->next->id':null,'request->method':'PROPFIND',"
                    "'request->grid[1][2]':-6,'request->ready':1,'request->level':-3,"
                    "'request->colour':'GREEN','request->next->colour':9,'request->ratio':0.1,"
                    "'names[0]':'zero','return':'one','request->uri':'/slow',"
                    "'request->uri.data:string':'/slow','request->cookie:string':'crumb'}");
    assert_captured(rows, "by_value",
                    "{'mixed.count':3,'mixed.share':0.25,'mixed.weight':9.5,'large.b':20,"
                    "'text':'/slow','last':44,'return.a':30}");
    assert_captured(rows, "small_result",
                    "{'return.count':6,'return.share':0.5,'return.weight':9}");
    assert_captured(rows, "takes_address", "{'kept':11,'other':12,'return':23}");

    const char *changed = "{'counter':10,'overwritten':20,'source':30,'return':11}";
    const char *rewritten = "{'unused':1,'constant':2,'real':40,'return':77}";
    assert_right_or_null(rows, "changes_first", changed);
    assert_right_or_null(rows, "rewritten", rewritten);
    assert_right_or_null(rows, "local", "{'return':42}");
    assert_row(captured_in(rows, "changes_first"), is_optimised ? "{'counter':10}" : changed);
    assert_row(captured_in(rows, "rewritten"), is_optimised ? "{'real':40}" : rewritten);
    assert_row(captured_in(rows, "local"), "{'value':14}");
}

TEST_EACH(every_c_type_is_read_at_every_level_of_optimisation, BUILDS)
{
    assert_c_values(program_build(VALUES, .clang = BUILDS[_i].clang, .gcc = !BUILDS[_i].clang,
                                  .flags = BUILDS[_i].flags),
                    strcmp(BUILDS[_i].flags[0], "-O0") != 0);
}

static void assert_cxx_values(const char *program)
{
    json_t *rows = process_rows(
        capture(program,
                ARGS("shop::Cart::Cart(slots)", "shop::Cart::add(item, note, code, amount, return)",
                     "shop::Cart::add(this->slots, this->serial, this->state, this->visits)",
                     "shop::Cart::add(this->owner->serial, this->shared->name)",
                     "shop::reopen(old.fd, flags, return.fd)", "shop::sum(arg0, arg1, return)",
                     "shop::fail")));
    assert_captured(rows, "Cart::Cart", "{'slots':3}");
    assert_captured(rows, "Cart::add",
                    "{'item':'tea','note':'a\\\\x00b','code':'ABC','amount':7,'return':'tea!',"
                    "'this->slots':3,'this->serial':41,'this->state':'closed','this->visits':12,"
                    "'this->owner->serial':41,"
                    "'this->shared->name':'a name that is too long to lie inside'}");
    assert_captured(rows, "reopen", "{'old.fd':4,'flags':16,'return.fd':20}");
    assert_captured(rows, "shop::sum", "{'arg0':1,'arg1':2,'return':3}");
    assert_captured(rows, "shop::fail", "{'code':9,'return':null}");
}

TEST_EACH(cxx_strings_references_and_classes_are_read, BUILDS)
{
    const char *const *flags = BUILDS[_i].flags;
    assert_cxx_values(program_build("capture/classes.cc", .clang = BUILDS[_i].clang,
                                    .gcc = !BUILDS[_i].clang,
                                    .flags = ARGS("-std=c++17", flags[0], flags[1])));
}

static const struct build CORNERS[] = {
    {0, {"-O0"}},
    {0, {"-O2", "-D_GLIBCXX_USE_CXX11_ABI=0"}},
    {19, {"-O0", "-D_GLIBCXX_USE_CXX11_ABI=0"}},
    {19, {"-O2"}},
    {14, {"-O0", "-stdlib=libc++"}},
    {14, {"-O2", "-stdlib=libc++"}},
};

TEST_EACH(every_string_virtual_bases_and_the_corners_of_the_abi_are_read, CORNERS)
{
    const struct build *build = &CORNERS[_i];
    json_t *rows = process_rows(
        capture(program_build("capture/corners.cc", .clang = build->clang, .gcc = !build->clang,
                              .flags = ARGS("-std=c++20", build->flags[0], build->flags[1])),
                ARGS("t_*(a, b)", "t_union(return.whole)", "t_unnamed_bits(return.f)",
                     "t_de*(return.v)", "flush(writer->fd, writer->path, stream.fd, stream.put)",
                     "route", "pool", "serve(fd, return.id)")));
    assert_right_or_null(rows, "t_union", "{'a':11,'b':22,'return.whole':33}");
    assert_right_or_null(rows, "t_unnamed_bits", "{'a':11,'b':22,'return.f':34.5}");
    assert_right_or_null(rows, "t_default_argument", "{'a':11,'b':22,'return.v':33}");
    assert_right_or_null(rows, "t_windows", "{'a':11,'b':22}");
    assert_captured(rows, "t_deleted_copy", "{'a':11,'b':22,'return.v':33}");
    assert_captured(rows, "flush",
                    "{'writer->fd':9,'writer->path':'/log','stream.fd':9,'stream.put':2}");
    assert_captured(rows, "route",
                    "{'brief':'/a','lengthy':'/a/path/that/is/too/long/to/be/inline','utf8':'é',"
                    "'view':'view','return':'/a!'}");
    assert_captured(rows, "pool(", "{'text':'pooled'}");

    /* The pieces of a coroutine have its name, and neither its arguments nor its result. */
    ck_assert_uint_eq(rows_count(rows, "{'captured':{'fd':11,'return.id':77}}"), 1);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *fd = json_object_get(json_object_get(json_array_get(rows, i), "captured"), "fd");
        ck_assert(!json_is_integer(fd) || json_integer_value(fd) == 11);
    }
}

#define ORDER "(order->items, order->price, order->customer->id)"

static const struct build OPTIMISERS[] = {
    {0, {"-O2"}}, {0, {"-O2", "-fipa-modref", "-fipa-pure-const"}}, {19, {"-O2"}}, {22, {"-O2"}}};

TEST_EACH(what_the_caller_did_not_store_or_pass_is_null, OPTIMISERS)
{
    const struct build *build = &OPTIMISERS[_i];
    struct process *viewer =
        capture(program_build("capture/unstored.c", .clang = build->clang, .gcc = !build->clang,
                              .flags = ARGS("-w", "-std=gnu11", build->flags[1], build->flags[2])),
                ARGS("slow" ORDER, "leaf" ORDER, "fills" ORDER, "shows" ORDER,
                     "last(range.from, range.to)", "scale(count, factor)"));
    json_t *rows = process_rows(viewer);
    const char *order = "{'order->items':1,'order->price':99,'order->customer->id':4711}";
    bool has_our_flags = _i == 0;
    for (const char *const *name = ARGS("slow", "leaf", "fills"); *name; name++)
        (has_our_flags ? assert_captured : assert_right_or_null)(rows, *name, order);
    if (!has_our_flags)
        assert_contains(process_errors(viewer), "need not have stored it");
    assert_row(captured_in(rows, "leaf"), "{'order->items':1}");
    assert_captured(rows, "shows", order);
    assert_right_or_null(rows, "last", "{'range.from':100,'range.to':200}");
    assert_right_or_null(rows, "scale", "{'count':4,'factor':1.5}");
}

static const char FORTRAN[] = "subroutine step(count, factor, list)\n"
                              "  integer :: count, list(3)\n"
                              "  real(8) :: factor\n"
                              "  if (count * factor * list(1) < 0) print *, list\n"
                              "end\n";
static const char *const LEVELS[] = {"-O0", "-O2"};

TEST_EACH(fortran_passes_by_reference, LEVELS)
{
    file_write_text("step.f90", FORTRAN);
    file_write_text("main.c",
                    "void step_(int *, double *, int *);\n"
                    "int main(void) { step_(&(int){4}, &(double){1.5}, (int[]){7, 8, 9}); }");
    output_of("gfortran", "-c", "-g", LEVELS[_i], "-B", build_path("lib/xrayd/gcc"), "-specs",
              build_path("lib/xrayd/gcc/sleds.specs"), "step.f90");
    json_t *rows = process_rows(capture(
        program_build(scratch_path("main.c"), .gcc = true, .flags = ARGS("step.o", "-lgfortran")),
        ARGS("step*(count, factor, list[1])")));
    assert_captured(rows, "step", "{'count':4,'factor':1.5,'list[1]':null}");
}

static const char *const RUST_LEVELS[] = {"-Copt-level=0", "-Copt-level=2"};

TEST_EACH(rust_strings_and_references_are_read, RUST_LEVELS)
{
    const char *program = program_build("capture/app.rs", .flags = ARGS(RUST_LEVELS[_i]));
    json_t *rows = process_rows(capture(
        program,
        ARGS("app::handle(name, delta, method, ready, share, last, return)",
             "app::handle(request.id, request.path, request.host)", "app::skips(second)",
             "app::owns",
             "app::page(limit, limit.Some, user.Some.id, shape, shape.Circle.radius, return)",
             "app::page(return.Ok, return.Err)")));
    assert_captured(rows, "::handle",
                    "{'name':'abc','delta':-4,'method':'Post','ready':true,'share':0.5,'last':99,"
                    "'return':23,'request.id':7,'request.path':'/index','request.host':'example'}");
    assert_captured(rows, "::skips", "{'second':2}");
    assert_captured(rows, "::owns", "{'text':'mine','count':200,'return':'done'}");
    assert_captured(
        rows, "::page",
        "{'limit':'Some(4711)','limit.Some':4711,'user.Some.id':7,'shape':'Circle(2.5)',"
        "'shape.Circle.radius':2.5,'return':'Err(Post)','return.Ok':null,"
        "'return.Err':'Post'}");
}

TEST(a_bad_pointer_gives_null_and_odd_text_stays_text)
{
    char start[256] = "";
    memset(start, 'x', sizeof start - 1);
    assert_captured(process_rows(capture(program_build(VALUES), ARGS("strings"))), "strings",
                    test_format("{'wild':null,'none':null,'at_edge':'edge','endless':null,"
                                "'odd':'\\\\xff\\u001b[2J\"é','lengthy':'%s…'}",
                                start));
    const char *text = output_of("xrayctl", "subscribe", "--view", "calls", "--capture",
                                 "strings(odd)", "--", program_build(VALUES));
    assert_contains(text, "odd = \"");
    assert_lacks(text, "\x1b");
}

TEST(text_may_have_its_length_in_another_parameter)
{
    file_write_text("send.c",
                    "__attribute__((noipa)) int put(const void *data, int size) { return size; }\n"
                    "int main(void) { return put(\"a\\0bcdef\", 3) != 3; }\n");
    assert_captured(
        process_rows(capture(program_build(scratch_path("send.c"), .gcc = true),
                             ARGS("put(data:string[size], size:string[size], data:string[data])"))),
        "put",
        "{'data:string[size]':'a\\\\x00b','size:string[size]':null,'data:string[data]':null}");
}

TEST(each_level_of_a_recursion_has_its_own_values)
{
    json_t *rows = process_rows(capture(program_build(VALUES), ARGS("factorial")));
    assert_row(rows_matching(rows, "{'function':'factorial'}"),
               "[{'captured':{'n':1,'return':1}},{'captured':{'n':2,'return':2}},"
               "{'captured':{'n':3,'return':6}}]");
    ck_assert_ptr_null(json_object_get(rows_only(rows, "{'function':'main'}"), "captured"));
}

static const char FIBERS[] =
    "#include <ucontext.h>\n"
    "static ucontext_t home, fibers[2];\n"
    "static char stacks[2][1 << 16];\n"
    "int pause_in(int n) { swapcontext(&fibers[n], &home); return 10 * n; }\n"
    "int main(void) {\n"
    "    for (int n = 0; n < 2; n++) {\n"
    "        getcontext(&fibers[n]);\n"
    "        fibers[n].uc_stack = (stack_t){stacks[n], 0, sizeof stacks[n]};\n"
    "        fibers[n].uc_link = &home;\n"
    "        makecontext(&fibers[n], (void (*)(void))pause_in, 1, n);\n"
    "    }\n"
    "    for (int turn = 0; turn < 4; turn++) swapcontext(&home, &fibers[turn % 2]);\n"
    "}\n";

TEST(a_call_on_a_fiber_keeps_its_own_arguments_while_it_is_suspended)
{
    file_write_text("fibers.c", FIBERS);
    json_t *rows = process_rows(capture(program_build(scratch_path("fibers.c")), ARGS("pause_in")));
    assert_row(rows_matching(rows, "{'function':'pause_in'}"),
               "[{'captured':{'n':0,'return':0}},{'captured':{'n':1,'return':10}}]");
}

TEST(an_explained_call_has_its_values)
{
    json_t *rows = process_rows(run("xrayctl", "explain", "factorial", "--over", "1ns", "--capture",
                                    "factorial", "--filter", "captured.n == 3", "--format", "json",
                                    "--", program_build(VALUES)));
    assert_row(row_without_samples(rows_only(rows, "{'type':'call'}")),
               "{'captured':{'n':3,'return':6},'children':[{'function':'factorial'}]}");
}

static const char CALLEES[] =
    "#include <unistd.h>\n"
    "__attribute__((noipa)) int fetch(int key) { return usleep(key == 700 ? 200000 : 0) + key; }\n"
    "__attribute__((noipa)) int note(const char *text) { return *text; }\n"
    "__attribute__((noipa)) int handle(void) {\n"
    "    int sum = note(\"begun\");\n"
    "    for (int key = 0; key < 1500; key++) sum += fetch(key);\n"
    "    return sum;\n"
    "}\n"
    "int main(void) { return !handle(); }\n";

TEST(a_captured_callee_shows_the_values_of_its_slowest_call)
{
    file_write_text("callees.c", CALLEES);
    const char *program = program_build(scratch_path("callees.c"), .gcc = true);
#define EXPLAIN                                                                                    \
    "xrayctl", "explain", "handle", "--budget=off", "--capture=fetch", "--capture=note(text)"
    json_t *call =
        rows_only(process_rows(run(EXPLAIN, "--format=json", "--", program)), "{'type':'call'}");
    assert_row(call, "{'children':[{'function':'note','captured':{'text':'begun'}},"
                     "{'function':'fetch','count':1500,'captured':{'key':700,'return':700}}]}");
    output_of(EXPLAIN, "-o", "page.html", "--", program);
    assert_contains(file_read("page.html", NULL), "key = 700");
    const char *text = output_of(EXPLAIN, "--", program);
    assert_contains(text, "text = \"begun\"\n");
    assert_contains(text, "key = 700  return = 700  (of the slowest)\n");
}

TEST(a_library_is_captured_from_its_first_call)
{
    file_write_text("plug.c", "int plug(int n) { return n + 1; }\n");
    file_write_text("host.c", "#include <dlfcn.h>\n"
                              "int main(void) { return ((int (*)(int))dlsym(dlopen(\"./plug.so\", "
                              "RTLD_NOW), \"plug\"))(4) != 5; }\n");
    output_of("cp",
              program_build(scratch_path("plug.c"), .gcc = true, .without_producer = true,
                            .flags = ARGS("-shared", "-fPIC")),
              "plug.so");
    assert_captured(process_rows(capture(program_build(scratch_path("host.c")), ARGS("plug"))),
                    "plug", "{'n':4,'return':5}");
}

TEST(a_stripped_program_takes_its_types_from_its_debug_file)
{
    output_of("objcopy", "--only-keep-debug", "--compress-debug-sections", program_build(VALUES),
              "app.debug");
    output_of("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", program_build(VALUES),
              "app");
    assert_c_values("./app", true);
}

static const char *const WITHOUT_TYPES[][2] = {{"-g0", "build with -g"},
                                               {"-gline-tables-only", "build with -g"},
                                               {"-gsplit-dwarf", "-gsplit-dwarf"}};

TEST_EACH(without_debug_information_the_registers_are_offered, WITHOUT_TYPES)
{
    struct process *viewer =
        capture(program_build(VALUES, .flags = ARGS(WITHOUT_TYPES[_i][0])),
                ARGS("strings(arg2:string, at_edge)", "small_result(arg0)", "integers",
                     "takes_address", "by_value(arg3:string[arg2])"));
    assert_contains(process_errors(viewer), "arg0 to arg5");
    assert_contains(process_errors(viewer), WITHOUT_TYPES[_i][1]);
    json_t *rows = process_rows(viewer);
    assert_captured(rows, "strings", "{'arg2:string':'edge','at_edge':null}");
    assert_row(captured_in(rows, "integers"),
               "{'arg2':-70000,'arg3':9223372036854775807,'return':6999999992}");
    assert_captured(rows, "takes_address", "{'arg0':11,'arg1':12,'return':23}");
    assert_captured(rows, "by_value", "{'arg3:string[arg2]':'/slow'}");
}

static const char *const MISTAKES[][2] = {
    {"serve(reqest)", "there is no parameter reqest (there are: request, names)"},
    {"serve(request->pth)", "request has no member pth (it has: id, path, next"},
    {"serve(request->id.x)", "request->id has no members"},
    {"serve(request->grid[2])", "request->grid has fewer elements"},
    {"serve(request->id:string)", ":string needs a pointer"},
    {"serve(request[0])", "it is a struct: name one of its members (id, path"},
    {"strings(return)", "returns nothing"},
    {"serve(request->next->next->next->next->next->next->next->next->next->id)",
     "more than 9 pointers"},
    {"rewritten(unused)", "optimised it away"},
    {"srve(request)", "no function matches 'srve' in --capture. The nearest names: serve"},
};

TEST_EACH(an_expression_that_cannot_be_read_gets_a_warning_with_the_cause, MISTAKES)
{
    assert_contains(process_errors(capture(program_build(VALUES), ARGS(MISTAKES[_i][0]))),
                    MISTAKES[_i][1]);
}

static const char *const MISUSES[][3] = {
    {"--capture", "f(a", "parentheses do not match"},
    {"--capture", "f(*p)", "write p[0]"},
    {"--capture", "f(a[i])", "an index is a plain number"},
    {"--capture", "f(a:hex)", "only :string"},
    {"--capture", "f(a,)", "must start with a parameter"},
    {"--capture", "(a)", "name a function first"},
    {"--filter", "captured.flags == 1", "add --capture 'FUNCTION(flags)'"},
    {"--filter", "captured.r->path == 1", "captured.\"request->path\""},
};

TEST_EACH(a_malformed_request_is_refused_before_the_command_runs, MISUSES)
{
    struct process *viewer = run(CALLS, MISUSES[_i][0], MISUSES[_i][1], "--", "touch", "ran");
    ck_assert_int_eq(viewer->status, 2);
    assert_contains(process_errors(viewer), MISUSES[_i][2]);
    ck_assert_int_ne(run("test", "-e", "ran")->status, 0);
}

TEST(filters_choose_calls_records_and_statistics_by_their_values)
{
    const char *program = program_build(VALUES);
    const char *filter =
        "captured.return > 1 && captured.n != 3 || captured.\"request->path\" ~ \"/f*\"";
    json_t *rows = process_rows(run(CALLS, "--capture", "factorial", "--capture",
                                    "serve(request->path)", "--filter", filter, "--", program));
    assert_row(rows_matching(rows, "{'type':'call'}"),
               "[{'function':'serve'},{'captured':{'n':2}}]");

    rows = watch_command(
        ARGS("--capture", "factorial", "--filter", "captured.n == 2 || captured.return == 6"),
        ARGS(program));
    assert_row(rows_matching(rows, "{'type':'record'}"),
               "[{'kind':'function-enter','captured':{'n':2}},"
               "{'kind':'function-exit','captured':{'return':6}}]");

    rows = watch_command(
        ARGS("--capture", "serve(request->next, request->next->next)", "--filter",
             "captured.\"request->next\" != 0 && captured.\"request->next->next\" == 0"),
        ARGS(program));
    assert_row(rows_only(rows, "{'type':'record'}"), "{'captured':{'request->next->next':'0x0'}}");

    rows = process_rows(run("xrayctl", "account", "--format", "json", "--capture", "factorial(n)",
                            "--filter", "captured.n >= 2", "--", program));
    assert_row(rows_only(rows, "{'type':'function'}"), "{'function':'factorial','count':2}");
}

static const char *recorded_trace(const char *pattern)
{
    glob_t found;
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    const char *path = test_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

TEST(a_recording_keeps_its_values_with_no_binary_and_llvm_xray_skips_them)
{
    output_of("cp", program_build(VALUES), "app");
    json_t *live = process_rows(capture("./app", ARGS("integers", "reals", "strings")));
    output_of("xrayctl", "record", "-o", "out", "--capture", "integers", "--capture", "reals",
              "--capture", "strings", "--", "./app");
    output_of("rm", "app");
    const char *trace = recorded_trace("out/*.xray");

    json_t *rows = process_rows(run(CALLS, "--file", trace));
    for (const char *const *name = ARGS("integers", "reals", "strings"); *name; name++)
        ck_assert(json_equal(captured_in(rows, *name), captured_in(live, *name)));
    rows = process_rows(run(CALLS, "--file", trace, "--capture", "reals(plain, other)", "--filter",
                            "captured.plain < 0"));
    assert_row(rows_only(rows, "{'type':'call'}"), "{'function':'reals'}");
    assert_captured(rows, "reals", "{'plain':-2.5,'other':null}");

    const char *ours = output_of("xrayctl", "subscribe", "--format", "yaml", "--file", trace);
    const char *theirs = output_of("llvm-xray-19", "convert", "-f", "yaml", trace);
    assert_contains(ours, "colour = \"INFRARED\"");
    ck_assert_uint_eq(count_of(theirs, "kind: function"), count_of(ours, "kind: function"));
    for (const char *at = ours; (at = strstr(at, " tsc: ")); at++)
        assert_contains(theirs, test_format("%.*s", (int)strcspn(at, ",") + 1, at));

    assert_contains(output_of("xrayctl", "subscribe", "--format", "trace-event", "--file", trace),
                    "\"captured.colour\":\"INFRARED\"");
}

TEST(a_snapshot_keeps_the_values_that_it_was_waiting_for)
{
    output_of("xrayctl", "snapshot", "-o", "out", "--capture", "factorial(n)", "--when",
              "captured.n == 2", "--", program_build(VALUES));
    json_t *rows = process_rows(run(CALLS, "--file", recorded_trace("out/*.xray")));
    assert_captured(rows, "factorial", "{'n':1}");
}

/* The program makes its calls once its input is closed. */
static struct process *start_waiting(const char *path, const char *permission)
{
    struct process *program = process_start(
        (struct process_options){.argv = ARGS(path, "wait"), .env = ARGS(WATCH_WAIT, permission)});
    WAIT_UNTIL(strstr(output_of("xrayctl", "ps", "--format", "json"),
                      test_format("\"pid\":%d,", program->pid)));
    return program;
}

TEST(only_a_program_whose_owner_allows_it_gives_values)
{
    daemon_start(NULL);
    struct process *closed = start_waiting(program_build(VALUES), "XRAYD_CAPTURE=0"),
                   *open = start_waiting(program_build(VALUES), "XRAYD_CAPTURE=1");
    struct process *viewer = watch_start(ARGS("--view", "calls", "--capture", "local(value)"));
    assert_contains(process_wait_error(viewer, "XRAYD_CAPTURE=1"),
                    test_format("[%d]", closed->pid));
    process_close_input(closed);
    assert_captured(watch_to_end(viewer, closed->pid), "local", "{'value':null}");
    process_close_input(open);
    assert_captured(watch_to_end(viewer, open->pid), "local", "{'value':14}");
}

TEST(types_that_dwz_moved_are_found_under_a_debug_root_or_else_missed_with_a_warning)
{
    const char *program = program_build(VALUES, .gcc = true);
    output_of("sh", "-c", "cp \"$0\" app; cp app twin; mkdir -p root/.dwz", program);
    output_of("dwz", "-m", "root/.dwz/shared", "-M", "/usr/lib/debug/.dwz/shared", "app", "twin");
    assert_contains(process_errors(capture("./app", ARGS("serve(request->path)"))), "dwz moved");

    daemon_start(test_format("debug_root = %s\n", scratch_path("root")));
    struct process *app = start_waiting("./app", "XRAYD_CAPTURE=1");
    struct process *viewer =
        watch_start(ARGS("--view", "calls", "--capture", "serve(request->path)"));
    process_close_input(app);
    assert_captured(watch_to_end(viewer, app->pid), "serve", "{'request->path':'/first'}");
}

TEST(each_subscriber_gets_only_the_values_that_it_asked_for)
{
    daemon_start(NULL);
    struct process *program = start_waiting(program_build(VALUES), "XRAYD_CAPTURE=1");
    struct process *first =
        watch_start(ARGS("--view", "calls", "--capture", "reals(plain, between)"));
    struct process *second =
        watch_start(ARGS("--view", "calls", "--capture", "reals(return, between)"));
    struct process *plain = watch_start(NULL);
    process_close_input(program);
    assert_captured(watch_to_end(first, program->pid), "reals", "{'plain':-2.5,'between':4}");
    assert_captured(watch_to_end(second, program->pid), "reals", "{'return':-5,'between':4}");
    json_t *rows = watch_to_end(plain, program->pid);
    ck_assert_uint_eq(rows_count(rows, "{'function':'reals'}"), 2);
    assert_lacks(row_dump(rows), "captured");
}
