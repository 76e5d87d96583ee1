#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/views/web/report_parts.h"

/* No more than a screen can show. Zooming brings the rest within these. */
enum { BOXES_SHOWN = 2000, BOXES_PER_ROW = 1000, ROWS_SHOWN = 64, TRAIL_SHOWN = 8 };

struct flame {
    const struct call_tree *tree;
    uint64_t *widths_ns;
    uint32_t *rows; /* From 1 at the zoomed box, or at the roots. 0 outside the zoom. */
    uint32_t zoom;  /* A node's index, or ID_NONE. */
    uint64_t value_ns;
    uint64_t narrowest_ns;
    bool *leads_to_chosen; /* The path to the chosen function's widest box, however narrow. */
};

static void measure(struct flame *flame)
{
    const struct tree_node *nodes = flame->tree->nodes;
    uint32_t *rows = flame->rows;
    flame->value_ns = 0;
    for (size_t i = 0; i < flame->tree->count; i++) {
        uint32_t parent = nodes[i].parent;
        rows[i] = 0;
        if (flame->zoom == ID_NONE ? parent == ID_NONE : i == flame->zoom) {
            rows[i] = 1;
            flame->value_ns += flame->widths_ns[i];
        } else if (parent != ID_NONE && rows[parent] > 0) {
            rows[i] = rows[parent] + 1;
        }
    }
}

/* The symbol's widest box within the zoom, or ID_NONE. */
static uint32_t find_widest(const struct flame *flame, const struct symbol *symbol)
{
    uint32_t widest = ID_NONE;
    for (uint32_t i = 0; i < flame->tree->count; i++)
        if (flame->rows[i] > 0 && flame->tree->nodes[i].symbol == symbol &&
            (widest == ID_NONE || flame->widths_ns[i] > flame->widths_ns[widest]))
            widest = i;
    return widest;
}

/* Zooms out if the chosen function is outside the zoom, and in if it is too far down. */
static void reveal(struct flame *flame, const struct symbol *chosen)
{
    if (find_widest(flame, chosen) == ID_NONE) {
        flame->zoom = ID_NONE;
        measure(flame);
    }
    uint32_t widest = find_widest(flame, chosen);
    if (widest != ID_NONE && flame->rows[widest] > ROWS_SHOWN) {
        flame->zoom = widest;
        measure(flame);
    }
}

static bool is_shown(const struct flame *flame, size_t index)
{
    uint32_t row = flame->rows[index];
    return row > 0 && row <= ROWS_SHOWN &&
           (flame->widths_ns[index] >= flame->narrowest_ns || flame->leads_to_chosen[index]);
}

static size_t count_shown(const struct flame *flame)
{
    size_t count = 0;
    for (size_t i = 0; i < flame->tree->count; i++)
        count += is_shown(flame, i);
    return count;
}

/* The callers of a zoomed box, the outermost first. */
static void put_trail(struct report *report, uint32_t index, size_t room)
{
    if (index == ID_NONE || room == 0)
        return;
    const struct tree_node *node = &report->range.model.tree.nodes[index];
    put_trail(report, node->parent, room - 1);
    report_element(report, node->id);
    report_key_name(report, node->symbol);
    json_object_end(report->out);
}

static void put_box(struct report *report, const struct flame *flame, size_t index)
{
    const struct tree_node *node = &flame->tree->nodes[index];
    const struct model_row *row = model_find(&report->range.model, node->symbol);
    report_element(report, node->id);
    if (flame->rows[index] > 1)
        report_key_id(report, "parent", flame->tree->nodes[node->parent].id);
    else
        json_key_string(report->out, "parent", NULL);
    report_key_id(report, "function", node->symbol->id);
    report_key_name(report, node->symbol);
    json_key_bool(report->out, "muted", row && row->figures.muted_ns > 0);
    json_key_u64(report->out, "count", node->count);
    json_key_u64(report->out, "self", node->self_ns);
    json_key_u64(report->out, "value", flame->widths_ns[index]);
    json_object_end(report->out);
}

void report_flame(struct report *report)
{
    struct call_tree *tree = &report->range.model.tree;
    if (*report->collector->filter)
        call_tree_absorb_filtered(tree);
    struct flame flame = {
        .tree = tree,
        .widths_ns = call_tree_widths(tree),
        .rows = allocated(calloc(tree->count + 1, sizeof *flame.rows)),
        .leads_to_chosen = allocated(calloc(tree->count + 1, sizeof(bool))),
        .zoom = call_tree_find(tree, report->query->zoom),
    };
    measure(&flame);
    if (report->query->reveal)
        reveal(&flame, report->chosen);
    for (uint32_t i = find_widest(&flame, report->chosen); i != ID_NONE; i = tree->nodes[i].parent)
        flame.leads_to_chosen[i] = true;
    flame.narrowest_ns = flame.value_ns / BOXES_PER_ROW + 1;
    while (count_shown(&flame) > BOXES_SHOWN && flame.narrowest_ns <= flame.value_ns / 2)
        flame.narrowest_ns *= 2;

    json_object_begin(report->out, "flame");
    json_key_u64(report->out, "value", flame.value_ns);
    if (flame.zoom != ID_NONE)
        report_key_id(report, "zoom", tree->nodes[flame.zoom].id);
    json_array_begin(report->out, "trail");
    if (flame.zoom != ID_NONE)
        put_trail(report, tree->nodes[flame.zoom].parent, TRAIL_SHOWN);
    json_array_end(report->out);
    json_array_begin(report->out, "frames");
    for (size_t i = 0; i < tree->count; i++) {
        if (is_shown(&flame, i))
            put_box(report, &flame, i);
    }
    json_array_end(report->out);
    json_object_end(report->out);
    free(flame.widths_ns);
    free(flame.rows);
    free(flame.leads_to_chosen);
}
