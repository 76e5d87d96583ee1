/* The call graph in Graphviz's language: a node for each function, an edge to each callee. */
#include "xrayctl/formats/summary/profile.h"

#include "xrayctl/base/message.h"

#include <stdlib.h>

/* Graphviz refuses a string of more than 16 KiB. */
enum { NAME_CHARACTERS_MAX = 1000 };

/* A node of the call graph that a walk through the call tree has entered. */
struct step {
    uint32_t function, edge;
};

struct graph {
    struct call_tree calls; /* In the form of a call graph: see call_tree.h. */
    uint32_t *open;         /* For each node, how often it is on the path that is being walked. */
    uint32_t *ranks;        /* For each function, its place by total time. */
    size_t function_count;
};

/* Time inside a recursive call is part of the outer call's already. */
static uint32_t graph_enter(struct graph *graph, struct tree_node node, uint32_t parent)
{
    uint64_t total_ns = node.total_ns;
    node.parent = parent;
    node.total_ns = 0;
    uint32_t index = call_tree_add(&graph->calls, node);
    if (index >= graph->calls.count)
        return ID_NONE;
    if (graph->open[index]++ == 0)
        graph->calls.nodes[index].total_ns += total_ns;
    return index;
}

static void graph_build(struct graph *graph, const struct profile *profile)
{
    size_t count = profile->model.tree.count;
    graph->open = allocated(calloc(2 * count + 1, sizeof *graph->open));
    struct step *path = allocated(calloc(count + 1, sizeof *path));
    for (size_t i = 0, depth = 0; i < count; i++, depth++) {
        struct tree_node node = profile->model.tree.nodes[profile->order[i]];
        for (; depth > node.depth; depth--) {
            graph->open[path[depth - 1].function]--;
            if (path[depth - 1].edge != ID_NONE)
                graph->open[path[depth - 1].edge]--;
        }
        /* A caller that is still running has no total of its own yet. */
        if (node.total_ns < profile->widths_ns[profile->order[i]])
            node.total_ns = profile->widths_ns[profile->order[i]];
        path[depth].function = graph_enter(graph, node, ID_NONE);
        node.self_ns = 0;
        path[depth].edge = depth > 0 ? graph_enter(graph, node, path[depth - 1].function) : ID_NONE;
    }
    free(path);
}

static int compare_totals(const void *left, const void *right, void *context)
{
    const struct tree_node *nodes = context;
    const struct tree_node *a = &nodes[*(const uint32_t *)left],
                           *b = &nodes[*(const uint32_t *)right];
    if (a->total_ns != b->total_ns)
        return a->total_ns < b->total_ns ? 1 : -1;
    return strcmp(a->symbol->label, b->symbol->label);
}

static void graph_rank(struct graph *graph)
{
    uint32_t *sorted = allocated(calloc(graph->calls.count + 1, sizeof *sorted));
    graph->ranks = allocated(calloc(graph->calls.count + 1, sizeof *graph->ranks));
    for (uint32_t i = 0; i < graph->calls.count; i++)
        if (graph->calls.nodes[i].parent == ID_NONE)
            sorted[graph->function_count++] = i;
    qsort_r(sorted, graph->function_count, sizeof *sorted, compare_totals, graph->calls.nodes);
    for (uint32_t i = 0; i < graph->function_count; i++)
        graph->ranks[sorted[i]] = i;
    free(sorted);
}

static void dot_put_name(struct buffer *out, const char *name)
{
    struct buffer markup = {0};
    profile_put_markup(&markup, name, NAME_CHARACTERS_MAX);
    for (size_t i = 0; i < markup.size; i++) {
        if (markup.data[i] == '\\')
            text_char(out, '\\');
        text_char(out, (char)markup.data[i]);
    }
    out->failed |= markup.failed;
    buffer_release(&markup);
}

