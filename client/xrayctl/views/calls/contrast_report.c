#include "xrayctl/views/calls/contrast_report.h"

#include <stdlib.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/short_names.h"
#include "xrayctl/model/own_times.h"

enum { LINES_SHOWN = 8, SHOWN_SHARE = 100, LEVELS_INDENTED = 40, VALUE_SHOWN_BYTES = 200 };

struct reporter {
    struct output *output;
    const struct contrast *contrast;
    struct short_names labels;
};

/* Visits a tree's nodes depth first, siblings in the order of their first calls. */
struct walk {
    const struct call_tree *tree;
    uint32_t *first_child, *next_sibling; /* By node. The last of the first is for the roots. */
};

static struct walk walk_begin(const struct call_tree *tree)
{
    uint32_t *links = allocated(malloc(2 * (tree->count + 1) * sizeof *links));
    memset(links, 0xff, 2 * (tree->count + 1) * sizeof *links);
    struct walk walk = {tree, links, links + tree->count + 1};
    for (uint32_t i = (uint32_t)tree->count; i-- > 0;) {
        uint32_t parent = tree->nodes[i].parent;
        uint32_t *first = &walk.first_child[parent == ID_NONE ? tree->count : parent];
        walk.next_sibling[i] = *first;
        *first = i;
    }
    return walk;
}

static uint32_t walk_next(const struct walk *walk, uint32_t at)
{
    if (walk->first_child[at] != ID_NONE)
        return walk->first_child[at];
    while (at != ID_NONE && walk->next_sibling[at] == ID_NONE)
        at = at < walk->tree->count ? walk->tree->nodes[at].parent : ID_NONE;
    return at != ID_NONE ? walk->next_sibling[at] : at;
}

static uint64_t mean_ns(const struct contrast *contrast, enum side side, uint64_t sum_ns)
{
    return (uint64_t)(contrast_mean(contrast, side, sum_ns) + 0.5);
}

static struct short_text mean_text(const struct contrast *contrast, enum side side, uint64_t sum_ns)
{
    return sum_ns ? text_duration(mean_ns(contrast, side, sum_ns), contrast->ticks)
                  : (struct short_text){"-"};
}

static const char *slow_state(const struct function_times *times)
{
    return own_time_state(times->self_ns[SIDE_SLOW], times->slow_waits);
}

static void heading_put(struct reporter *reporter, const char *heading)
{
    text_char(&reporter->output->text, '\n');
    output_style(reporter->output, STYLE_BOLD);
    text_put(&reporter->output->text, heading);
    output_style(reporter->output, STYLE_PLAIN);
    text_char(&reporter->output->text, '\n');
}

static void differences_put(struct reporter *reporter)
{
    const struct contrast *contrast = reporter->contrast;
    struct buffer *out = &reporter->output->text;
    struct function_times **list = contrast_differences(contrast);
    double least_ns =
        contrast_mean(contrast, SIDE_SLOW, contrast->sides[SIDE_SLOW].total_ns) / SHOWN_SHARE;
    heading_put(reporter, "Where the extra time went, for each call");
    text_put(out, "      extra       slow      usual\n");
    for (size_t i = 0; list[i] && i < LINES_SHOWN && (i == 0 || list[i]->growth_ns >= least_ns);
         i++) {
        text_printf(out, "  %9s  %9s  %9s  ",
                    text_duration((uint64_t)list[i]->growth_ns, contrast->ticks).text,
                    mean_text(contrast, SIDE_SLOW, list[i]->self_ns[SIDE_SLOW]).text,
                    mean_text(contrast, SIDE_USUAL, list[i]->self_ns[SIDE_USUAL]).text);
        text_name(out, short_names_get(&reporter->labels, list[i]->symbol->label));
        if (slow_state(list[i]))
            text_printf(out, ", %s", slow_state(list[i]));
        text_char(out, '\n');
    }
    free(list);
}

