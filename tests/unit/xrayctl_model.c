#include "proto/base/histogram.h"
#include "support/random.h"
#include "support/test.h"
#include "xrayctl/model/model.h"
#include "xrayctl/views/calls/pruning.h"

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

static struct names names;

static void free_model(void *model)
{
    model_release(model);
    names_release(&names);
}

static struct model *model_with(struct model_rules rules)
{
    struct model *model = test_alloc(sizeof *model);
    *model = (struct model){.rules = rules};
    model->rules.names = &names;
    test_defer(free_model, model);
    return model;
}

static void add(struct model *model, struct process *process, uint32_t id, uint32_t tid,
                uint64_t count, uint64_t each_ns)
{
    uint64_t histogram[] = {histogram_bucket(each_ns), count};
    struct stats_row row = {.func_id = id,
                            .tid = tid,
                            .count = count,
                            .total_ns = count * each_ns,
                            .self_ns = count,
                            .min_ns = each_ns,
                            .max_ns = each_ns,
                            .histogram = histogram,
                            .bucket_count = 1};
    model_add_frame(model, process,
                    &(struct frame){.type = FRAME_STATS, .count = 1, .stats = &row});
}

static void add_paths(struct model *model, struct process *process, const struct path_row *rows,
                      size_t count)
{
    model_add_frame(model, process,
                    &(struct frame){.type = FRAME_PATHS, .count = count, .paths = rows});
}

static void add_call(struct model *model, struct process *process, uint64_t start_ns,
                     uint64_t duration_ns)
{
    struct call_row call = {.func_id = 1, .start_ns = start_ns, .duration_ns = duration_ns};
    model_add_frame(model, process,
                    &(struct frame){.type = FRAME_CALLS, .count = 1, .calls = &call});
}

TEST(rows_merge_by_name_and_percentiles_come_from_all_of_them)
{
    struct model *model = model_with((struct model_rules){0});
    struct process *a = process_with("a", "read", "write");
    add(model, a, 2, 0, 1, 5);
    add(model, a, 1, 0, 95, 1000);
    add(model, process_with("b", "write", "read"), 2, 0, 5, 1000000);

    model_sort(model, FIGURE_P99);
    ck_assert_uint_eq(model->row_count, 2);
    ck_assert_str_eq(model->rows[0]->key.symbol->name, "read");
    const struct figures *read = &model->rows[0]->figures;
    ck_assert(read->count == 100 && read->total_ns == 5095000 && read->self_ns == 100);
    ck_assert(read->min_ns == 1000 && read->max_ns == 1000000);
    ck_assert_double_eq_tol((double)figures_value(read, FIGURE_P90), 1000, 20);
    ck_assert_double_eq_tol((double)figures_value(read, FIGURE_P99), 1000000, 20000);
}

TEST(figures_that_are_added_in_parts_give_the_percentiles_of_one_histogram)
{
    struct random random = random_start(0);
    struct figures parts[4] = {0}, sum = {0};
    struct histogram whole = {test_alloc(HISTOGRAM_BUCKETS * sizeof(uint64_t)), 0,
                              HISTOGRAM_BUCKETS};
    for (int i = 0; i < 5000; i++) {
        uint64_t ns = random_below(&random, UINT64_C(2) << random_below(&random, 40));
        uint64_t bucket[] = {histogram_bucket(ns), 1};
        figures_add_row(
            &parts[i % 4],
            &(struct stats_row){
                .count = 1, .min_ns = ns, .max_ns = ns, .histogram = bucket, .bucket_count = 1});
        whole.counts[bucket[0]]++;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        figures_add(&sum, &parts[i]);
        figures_release(&parts[i]);
    }
    ck_assert_uint_eq(figures_value(&sum, FIGURE_P50),
                      histogram_percentile(&whole, 50, sum.min_ns, sum.max_ns));
    ck_assert_uint_eq(figures_value(&sum, FIGURE_P99),
                      histogram_percentile(&whole, 99, sum.min_ns, sum.max_ns));
    figures_release(&sum);
}

TEST(hosts_beyond_the_limit_add_up_under_other_and_no_call_is_lost)
{
    struct model *model = model_with((struct model_rules){.by = BY_PID, .limit_bytes = 1});
    struct process *first = process_with("first", "read", "write");
    add(model, first, 1, 0, 1, 10);
    for (int i = 0; i < 100; i++)
        add(model, process_with(test_format("host%d", i), "read", "write"), 1, 0, 3, 10);
    add(model, first, 1, 0, 1, 10);

    ck_assert(model->row_count == 2 && model->overflowed && names.processes.count == 2);
    ck_assert_uint_eq(model->rows[0]->figures.count, 2);
    ck_assert_str_eq(model->rows[1]->key.process->host, NAME_OTHER);
    ck_assert_uint_eq(model->rows[1]->figures.count, 300);
}

