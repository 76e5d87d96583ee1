/* A flame graph as one file. Its script only zooms, and names never become part of it. */
#include "xrayctl/formats/summary/profile.h"

#include "web/assets.h"

#include <inttypes.h>

/* In pixels. */
enum { WIDTH = 1200, MARGIN = 16, HEADING = 64, CAVEAT = 20, ROW = 19, PADDING = 4 };
#define CHARACTER_WIDTH 7.25
#define BOX_WIDTH_MIN 0.1

struct flame_span {
    uint64_t start_ns, width_ns;
};

struct box {
    double x, width;
    unsigned y;
};

static struct flame_span span_of(const struct profile *profile, size_t node)
{
    return (struct flame_span){profile->starts_ns[node], profile->widths_ns[node]};
}

static struct box box_for(const struct profile *profile, struct flame_span span, unsigned y)
{
    double scale = (WIDTH - 2.0 * MARGIN) / 100;
    return (struct box){MARGIN + scale * profile_percent(profile, span.start_ns),
                        scale * profile_percent(profile, span.width_ns), y};
}

static bool node_is_visible(const struct profile *profile, size_t node)
{
    return box_for(profile, span_of(profile, node), 0).width >= BOX_WIDTH_MIN;
}

/* The row of "all" counts. */
static unsigned profile_rows(const struct profile *profile)
{
    unsigned rows = 1;
    for (size_t i = 0; i < profile->model.tree.count; i++)
        if (node_is_visible(profile, i) && profile->model.tree.nodes[i].depth + 2 > rows)
            rows = profile->model.tree.nodes[i].depth + 2;
    return rows;
}

/* A function has the same warm colour in every graph. */
static uint32_t name_colour(const char *name)
{
    uint32_t hash = 2166136261U;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 16777619U;
    uint32_t green = 140 + (hash >> 8) % 80;
    return (240 + hash % 16) << 16 | green << 8 | (80 + (hash >> 20) % 45);
}

static void svg_put_group(struct buffer *out, struct flame_span span, const char *label,
                          bool is_muted)
{
    text_printf(out, "<g%s data-start=\"%" PRIu64 "\" data-width=\"%" PRIu64 "\" data-label=\"",
                is_muted ? " class=\"muted\"" : "", span.start_ns, span.width_ns);
    profile_put_markup(out, label, (size_t)(WIDTH / CHARACTER_WIDTH));
    text_put(out, "\">");
}

static void svg_put_box(struct buffer *out, struct box box, const char *label, uint32_t colour)
{
    text_printf(out,
                "<rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" rx=\"2\" fill=\"#%06x\"/>",
                box.x, box.y, box.width > 2 ? box.width - 0.75 : box.width, ROW - 1, colour);
    double characters = (box.width - 2 * PADDING) / CHARACTER_WIDTH;
    text_printf(out, "<text x=\"%.2f\" y=\"%u\">", box.x + PADDING, box.y + ROW - 6);
    if (characters >= 3)
        profile_put_markup(out, label, (size_t)characters);
    text_put(out, "</text></g>\n");
}

static void svg_put_node(struct profile *profile, struct buffer *out, uint32_t index, unsigned base,
                         const struct flame_style *style)
{
    const struct tree_node *node = &profile->model.tree.nodes[index];
    struct flame_span span = span_of(profile, index);
    bool is_muted = profile_is_muted(profile, node->symbol);
    const char *label = short_names_get(&profile->labels, node->symbol->label);
    svg_put_group(out, span, label, is_muted);
    text_put(out, "<title>");
    profile_put_markup(out, node->symbol->label, SIZE_MAX);
    text_printf(out, "\n%s (%.2f%%), %s %s, %s call%s%s",
                profile_duration(profile, span.width_ns).text,
                profile_percent(profile, span.width_ns),
                profile->is_filtered ? "self or filtered out" : "self",
                profile_duration(profile, node->self_ns).text, text_count(node->count).text,
                node->count == 1 ? "" : "s", is_muted ? ", then muted" : "");
    uint32_t colour =
        style ? style->paint(style->context, node, out) : name_colour(node->symbol->label);
    text_put(out, "</title>");
    svg_put_box(out, box_for(profile, span, base - (node->depth + 1) * ROW), label, colour);
}

static void svg_put_start(struct buffer *out, unsigned height)
{
    text_printf(out,
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %u\" width=\"%d\" "
                "height=\"%u\">\n",
                WIDTH, height, WIDTH, height);
    text_put(out, "<style>\n"
                  "text { font: 13px sans-serif; fill: #57606a }\n"
                  "g text { font: 12px monospace; fill: #1f2328; pointer-events: none }\n"
                  ".heading { font: bold 18px sans-serif; fill: #1f2328 }\n"
                  ".caveat { fill: #b42318 }\n"
                  ".muted rect { fill: #d8dee4; stroke: #57606a; stroke-dasharray: 3 2 }\n"
                  "g:hover rect { stroke: #1f2328 }\n"
                  ".zooms g { cursor: pointer }\n"
                  ".caller { opacity: 0.55 }\n"
                  ".outside, svg:not(.zooms) .hint { display: none }\n"
                  "</style>\n"
                  "<rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n");
}

static void svg_put_heading(struct profile *profile, struct buffer *out, const char *caveat,
                            const struct flame_style *style)
{
    const char *title = (const char *)profile->title.data;
    text_printf(out, "<text class=\"heading\" x=\"%d\" y=\"28\">%s%s", MARGIN,
                style ? style->heading : "Flame graph", title[0] ? " of " : "");
    profile_put_markup(out, title, 100);
    text_printf(out, "</text>\n<text x=\"%d\" y=\"48\">", MARGIN);
    if (style)
        text_put(out, style->legend);
    else if (profile->width_ns == 0)
        text_put(out, "No call ended in this trace.");
    else
        text_printf(out,
                    "%s of elapsed time in traced calls, over all threads. Callees sit on their "
                    "callers. Point at a frame for its figures."
                    "<tspan class=\"hint\"> Click to zoom.</tspan>",
                    profile_duration(profile, profile->width_ns).text);
    text_put(out, "</text>\n");
    if (caveat)
        text_printf(out, "<text class=\"caveat\" x=\"%d\" y=\"%d\">%s</text>\n", MARGIN,
                    48 + CAVEAT, caveat);
}

static void svg_put_end(struct buffer *out)
{
    const struct asset *script = asset_find("zoom.js");
    text_put(out, "<script><![CDATA[\n");
    buffer_append(out, script->bytes, script->size_bytes);
    text_put(out, "]]></script>\n</svg>\n");
}

void profile_write_svg(struct profile *profile, struct output *output, void *context)
{
    struct buffer *out = &output->text;
    const char *caveat = profile_caveat(profile, " (dashed)");
    unsigned base = HEADING + (caveat ? CAVEAT : 0) + (profile_rows(profile) - 1) * ROW;
    svg_put_start(out, base + ROW + MARGIN);
    svg_put_heading(profile, out, caveat, context);

    struct flame_span whole = {0, profile->width_ns};
    svg_put_group(out, whole, "all", false);
    text_printf(out, "<title>all\n%s</title>", profile_duration(profile, profile->width_ns).text);
    svg_put_box(out, box_for(profile, whole, base), "all", FLAME_GREY);
    for (size_t i = 0; i < profile->model.tree.count; i++) {
        if (node_is_visible(profile, profile->order[i]))
            svg_put_node(profile, out, profile->order[i], base, context);
        output_pace(output);
    }
    svg_put_end(out);
}