static void dot_put_calls(struct buffer *out, uint64_t count)
{
    if (count == 0)
        text_put(out, "no call ended");
    else
        text_printf(out, "%s call%s", text_count(count).text, count == 1 ? "" : "s");
}

/* From 0 to 1. With a filter, a total may be more than all the self time that passed it. */
static double profile_share(const struct profile *profile, uint64_t ns)
{
    return ns < profile->width_ns ? profile_percent(profile, ns) / 100 : profile->width_ns > 0;
}

static void dot_put_function(struct profile *profile, struct buffer *out,
                             const struct tree_node *node, size_t rank)
{
    bool is_muted = profile_is_muted(profile, node->symbol);
    double heat = profile_share(profile, node->self_ns);
    text_printf(out, "  f%zu [label=\"", rank);
    dot_put_name(out, short_names_get(&profile->labels, node->symbol->label));
    text_put(out, "\\n");
    dot_put_calls(out, node->count);
    text_printf(out, "%s\\ntotal %s, self %s\", tooltip=\"", is_muted ? ", then muted" : "",
                profile_duration(profile, node->total_ns).text,
                profile_duration(profile, node->self_ns).text);
    dot_put_name(out, node->symbol->label);
    text_printf(out, "\", fillcolor=\"0.06 %.3f 1\"%s];\n", 0.03 + 0.72 * heat * (2 - heat),
                is_muted ? ", style=\"filled,rounded,dashed\"" : "");
}

static void dot_put_edge(const struct profile *profile, struct buffer *out,
                         const struct tree_node *edge, size_t from, size_t to)
{
    text_printf(out, "  f%zu -> f%zu [label=\" ", from, to);
    dot_put_calls(out, edge->count);
    text_printf(out, "\\l %s\\l\", penwidth=%.2f];\n",
                profile_duration(profile, edge->total_ns).text,
                1 + 4 * profile_share(profile, edge->total_ns));
}

static void dot_put_start(struct profile *profile, struct buffer *out, size_t count, uint64_t top)
{
    const char *title = (const char *)profile->title.data;
    const char *caveat = profile_caveat(profile, " (dashed)");
    text_printf(out, "digraph calls {\n  label=\"Call graph%s", title[0] ? " of " : "");
    dot_put_name(out, title);
    if (count > top)
        text_printf(out, ": the top %zu of %zu functions by total time", (size_t)top, count);
    if (caveat)
        text_printf(out, "\\n%s", caveat);
    text_put(out, "\";\n  labelloc=t;\n  fontname=Helvetica;\n  pad=0.2;\n"
                  "  node [shape=box, style=\"filled,rounded\", color=\"#57606a\", "
                  "fontname=Helvetica, fontsize=11];\n"
                  "  edge [color=\"#57606a\", fontname=Helvetica, fontsize=10];\n");
}

void profile_write_dot(struct profile *profile, struct output *output, void *context)
{
    uint64_t top = *(const uint64_t *)context;
    struct graph graph = {0};
    graph_build(&graph, profile);
    graph_rank(&graph);
    const struct tree_node *nodes = graph.calls.nodes;

    dot_put_start(profile, &output->text, graph.function_count, top);
    for (size_t i = 0; i < graph.calls.count; i++) {
        if (nodes[i].parent == ID_NONE && graph.ranks[i] < top)
            dot_put_function(profile, &output->text, &nodes[i], graph.ranks[i]);
        output_pace(output);
    }
    for (size_t i = 0; i < graph.calls.count; i++) {
        if (nodes[i].parent == ID_NONE)
            continue;
        size_t from = graph.ranks[nodes[i].parent];
        size_t to = graph.ranks[call_tree_find_root(&graph.calls, nodes[i].symbol)];
        if (from < top && to < top)
            dot_put_edge(profile, &output->text, &nodes[i], from, to);
        output_pace(output);
    }
    text_put(&output->text, "}\n");

    call_tree_release(&graph.calls);
    free(graph.open);
    free(graph.ranks);
}
