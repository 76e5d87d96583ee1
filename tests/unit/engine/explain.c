/* Trees and outer times, against random programs whose records come in random pieces. */
#include "driver.h"

#include <ctype.h>

#include "support/random.h"

enum { STEP_NS = 1000, SCRIPT_RECORDS = 3000, DEPTH_MAX = 9, FUNCTIONS = 3 };
enum { CALL_TREE = 12, NODE_COUNT = 2, NODE_TOTAL, STATS_OUTER = 11 };

/* One call of a, with anything inside it. */
static char *script_invent(struct random *random)
{
    char *script = test_alloc(SCRIPT_RECORDS + DEPTH_MAX + 2), open[DEPTH_MAX] = {'a'};
    size_t size = 0, depth = 1;
    for (script[size++] = 'A'; depth > 0; size++) {
        bool enters =
            size < SCRIPT_RECORDS && depth < DEPTH_MAX && (depth == 1 || random_below(random, 2));
        if (enters)
            open[depth++] = (char)('a' + random_below(random, FUNCTIONS));
        script[size] = (char)(enters ? toupper(open[depth - 1]) : open[--depth]);
    }
    return script;
}

static void run_in_pieces(struct random *random, struct program *program, const char *script)
{
    for (size_t size; *script; script += size) {
        size = strnlen(script, 1 + random_below(random, random_below(random, 4) ? 8 : 600));
        program_run(program, test_format("%.*s", (int)size, script));
    }
}

/* By path under the outermost call, such as "bca": its count and total. */
static json_t *paths_of_script(const char *script)
{
    json_t *paths = row_keep(json_object());
    char path[DEPTH_MAX + 1] = "";
    size_t starts[DEPTH_MAX], depth = 0;
    for (size_t i = 1; script[i + 1]; i++) {
        if (isupper(script[i])) {
            starts[depth] = i;
            path[depth++] = (char)tolower(script[i]);
            continue;
        }
        if (depth == 0)
            test_fail("the script has an exit too many");
        json_int_t count = 0, total_ns = 0;
        json_unpack(json_object_get(paths, path), "[II]", &count, &total_ns);
        total_ns += (json_int_t)(i - starts[--depth]) * STEP_NS;
        json_object_set_new(paths, path, json_pack("[II]", count + 1, total_ns));
        path[depth] = '\0';
    }
    return paths;
}

static json_t *paths_of_tree(const json_t *nodes)
{
    json_t *paths = row_keep(json_object());
    const char **names = test_alloc(json_array_size(nodes) * sizeof *names);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *parent = json_array_get(json_array_get(nodes, i), 0);
        names[i] =
            test_format("%s%c", json_is_null(parent) ? "" : names[json_integer_value(parent)],
                        (char)('a' - 1 + cell(nodes, i, 1)));
        ck_assert(!json_object_get(paths, names[i]));
        json_object_set_new(paths, names[i],
                            json_pack("[II]", (json_int_t)cell(nodes, i, NODE_COUNT),
                                      (json_int_t)cell(nodes, i, NODE_TOTAL)));
    }
    return paths;
}

static int64_t time_inside_ns(const char *script, char function)
{
    int64_t time_ns = 0;
    for (int depth = 0; *script; script++) {
        depth += (*script == toupper(function)) - (*script == function);
        time_ns += depth > 0 ? STEP_NS : 0;
    }
    return time_ns;
}

TEST_WITH(trees_and_outer_times_are_exact_however_the_records_are_split, 10, TEST_TIMEOUT_S)
{
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *explainer =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'explain','explain':'a','over_ns':0}");
    struct rig_peer *counter =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'stats','interval_ms':0}");
    struct program program = program_start(rig, USER);
    struct random random = random_start((uint64_t)_i);
    const char *script = script_invent(&random);
    run_in_pieces(&random, &program, script);

    json_t *calls = rows_of(finish(rig, explainer), "calls");
    ck_assert_uint_eq(json_array_size(calls), 1);
    json_t *tree = json_array_get(json_array_get(calls, 0), CALL_TREE);
    ck_assert(json_equal(paths_of_tree(json_array_get(tree, 0)), paths_of_script(script)));

    json_t *stats = rows_of(finish(rig, counter), "stats");
    ck_assert_uint_eq(json_array_size(stats), FUNCTIONS);
    for (size_t i = 0; i < FUNCTIONS; i++)
        ck_assert_int_eq(cell(stats, i, STATS_OUTER),
                         time_inside_ns(script, (char)('a' - 1 + cell(stats, i, 0))));
}

TEST(a_tree_with_too_many_paths_keeps_those_with_the_most_time)
{
    enum { LEVELS = 10, LEAVES = 59049, PATHS_MAX = 8192 };
    struct rig *rig = engine_start(LIMITS_DEFAULT);
    struct rig_peer *explainer =
        subscribe_as(rig, USER, "{'op':'subscribe','view':'explain','explain':'a','over_ns':0}");
    struct program program = program_start(rig, USER);
    program_run(&program, "A");
    for (int leaf = 0; leaf < LEAVES; leaf += 2) {
        char script[2 * LEVELS + 1] = "";
        for (int level = 0, rest = leaf; level < LEVELS; level++, rest /= FUNCTIONS) {
            script[level] = (char)(rest % FUNCTIONS == 0 ? 'A' : rest % FUNCTIONS == 1 ? 'B' : 'C');
            script[2 * LEVELS - 1 - level] = (char)tolower(script[level]);
        }
        program_run(&program, script);
    }
    program_run(&program, "a");

    json_t *tree =
        json_array_get(json_array_get(rows_of(finish(rig, explainer), "calls"), 0), CALL_TREE);
    json_t *paths = paths_of_tree(json_array_get(tree, 0));
    ck_assert(json_is_true(json_array_get(tree, 3)));
    ck_assert_uint_le(json_object_size(paths), PATHS_MAX);
    assert_row(paths, "{'a':[9842,186998000]}");
}