TEST(the_threads_of_this_machine_have_the_same_limit)
{
    struct model *model =
        model_with((struct model_rules){.by = BY_PID | BY_THREAD, .limit_bytes = 64 << 10});
    struct process *process = process_with(NULL, "read", "write");
    for (uint32_t tid = 1; tid <= 10000; tid++)
        add(model, process, 1, tid, 1, 10);
    ck_assert_uint_lt(model_bytes(model), 66 << 10);
    const struct model_row *other = model->rows[model->row_count - 1];
    ck_assert_str_eq(other->key.process->name, NAME_OTHER);
    ck_assert_uint_eq(other->figures.count + model->row_count - 1, 10000);
}

static const unsigned GROUPINGS[][2] = {
    {0, 1}, {BY_HOST, 2}, {BY_PID, 2}, {BY_RUN, 2}, {BY_PID | BY_THREAD, 3}};

TEST_EACH(equal_pids_on_different_hosts_stay_apart, GROUPINGS)
{
    struct model *model = model_with((struct model_rules){.by = GROUPINGS[_i][0]});
    struct process *a = process_with("a", "read", "write");
    add(model, a, 1, 10, 1, 5);
    add(model, a, 1, 11, 1, 5);
    add(model, process_with("b", "read", "write"), 1, 10, 1, 5);
    ck_assert_uint_eq(model->row_count, GROUPINGS[_i][1]);
}

TEST(ticks_are_not_added_to_nanoseconds)
{
    struct model *model = model_with((struct model_rules){.by = BY_UNIT});
    struct process *unclocked = process_with(NULL, "read", "write");
    unclocked->clock = timebase_from_rate(0);
    add(model, process_with(NULL, "read", "write"), 1, 0, 1, 5);
    add(model, unclocked, 1, 0, 1, 5);
    ck_assert(model->row_count == 2 && !model->rows[0]->key.ticks && model->rows[1]->key.ticks);
}

static const struct path_row PATHS[] = {{ID_NONE, 1, 4, 4, 4, .waits = {0}},
                                        {ID_NONE, 2, 0, 0, 0, .waits = {0}},
                                        {1, 1, 3, 7, 5, .waits = {0}},
                                        {2, 1, 1, 2, 2, .waits = {0}}};

TEST(paths_merge_by_the_names_along_them)
{
    struct path_row first[] = {{ID_NONE, 1, 1, 30, 10, .waits = {0}},
                               {0, 2, 2, 20, 20, .waits = {0}}};
    struct model *model = model_with((struct model_rules){.paths = KEEP_CALL_TREE});
    add_paths(model, process_with(NULL, "main", "step"), first, COUNT_OF(first));
    add_paths(model, process_with(NULL, "step", "main"), PATHS, COUNT_OF(PATHS));

    ck_assert_uint_eq(model->tree.count, 4);
    const struct tree_node *step = &model->tree.nodes[1], *inner = &model->tree.nodes[3];
    ck_assert_str_eq(step->symbol->name, "step");
    ck_assert(step->parent == 0 && step->count == 5 && step->total_ns == 27 && step->self_ns == 25);
    ck_assert(inner->symbol == step->symbol && inner->parent == 1 && inner->depth == 2 &&
              inner->count == 1);
}

TEST(a_call_graph_has_one_edge_for_each_caller_and_callee)
{
    struct model *model = model_with((struct model_rules){.paths = KEEP_CALL_GRAPH});
    struct path_row recursion[100] = {{ID_NONE, 1, 1, 0, 0, .waits = {0}}};
    for (uint32_t i = 1; i < COUNT_OF(recursion); i++)
        recursion[i] = (struct path_row){i - 1, 1, .count = 1};
    add_paths(model, process_with(NULL, "step", "main"), recursion, COUNT_OF(recursion));
    ck_assert(model->tree.count == 2 && model->tree.nodes[1].count == 99);
}

TEST(a_full_tree_gives_new_paths_to_their_callers_and_loses_no_time)
{
    struct call_tree tree = {0};
    struct symbol *step = names_symbol(&names, process_with(NULL, "step", "main"), 1);
    uint32_t parent = ID_NONE;
    for (size_t i = 0; i < CALL_TREE_NODES_MAX + 10; i++)
        parent = call_tree_add(&tree,
                               (struct tree_node){.symbol = step, .parent = parent, .self_ns = 1});
    ck_assert(tree.overflowed && tree.count == CALL_TREE_NODES_MAX);
    ck_assert_uint_eq(tree.nodes[tree.count - 1].self_ns, 11);
    call_tree_release(&tree);
    names_release(&names);
}

