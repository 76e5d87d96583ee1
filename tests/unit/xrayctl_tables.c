#include "support/test.h"
#include "xrayctl/model/path_tree.h"
#include "xrayctl/model/stats_table.h"

static void free_catalog(void *catalog)
{
    catalog_release(catalog);
}

/* A process on a host of its own, whose functions 1 and 2 have these names. */
static struct process *process_with(const char *host, const char *first, const char *second)
{
    struct catalog *catalog = test_alloc(sizeof *catalog);
    catalog->host = host;
    test_defer(free_catalog, catalog);

    struct process *process = NULL;
    struct function_row rows[] = {{.func_id = 1, .name = first}, {.func_id = 2, .name = second}};
    struct frame names = {.type = FRAME_NAMES, .proc = 1, .pid = 9, .count = 2, .functions = rows};
    ck_assert(catalog_update(catalog, &names, &process));
    process->clock = timebase_from_rate(NS_PER_SECOND);
    return process;
}

static void add(struct stats_table *table, struct process *process, uint32_t id, uint32_t tid,
                uint64_t count, uint64_t each_ns)
{
    uint64_t histogram[] = {histogram_bucket(each_ns), count};
    stats_table_add_row(table, process,
                        &(struct stats_row){.func_id = id,
                                            .tid = tid,
                                            .count = count,
                                            .total_ns = count * each_ns,
                                            .self_ns = count,
                                            .min_ns = each_ns,
                                            .max_ns = each_ns,
                                            .histogram = histogram,
                                            .bucket_count = 1});
}

TEST(rows_merge_by_name_and_percentiles_come_from_all_of_them)
{
    struct stats_table table = {0};
    struct process *a = process_with("a", "read", "write");
    add(&table, a, 2, 0, 1, 5);
    add(&table, a, 1, 0, 95, 1000);
    add(&table, process_with("b", "write", "read"), 2, 0, 5, 1000000);

    stats_table_sort(&table, STATS_P99);
    ck_assert_uint_eq(table.count, 2);
    const struct stats_entry *read = table.entries[0];
    ck_assert_str_eq(read->function, "read");
    ck_assert(read->count == 100 && read->total_ns == 5095000 && read->self_ns == 100);
    ck_assert(read->min_ns == 1000 && read->max_ns == 1000000);
    ck_assert_double_eq_tol((double)stats_entry_value(read, STATS_P90), 1000, 20);
    ck_assert_double_eq_tol((double)stats_entry_value(read, STATS_P99), 1000000, 20000);
    stats_table_release(&table);
}

TEST(hosts_beyond_the_limit_add_up_under_other_and_no_call_is_lost)
{
    struct stats_table table = {.by = STATS_BY_PROCESS, .limit_bytes = 1};
    struct process *first = process_with("first", "read", "write");
    add(&table, first, 1, 0, 1, 10);
    for (int i = 0; i < 100; i++)
        add(&table, process_with(test_format("host%d", i), "read", "write"), 1, 0, 3, 10);
    add(&table, first, 1, 0, 1, 10);

    ck_assert(table.count == 2 && table.overflowed);
    ck_assert_uint_eq(table.entries[0]->count, 2);
    ck_assert_str_eq(table.entries[1]->host, STATS_OTHER);
    ck_assert_uint_eq(table.entries[1]->count, 300);
    stats_table_release(&table);
}

static const unsigned GROUPINGS[][2] = {
    {0, 1}, {STATS_BY_HOST, 2}, {STATS_BY_PROCESS, 2}, {STATS_BY_THREAD, 3}};

TEST_EACH(equal_pids_on_different_hosts_stay_apart, GROUPINGS)
{
    struct stats_table table = {.by = GROUPINGS[_i][0]};
    struct process *a = process_with("a", "read", "write");
    add(&table, a, 1, 10, 1, 5);
    add(&table, a, 1, 11, 1, 5);
    add(&table, process_with("b", "read", "write"), 1, 10, 1, 5);
    ck_assert_uint_eq(table.count, GROUPINGS[_i][1]);
    stats_table_release(&table);
}

TEST(ticks_are_not_added_to_nanoseconds)
{
    struct stats_table table = {0};
    struct process *unclocked = process_with(NULL, "read", "write");
    unclocked->clock = timebase_from_rate(0);
    add(&table, process_with(NULL, "read", "write"), 1, 0, 1, 5);
    add(&table, unclocked, 1, 0, 1, 5);
    ck_assert(table.count == 2 && !table.entries[0]->ticks && table.entries[1]->ticks);
    stats_table_release(&table);
}

TEST(paths_merge_by_the_names_along_them)
{
    struct path_row first[] = {{FRAME_NONE, 1, 1, 30, 10}, {0, 2, 2, 20, 20}};
    struct path_row second[] = {
        {FRAME_NONE, 1, 4, 4, 4}, {FRAME_NONE, 2, 0, 0, 0}, {1, 1, 3, 7, 5}, {2, 1, 1, 2, 2}};
    struct path_tree tree = {0};
    path_tree_add(&tree, process_with(NULL, "main", "step"),
                  &(struct frame){.count = COUNT_OF(first), .paths = first});
    path_tree_add(&tree, process_with(NULL, "step", "main"),
                  &(struct frame){.count = COUNT_OF(second), .paths = second});

    ck_assert_uint_eq(tree.count, 4);
    const struct path_node *step = &tree.nodes[tree.nodes[0].first_child];
    ck_assert_str_eq(step->function, "step");
    ck_assert(step->count == 5 && step->total_ns == 27 && step->self_ns == 25);
    const struct path_node *inner = &tree.nodes[step->first_child];
    ck_assert(inner->function == step->function && inner->depth == 2 && inner->count == 1);
    path_tree_release(&tree);
}