static void value_put(struct buffer *out, const struct contrast *contrast,
                      const struct shared_value *value)
{
    const struct contrast_side *usual = &contrast->sides[SIDE_USUAL];
    double percent = 100 * contrast_mean(contrast, SIDE_USUAL, value->count[SIDE_USUAL]);
    size_t size = strlen(value->json);
    bool is_captured = strncmp(value->name, "captured.", strlen("captured.")) == 0;
    text_printf(out, "  %s of %s have %s = ", text_count(value->count[SIDE_SLOW]).text,
                text_count(contrast->sides[SIDE_SLOW].count).text,
                value->name + (is_captured ? strlen("captured.") : 0));
    text_escaped(out, value->json, size < VALUE_SHOWN_BYTES ? size : VALUE_SHOWN_BYTES);
    text_put(out, size > VALUE_SHOWN_BYTES ? "..." : "");
    if (percent > 0)
        text_printf(out, ", against %s%.2g%% of the rest\n",
                    usual->given < usual->count ? "about " : "", percent);
    else
        text_printf(out, ", against none of the %s\n",
                    usual->given < usual->count ? "sample" : "rest");
}

static void values_put(struct reporter *reporter)
{
    struct buffer *out = &reporter->output->text;
    struct shared_value **list = contrast_values(reporter->contrast);
    heading_put(reporter, "What the slow calls share");
    for (size_t i = 0; list[i] && i < LINES_SHOWN; i++)
        value_put(out, reporter->contrast, list[i]);
    if (reporter->contrast->values.count == 0)
        text_put(out, "  They have no values to compare: add --capture 'FUNCTION(ARGUMENT)'\n");
    else if (!list[0])
        text_put(out, "  No value, beyond what chance would give\n");
    free(list);
}

static void node_put(struct reporter *reporter, const struct tree_node *node)
{
    const struct contrast *contrast = reporter->contrast;
    struct buffer *out = &reporter->output->text;
    const struct call_tree *others = &contrast->sides[SIDE_USUAL].tree;
    uint32_t found = call_tree_find(others, node->id);
    struct tree_node usual = found != ID_NONE ? others->nodes[found] : (struct tree_node){0};
    double slow_calls = contrast_mean(contrast, SIDE_SLOW, node->count);
    double usual_calls = contrast_mean(contrast, SIDE_USUAL, usual.count);
    text_printf(out, "  %9s  %9s  ", mean_text(contrast, SIDE_SLOW, node->total_ns).text,
                mean_text(contrast, SIDE_USUAL, usual.total_ns).text);
    text_spaces(out, 2 * (size_t)(node->depth < LEVELS_INDENTED ? node->depth : LEVELS_INDENTED));
    text_name(out, short_names_get(&reporter->labels, node->symbol->label));
    if (slow_calls != 1 || (usual_calls != 1 && usual_calls != 0))
        text_printf(out, "  x%.*f, usually x%.*f", slow_calls < 10 ? 2 : 0, slow_calls,
                    usual_calls < 10 ? 2 : 0, usual_calls);
    text_char(out, '\n');
}

static void trees_put(struct reporter *reporter)
{
    const struct contrast_side *slow = &reporter->contrast->sides[SIDE_SLOW];
    struct walk walk = walk_begin(&slow->tree);
    heading_put(reporter, "The mean call of each kind");
    text_put(&reporter->output->text, "       slow      usual\n");
    for (uint32_t at = (uint32_t)slow->tree.count; (at = walk_next(&walk, at)) != ID_NONE;)
        if (slow->tree.nodes[at].total_ns >= slow->total_ns / SHOWN_SHARE)
            node_put(reporter, &slow->tree.nodes[at]);
    free(walk.first_child);
}