TEST(old_slow_calls_give_way_to_newer_ones_whichever_model_is_added_first)
{
    struct model_rules rules = {.slow_calls = 2, .slow_call_age_ns = 1000};
    struct model *early = model_with(rules), *late = model_with(rules);
    struct process *process = process_with(NULL, "read", "write");
    add_call(early, process, 0, 90);
    for (uint64_t ns = 1; ns <= 3; ns++)
        add_call(late, process, 5000, ns);
    struct model *sum = model_with(rules);
    model_add(sum, late, NULL);
    model_add(sum, early, NULL);
    model_add(early, late, NULL);
    ck_assert(sum->rows[0]->slowest[0]->duration_ns == 3 &&
              sum->rows[0]->slowest[1]->duration_ns == 2);
    ck_assert_ptr_eq(early->rows[0]->slowest[0], sum->rows[0]->slowest[0]);
}

TEST(lost_records_and_lost_calls_are_never_added_together)
{
    struct frame producer = {.type = FRAME_GAP,
                             .gap = {.lost = 1200, .cause = GAP_PRODUCER_OVERFLOW}};
    struct frame subscriber = {
        .type = FRAME_GAP, .gap = {.lost = 3, .cause = GAP_SUBSCRIBER_OVERFLOW, .unit = GAP_CALLS}};
    struct losses losses = {0};
    losses_add_gap(&losses, &producer);
    losses_add_gap(&losses, &subscriber);

    struct buffer text = {0};
    losses_describe(&losses, &text);
    ck_assert_str_eq(
        text_finish(&text),
        "1,200 records and 3 calls lost in 2 gaps (producer-overflow, subscriber-overflow)");
    struct frame limit = {.type = FRAME_GAP,
                          .gap = {.lost = 4, .cause = GAP_LIMIT, .unit = GAP_CALLS}};
    losses_add_gap(&losses, &limit);
    ck_assert_uint_eq(losses_sum(&losses).calls, 7);
    buffer_release(&text);
}

TEST(endless_short_threads_do_not_pile_up_and_a_busy_one_keeps_its_name)
{
    struct catalog catalog = {0};
    struct process *process = NULL;
    bool taken = true;
    for (uint32_t tid = 1; tid <= 300000; tid++) {
        taken &= catalog_update(&catalog,
                                &(struct frame){.type = FRAME_THREAD,
                                                .tid = tid,
                                                .thread_name = tid == 1 ? "main" : "worker"},
                                &process);
        if (tid % 10000 == 0)
            taken &= catalog_update(&catalog, &(struct frame){.type = FRAME_RECORDS, .tid = 1},
                                    &process);
    }
    ck_assert(taken);
    ck_assert_uint_le(process->threads.count + process->older_threads.count,
                      (size_t)2 * THREAD_NAMES_PER_GENERATION);
    ck_assert_pstr_eq(process_thread_name(process, 1), "main");
    ck_assert_pstr_eq(process_thread_name(process, 290000), "worker");
    ck_assert_ptr_null(process_thread_name(process, 2));
    catalog_release(&catalog);
}

TEST(a_large_tree_is_handed_on_with_its_longest_nodes_and_all_its_waits)
{
    enum { COUNT = 2 * PRUNED_NODES_MAX + 100 };
    /* Pairs: a callee of the call, each longer than the last, and a brief callee of that. */
    static struct path_row nodes[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        nodes[i] = (struct path_row){
            .parent = i % 2 ? i - 1 : ID_NONE, .func_id = i, .total_ns = i % 2 ? 1 : 100 + i};
    struct wait_row waits[] = {{.node = COUNT - 1}, {.node = 1}, {.node = ID_NONE}};
    struct event_place place = {.node = COUNT - 2, .nodes_before = COUNT};
    struct tree_row tree = {nodes, COUNT, &place, .event_place_count = 1};
    struct pruned_call pruned;
    pruned_call_make(&pruned,
                     &(struct call_row){.tree = &tree, .causes = {waits, .wait_count = 3}});

    const struct tree_row *kept = pruned.call.tree;
    ck_assert(kept->node_count == PRUNED_NODES_MAX && kept->is_partial);
    ck_assert_uint_eq(kept->nodes[0].func_id, 100);
    ck_assert_uint_eq(kept->nodes[pruned.call.causes.waits[0].node].func_id, COUNT - 2);
    ck_assert_uint_eq(pruned.call.causes.waits[1].node, ID_NONE);
    ck_assert_uint_eq(pruned.call.causes.waits[2].node, ID_NONE);
    ck_assert_uint_eq(kept->event_places[0].node, PRUNED_NODES_MAX - 1);
    ck_assert_uint_eq(kept->event_places[0].nodes_before, PRUNED_NODES_MAX);
    pruned_call_release(&pruned);
}
