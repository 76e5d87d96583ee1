/* The call graph in Graphviz's language: a node for each function, an edge to each callee. */
#include "xrayctl/formats/summary/profile.h"

#include "xrayctl/base/message.h"

#include <stdlib.h>

/* Graphviz refuses a string of more than 16 KiB. */
enum { NAME_CHARACTERS_MAX = 1000 };

/* A function, or the calls from one to another. */
struct part {
    const char *function;
    const struct part *caller, *callee;
    uint64_t count, total_ns, self_ns;
    uint32_t open; /* How often it is on the path that is being walked. */
    size_t rank;   /* A function's place by total time. */
};

struct parts {
    struct part *items; /* With room for one for each node of the tree. */
    size_t count;
    struct id_map index;
};

struct step {
    struct part *function, *edge;
};

struct graph {
    struct parts functions, edges;
};

static struct part *parts_enter(struct parts *parts, uint64_t key)
{
    struct part *part = id_map_get(&parts->index, key);
    if (part)
        return part;
    part = &parts->items[parts->count++];
    return allocated(id_map_put(&parts->index, key, part) ? part : NULL);
}

/* Time inside a recursive call is part of the outer call's already. */
static void part_open(struct part *part, const struct path_node *node, uint64_t total_ns)
{
    part->count += node->count;
    part->self_ns += node->self_ns;
    if (part->open++ == 0)
        part->total_ns += total_ns;
}

static struct step graph_enter(struct graph *graph, const struct path_node *node,
                               const struct part *caller, uint64_t total_ns)
{
    struct step step = {.function = parts_enter(&graph->functions, (uintptr_t)node->function)};
    step.function->function = node->function;
    part_open(step.function, node, total_ns);
    if (caller) {
        const struct part *first = graph->functions.items;
        step.edge = parts_enter(&graph->edges, (uint64_t)(caller - first) << 32 |
                                                   (uint64_t)(step.function - first));
        step.edge->caller = caller;
        step.edge->callee = step.function;
        part_open(step.edge, node, total_ns);
    }
    return step;
}

static void graph_build(struct graph *graph, const struct profile *profile)
{
    size_t count = profile->tree.count;
    graph->functions.items = allocated(calloc(count + 1, sizeof(struct part)));
    graph->edges.items = allocated(calloc(count + 1, sizeof(struct part)));
    struct step *path = allocated(calloc(count + 1, sizeof *path));
    for (size_t i = 0, depth = 0; i < count; i++) {
        const struct path_node *node = &profile->tree.nodes[profile->order[i]];
        for (; depth > node->depth; depth--) {
            path[depth - 1].function->open--;
            if (path[depth - 1].edge)
                path[depth - 1].edge->open--;
        }
        /* A caller that is still running has no total of its own yet. */
        uint64_t below_ns = profile->spans[profile->order[i]].width_ns;
        path[depth] = graph_enter(graph, node, depth > 0 ? path[depth - 1].function : NULL,
                                  node->total_ns > below_ns ? node->total_ns : below_ns);
        depth++;
    }
    free(path);
}

static int compare_totals(const void *left, const void *right)
{
    const struct part *a = *(struct part *const *)left, *b = *(struct part *const *)right;
    if (a->total_ns != b->total_ns)
        return a->total_ns < b->total_ns ? 1 : -1;
    return strcmp(a->function, b->function);
}

static void parts_rank(struct parts *parts)
{
    struct part **sorted = allocated(calloc(parts->count + 1, sizeof *sorted));
    for (size_t i = 0; i < parts->count; i++)
        sorted[i] = &parts->items[i];
    qsort(sorted, parts->count, sizeof *sorted, compare_totals);
    for (size_t i = 0; i < parts->count; i++)
        sorted[i]->rank = i;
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

static void dot_put_function(struct profile *profile, struct buffer *out, const struct part *part)
{
    bool is_muted = profile_is_muted(profile, part->function);
    double heat = profile_share(profile, part->self_ns);
    text_printf(out, "  f%zu [label=\"", part->rank);
    dot_put_name(out, short_names_get(&profile->labels, part->function));
    text_put(out, "\\n");
    dot_put_calls(out, part->count);
    text_printf(out, "%s\\ntotal %s, self %s\", tooltip=\"", is_muted ? ", then muted" : "",
                profile_duration(profile, part->total_ns).text,
                profile_duration(profile, part->self_ns).text);
    dot_put_name(out, part->function);
    text_printf(out, "\", fillcolor=\"0.06 %.3f 1\"%s];\n", 0.03 + 0.72 * heat * (2 - heat),
                is_muted ? ", style=\"filled,rounded,dashed\"" : "");
}

static void dot_put_edge(const struct profile *profile, struct buffer *out, const struct part *edge)
{
    text_printf(out, "  f%zu -> f%zu [label=\" ", edge->caller->rank, edge->callee->rank);
    dot_put_calls(out, edge->count);
    text_printf(out, "\\l %s\\l\", penwidth=%.2f];\n",
                profile_duration(profile, edge->total_ns).text,
                1 + 4 * profile_share(profile, edge->total_ns));
}

static void dot_put_start(struct profile *profile, struct buffer *out, size_t count, uint64_t top)
{
    const char *title = (const char *)profile->title.data;
    const char *caveat = profile_caveat(profile);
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
    parts_rank(&graph.functions);

    dot_put_start(profile, &output->text, graph.functions.count, top);
    for (size_t i = 0; i < graph.functions.count; i++) {
        if (graph.functions.items[i].rank < top)
            dot_put_function(profile, &output->text, &graph.functions.items[i]);
        output_pace(output);
    }
    for (size_t i = 0; i < graph.edges.count; i++) {
        const struct part *edge = &graph.edges.items[i];
        if (edge->caller->rank < top && edge->callee->rank < top)
            dot_put_edge(profile, &output->text, edge);
        output_pace(output);
    }
    text_put(&output->text, "}\n");

    id_map_release(&graph.functions.index, NULL);
    id_map_release(&graph.edges.index, NULL);
    free(graph.functions.items);
    free(graph.edges.items);
}