static void text_report(struct output *output, const struct contrast *contrast)
{
    const struct contrast_side *slow = &contrast->sides[SIDE_SLOW],
                               *usual = &contrast->sides[SIDE_USUAL];
    if (slow->given == 0 || usual->given == 0) {
        message("there is nothing to compare: %s calls were slow, and %s were not",
                text_count(slow->count).text, text_count(usual->count).text);
        return;
    }
    struct reporter reporter = {.output = output, .contrast = contrast};
    text_printf(&output->text, "%s slow call%s took %s on average, and the other %s took %s",
                text_count(slow->count).text, slow->count > 1 ? "s" : "",
                mean_text(contrast, SIDE_SLOW, slow->total_ns).text, text_count(usual->count).text,
                mean_text(contrast, SIDE_USUAL, usual->total_ns).text);
    if (usual->given < usual->count)
        text_printf(&output->text, ", by a sample of %s", text_count(usual->given).text);
    text_put(&output->text,
             contrast->is_partial ? ". Some callees or values are left out\n" : "\n");
    differences_put(&reporter);
    values_put(&reporter);
    trees_put(&reporter);
    short_names_release(&reporter.labels);
}

static void side_put_json(struct buffer *out, const char *key, const struct contrast *contrast,
                          enum side side)
{
    const struct contrast_side *sums = &contrast->sides[side];
    json_object_begin(out, key);
    json_key_u64(out, "count", sums->count);
    json_key_u64(out, "sample", sums->given);
    json_key_u64(out, "mean_ns", mean_ns(contrast, side, sums->total_ns));
    json_array_begin(out, "children");
    struct walk walk = walk_begin(&sums->tree);
    for (uint32_t at = walk_next(&walk, (uint32_t)sums->tree.count); at != ID_NONE;) {
        const struct tree_node *node = &sums->tree.nodes[at];
        json_object_begin(out, NULL);
        json_key_string(out, "function", node->symbol->name);
        json_key_u64(out, "count", node->count);
        json_key_u64(out, "total_ns", node->total_ns);
        json_key_u64(out, "self_ns", node->self_ns);
        json_array_begin(out, "children");
        at = walk_next(&walk, at);
        uint32_t next_depth = at != ID_NONE ? sums->tree.nodes[at].depth : 0;
        for (uint32_t depth = node->depth + 1; depth > next_depth; depth--) {
            json_array_end(out);
            json_object_end(out);
        }
    }
    free(walk.first_child);
    json_array_end(out);
    json_object_end(out);
}

static void json_report(struct buffer *out, const struct contrast *contrast)
{
    json_row_begin(out, "comparison", NULL);
    struct function_times **differences = contrast_differences(contrast);
    json_array_begin(out, "differences");
    for (struct function_times **at = differences; *at && contrast->sides[SIDE_USUAL].given; at++) {
        json_object_begin(out, NULL);
        json_key_string(out, "function", (*at)->symbol->name);
        json_key_u64(out, "extra_ns", (uint64_t)(*at)->growth_ns);
        json_key_u64(out, "slow_ns", mean_ns(contrast, SIDE_SLOW, (*at)->self_ns[SIDE_SLOW]));
        json_key_u64(out, "usual_ns", mean_ns(contrast, SIDE_USUAL, (*at)->self_ns[SIDE_USUAL]));
        json_key_string(out, "cause", slow_state(*at));
        json_object_end(out);
    }
    json_array_end(out);
    free(differences);

    struct shared_value **values = contrast_values(contrast);
    json_array_begin(out, "values");
    for (struct shared_value **at = values; *at; at++) {
        json_object_begin(out, NULL);
        json_key_string(out, "name", (*at)->name);
        json_key_printf(out, "value", "%s", (*at)->json);
        json_key_u64(out, "slow", (*at)->count[SIDE_SLOW]);
        json_key_printf(out, "usual_share", "%.6g",
                        contrast_mean(contrast, SIDE_USUAL, (*at)->count[SIDE_USUAL]));
        json_object_end(out);
    }
    json_array_end(out);
    free(values);

    side_put_json(out, "slow", contrast, SIDE_SLOW);
    side_put_json(out, "usual", contrast, SIDE_USUAL);
    json_key_flag(out, "partial", contrast->is_partial);
    if (contrast->ticks)
        json_key_string(out, "time_unit", "ticks");
    json_row_end(out);
}

void contrast_report(struct output *output, const struct contrast *contrast, bool as_json)
{
    if (as_json)
        json_report(&output->text, contrast);
    else
        text_report(output, contrast);
}
