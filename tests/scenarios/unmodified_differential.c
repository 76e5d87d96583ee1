/* A program with no sleds gives the same results while it is patched, and the counts of sleds. */
#include "support/scenario.h"

enum { GCC = 0, PATCHINGS = 10000 };

static const int COMPILERS[] = {14, 19, 22, GCC};
static const char *const LEVELS[] = {"-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"};

enum { BUILDS = COUNT_OF(COMPILERS) * COUNT_OF(LEVELS) };

/* Every other build is linked at a fixed address, and has the marks of control-flow protection. */
static struct program_options options_of(size_t build, bool has_sleds)
{
    int compiler = COMPILERS[build / COUNT_OF(LEVELS)];
    const char **flags = test_alloc(5 * sizeof *flags);
    flags[0] = LEVELS[build % COUNT_OF(LEVELS)];
    if ((build + build / COUNT_OF(LEVELS)) % 2) {
        flags[1] = "-no-pie";
        flags[2] = "-fno-pic";
        flags[3] = "-fcf-protection";
    }
    return (struct program_options){.source = "unmodified/restless.cc",
                                    .clang = compiler,
                                    .gcc = compiler == GCC,
                                    .flags = flags,
                                    .without_producer = true,
                                    .without_xray = !has_sleds};
}

/* One function stays traced, so that each subscriber that comes or goes is just one patching. */
TEST_WITH(ten_thousand_patchings_change_no_result, BUILDS, TEST_TIMEOUT_S)
{
    static const char *const requests[] = {
        "{'op':'subscribe','view':'stats'}",
        "{'op':'subscribe','view':'stats','functions':['*e*']}",
        "{'op':'subscribe','view':'stats','skip':['*e*']}",
    };
    const char *path = program_build_with(options_of((size_t)_i, false));
    daemon_start(NULL);
    struct process *program = spawn(path);
    process_wait_line(program, "ready");
    struct process *lasting = spawn("xrayctl", "account", "--format", "json", "--functions", "main",
                                    "--pid", test_format("%d", program->pid));
    process_wait_row(lasting, "{'type':'subscribed'}");
    for (size_t done = 0; done < PATCHINGS / BUILDS + 1; done++) {
        /* The request differs from the last, and `subscribed` waits until it has been patched. */
        peer_close(peer_subscribe(requests[done % COUNT_OF(requests)]));
    }
    ck_assert_int_gt(daemon_counter("records_total"), 0);
    process_expect_exit(program, 0);
    ck_assert_str_eq(process_output(program), test_format("%sdone\n", output_of(path, "once")));
}

static json_t *account_of(const char *path)
{
    return process_rows(process_expect_exit(
        spawn("xrayctl", "account", "--format", "json", "--", path, "once"), 0));
}

/* At -O3 gcc clones other functions when it emits sleds, so the calls differ. */
static const size_t COUNTED_BUILDS[] = {6, 8, 9, 20};

TEST_EACH(counts_equal_those_of_sleds_on_the_same_source, COUNTED_BUILDS)
{
    json_t *truth = account_of(program_build_with(options_of(COUNTED_BUILDS[_i], true)));
    json_t *rows = account_of(program_build_with(options_of(COUNTED_BUILDS[_i], false))), *row;
    size_t index, compared = 0;
    rows = rows_matching(rows, "{'type':'function'}");
    json_array_foreach (rows, index, row) {
        json_t *same =
            rows_matching(truth, test_format("{'function':'%s'}", row_text(row, "function")));
        if (json_array_size(same) != 1)
            continue;
        ck_assert_msg(row_int(row, "count") == row_int(json_array_get(same, 0), "count"),
                      "%s, but with sleds %s", row_dump(row), row_dump(same));
        compared++;
    }
    ck_assert_uint_ge(compared, 15);
}

TEST(rust_is_traced)
{
    const char *path =
        program_build("compilers/tasks.rs", .without_producer = true, .without_xray = true);
    struct process *view =
        process_expect_exit(spawn("xrayctl", "account", "--format", "json", "--", path), 0);
    assert_contains(process_errors(view), output_of(path));
    json_t *rows = rows_matching(process_rows(view), "{'type':'function','count':200}"), *row;
    size_t index, found = 0;
    json_array_foreach (rows, index, row)
        found += strstr(row_text(row, "function"), "::multiply") ||
                 strstr(row_text(row, "function"), "::check");
    ck_assert_uint_eq(found, 2);
}
