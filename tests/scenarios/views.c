/* `flame` and `graph`, read back by libxml2 and Graphviz. */
#include "views/stage.h"

#include <stdlib.h>

static const char *svg_query(const char *xpath)
{
    return output_of("xmllint", "--xpath", xpath, "flame.svg");
}

/* An attribute of the frame whose tooltip starts with `title`. */
static double frame_attribute(const char *title, const char *attribute)
{
    return strtod(
        svg_query(test_format("string(//*[starts-with(*[1],'%s')]/*[2]/@%s)", title, attribute)),
        NULL);
}

static json_t *graph_layout(const char *path)
{
    struct process *dot = process_expect_exit(spawn("dot", "-Tjson", path), 0);
    ck_assert_str_eq(process_complaints(dot), "");
    return row_keep(json_loads(process_output(dot), 0, NULL));
}

/* The lines of text that Graphviz draws for a graph, node or edge, each ended by "|". */
static const char *drawn_text(const json_t *object)
{
    const char *text = "";
    size_t i;
    json_t *step;
    json_array_foreach (json_object_get(object, "_ldraw_"), i, step)
        if (json_object_get(step, "text"))
            text = test_format("%s%s|", text, row_text(step, "text"));
    return text;
}

/* A line for each node, and one of "caller -> callee: text" for each edge. */
static const char *graph_text(const json_t *layout)
{
    const char *text = "";
    json_t *nodes = json_object_get(layout, "objects"), *item;
    size_t i;
    json_array_foreach (nodes, i, item)
        text = test_format("%s%s\n", text, drawn_text(item));
    json_array_foreach (json_object_get(layout, "edges"), i, item)
        text = test_format("%s%s -> %s:%s\n", text,
                           row_text(json_array_get(nodes, row_int(item, "tail")), "tooltip"),
                           row_text(json_array_get(nodes, row_int(item, "head")), "tooltip"),
                           drawn_text(item));
    return text;
}

TEST(folded_stacks_give_each_paths_self_time)
{
    ck_assert_str_eq(output_of("xrayctl", "flame", "--file", known_trace()),
                     "main 300\n"
                     "main;a<b>&\"c\\N:\\x1b[2J 150\n"
                     "main;a<b>&\"c\\N:\\x1b[2J;leaf 50\n"
                     "main;walk 200\n"
                     "main;walk;walk 200\n"
                     "main;walk;walk;leaf 100\n");
}

TEST(a_flame_graphs_frames_are_as_wide_as_their_time_and_sit_on_their_callers)
{
    output_of("xrayctl", "flame", "--format", "svg", "-o", "flame.svg", "--file", known_trace());
    double whole = frame_attribute("main", "width");
    ck_assert_double_eq_tol(frame_attribute("walk", "width"), whole * 0.5, 1);
    ck_assert_double_eq_tol(frame_attribute("a<b>", "width"), whole * 0.2, 1);
    ck_assert_double_eq_tol(frame_attribute("walk", "x"),
                            frame_attribute("main", "x") + whole * 0.2, 1);
    ck_assert_double_lt(frame_attribute("walk", "y"), frame_attribute("main", "y"));
    assert_contains(svg_query("string(/)"), "a<b>&\"c\\N;\\x1b[2J\n200 ns (20.00%), self 150 ns");
}

TEST(a_flame_graph_zooms_in_a_browser)
{
    output_of("xrayctl", "flame", "--format", "svg", "-o", "flame.svg", "--file", known_trace());
    struct process *browser = process_start((struct process_options){
        .argv = ARGS("/usr/bin/python3", "-B", source_path("tests/scenarios/web/browser.py"),
                     "flame_file", test_format("file://%s", scratch_path("flame.svg"))),
        .env = ARGS(test_format("HOME=%s", scratch_path(".")), "http_proxy", "HTTP_PROXY")});
    while (process_next_row(browser))
        continue;
    process_expect_exit(browser, 0);
}

