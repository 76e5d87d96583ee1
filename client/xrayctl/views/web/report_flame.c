#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/views/web/report_parts.h"

/* No more than a screen can show. Zooming brings the rest within these. */
enum { FRAMES_SHOWN = 2000, FRAMES_PER_ROW = 1000, ROWS_SHOWN = 64, TRAIL_SHOWN = 8 };

struct extent {
    uint64_t value_ns; /* Its self time and its descendants'. */
    uint32_t row;      /* From 1 at the zoomed frame, or at the roots. 0 outside the zoom. */
};

struct flame {
    const struct call_tree *tree;
    struct extent *extents;
    uint32_t zoom; /* A node's index, or FRAME_NONE. */
    uint64_t value_ns;
    uint64_t narrowest_ns;
};

static void measure(struct flame *flame)
{
    const struct tree_node *nodes = flame->tree->nodes;
    struct extent *extents = flame->extents;
    for (size_t i = flame->tree->count; i-- > 0;) {
        extents[i].value_ns += nodes[i].self_ns;
        if (nodes[i].parent != FRAME_NONE)
            extents[nodes[i].parent].value_ns += extents[i].value_ns;
    }
    for (size_t i = 0; i < flame->tree->count; i++) {
        uint32_t parent = nodes[i].parent;
        if (flame->zoom == FRAME_NONE ? parent == FRAME_NONE : i == flame->zoom) {
            extents[i].row = 1;
            flame->value_ns += extents[i].value_ns;
        } else if (parent != FRAME_NONE && extents[parent].row > 0) {
            extents[i].row = extents[parent].row + 1;
        }
    }
}

static bool is_shown(const struct flame *flame, size_t index)
{
    const struct extent *extent = &flame->extents[index];
    return extent->row > 0 && extent->row <= ROWS_SHOWN && extent->value_ns >= flame->narrowest_ns;
}

static size_t count_shown(const struct flame *flame)
{
    size_t count = 0;
    for (size_t i = 0; i < flame->tree->count; i++)
        count += is_shown(flame, i);
    return count;
}

/* The callers of a zoomed frame, the outermost first. */
static void put_trail(struct report *report, uint32_t index, size_t room)
{
    if (index == FRAME_NONE || room == 0)
        return;
    const struct tree_node *node = &report->digest.tree.nodes[index];
    put_trail(report, node->parent, room - 1);
    report_element(report, node->id);
    report_key_name(report, node->symbol);
    text_char(report->out, '}');
}

static void put_frame(struct report *report, const struct flame *flame, size_t index)
{
    const struct tree_node *node = &flame->tree->nodes[index];
    const struct summary *summary = id_map_get(&report->digest.summaries, node->symbol->id);
    report_element(report, node->id);
    if (flame->extents[index].row > 1)
        report_key_id(report, "parent", flame->tree->nodes[node->parent].id);
    else
        json_key_string(report->out, "parent", NULL);
    report_key_id(report, "function", node->symbol->id);
    report_key_name(report, node->symbol);
    json_key_bool(report->out, "muted", summary && summary->muted_ns > 0);
    json_key_u64(report->out, "count", node->count);
    json_key_u64(report->out, "self", node->self_ns);
    json_key_u64(report->out, "value", flame->extents[index].value_ns);
    text_char(report->out, '}');
}

void report_flame(struct report *report)
{
    const struct call_tree *tree = &report->digest.tree;
    struct flame flame = {
        .tree = tree,
        .extents = allocated(calloc(tree->count + 1, sizeof *flame.extents)),
        .zoom = call_tree_find(tree, report->query->zoom),
    };
    measure(&flame);
    flame.narrowest_ns = flame.value_ns / FRAMES_PER_ROW + 1;
    while (count_shown(&flame) > FRAMES_SHOWN && flame.narrowest_ns <= flame.value_ns / 2)
        flame.narrowest_ns *= 2;

    text_printf(report->out, ",\"flame\":{\"value\":%" PRIu64 ",\"trail\":[", flame.value_ns);
    if (flame.zoom != FRAME_NONE)
        put_trail(report, tree->nodes[flame.zoom].parent, TRAIL_SHOWN);
    text_put(report->out, "],\"frames\":[");
    for (size_t i = 0; i < tree->count; i++) {
        if (is_shown(&flame, i))
            put_frame(report, &flame, i);
    }
    text_put(report->out, "]}");
    free(flame.extents);
}