TEST(the_call_graph_counts_recursive_time_once)
{
    output_of("xrayctl", "graph", "-o", "calls.dot", "--file", known_trace());
    const char *text = graph_text(graph_layout("calls.dot"));
    assert_contains(text, "walk|2 calls|total 500 ns, self 400 ns|\n");
    assert_contains(text, "leaf|2 calls|total 150 ns, self 150 ns|\n");
    assert_contains(text, "a<b>&\"c\\N;\\x1b[2J|1 call|total 200 ns, self 150 ns|\n");
    assert_contains(text, "main -> walk: 1 call| 500 ns|\n");
    assert_contains(text, "walk -> walk: 1 call| 300 ns|\n");
    assert_contains(text, "walk -> leaf: 1 call| 100 ns|\n");
}

TEST(a_graph_of_the_top_functions_says_what_it_leaves_out)
{
    output_of("xrayctl", "graph", "--top", "2", "-o", "calls.dot", "--file", known_trace());
    json_t *layout = graph_layout("calls.dot");
    assert_contains(drawn_text(layout), "the top 2 of 4 functions");
    assert_contains(graph_text(layout), "main -> walk");
    assert_lacks(graph_text(layout), "leaf");
}

TEST(with_no_calls_the_pictures_are_still_valid)
{
    const char *trace = known_trace();
    output_of("xrayctl", "flame", "--format=svg", "-oflame.svg", "--filter=self>1s", "--file",
              trace);
    assert_contains(svg_query("string(/)"), "No call ended");
    output_of("xrayctl", "graph", "-ocalls.dot", "--filter=self>1s", "--file", trace);
    ck_assert_str_eq(graph_text(graph_layout("calls.dot")), "");
}

TEST(a_commands_slow_path_is_in_its_flame_graph)
{
    const char *stacks = output_of("xrayctl", "flame", "--", program_build("slow_path.c"), "20");
    const char *path = "main;handle;look_up;read_disk ";
    assert_contains(stacks, path);
    assert_lacks(stacks, "serving");
    ck_assert_uint_ge(strtoull(strstr(stacks, path) + strlen(path), NULL, 10), 59000000);
}

/* Plays a run with a gap and a muted function, which Ctrl-C ends. */
static void play_lossy_run(int listener, struct process *viewer)
{
    struct peer *peer = stage_accept(listener);
    peer_send(peer, "{'type':'paths','proc':1,'pid':11,'rows':[[null,1,0,0,0],[0,3,9,900,900]]}");
    peer_send(peer, "{'type':'muted','proc':1,'pid':11,'time_ns':5,'functions':[3]}");
    peer_send(peer, "{'type':'gap','proc':1,'pid':11,'lost':1204,'cause':'producer-overflow'}");
    process_wait_error(viewer, "1,204 lost");
    assert_contains(process_errors(viewer), "muted by the budget");
    process_signal(viewer, SIGINT);
    stage_finish(peer);
    process_expect_exit(viewer, 0);
}

TEST(both_pictures_show_losses_and_muted_functions)
{
    const char *caveat = "1,204 records lost in 1 gap (producer-overflow); 1 function muted";
    int listener = stage_listen();
    play_lossy_run(listener, spawn("xrayctl", "flame", "--format", "svg", "-o", "flame.svg"));
    assert_contains(svg_query("string(/)"), caveat);
    assert_contains(svg_query("string(//*[@class='muted'])"), "hash");

    play_lossy_run(listener, spawn("xrayctl", "graph", "-o", "calls.dot"));
    json_t *layout = graph_layout("calls.dot");
    assert_contains(drawn_text(layout), caveat);
    assert_contains(graph_text(layout), "hash|9 calls, then muted|");
    assert_contains(graph_text(layout), "serve|no call ended|total 900 ns");
}

TEST(functions_of_different_programs_stay_apart)
{
    int listener = stage_listen();
    struct process *viewer = spawn("xrayctl", "flame");
    struct peer *peer = stage_accept(listener);
    peer_send(peer,
              "{'type':'paths','proc':1,'pid':11,'rows':[[null,1,1,9,1],[0,7,1,5,5],[0,8,1,3,3]]}");
    peer_send(peer, "{'type':'paths','proc':2,'pid':22,'rows':[[null,1,1,8,2],[0,7,1,6,6]]}");
    process_signal(viewer, SIGINT);
    stage_finish(peer);
    ck_assert_str_eq(process_output(process_expect_exit(viewer, 0)),
                     "serve (alpha) 1\nserve (alpha);#7 (alpha) 5\nserve (alpha);#8 3\n"
                     "serve (beta) 2\nserve (beta);#7 (beta) 6\n");
}
