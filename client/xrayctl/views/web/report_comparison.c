/* How a function's slow calls differ from its usual ones. Times are means, for each call. */
#include <stdlib.h>

#include "xrayctl/model/own_times.h"
#include "xrayctl/views/web/report_parts.h"

enum { LINES_SHOWN = 8, SHOWN_SHARE = 100, VALUE_SHOWN_BYTES = 200 };

static void put_mean(struct report *report, const char *key, const struct contrast *contrast,
                     enum side side, uint64_t sum)
{
    json_key_printf(report->out, key, "%.9g", contrast_mean(contrast, side, sum));
}

static void put_side(struct report *report, const char *key, const struct contrast *contrast,
                     enum side side)
{
    json_object_begin(report->out, key);
    json_key_u64(report->out, "count", contrast->sides[side].count);
    json_key_u64(report->out, "sample", contrast->sides[side].given);
    put_mean(report, "mean", contrast, side, contrast->sides[side].total_ns);
    json_object_end(report->out);
}

static void put_differences(struct report *report, const struct contrast *contrast)
{
    struct function_times **list = contrast_differences(contrast);
    double least_ns =
        contrast_mean(contrast, SIDE_SLOW, contrast->sides[SIDE_SLOW].total_ns) / SHOWN_SHARE;
    json_array_begin(report->out, "differences");
    for (size_t i = 0; list[i] && i < LINES_SHOWN && list[i]->growth_ns >= least_ns; i++) {
        const uint64_t *self_ns = list[i]->self_ns;
        json_object_begin(report->out, NULL);
        report_key_name(report, list[i]->symbol);
        put_mean(report, "slow", contrast, SIDE_SLOW, self_ns[SIDE_SLOW]);
        put_mean(report, "usual", contrast, SIDE_USUAL, self_ns[SIDE_USUAL]);
        json_key_string(report->out, "state",
                        own_time_state(self_ns[SIDE_SLOW], list[i]->slow_waits));
        json_object_end(report->out);
    }
    json_array_end(report->out);
    free(list);
}

static void put_values(struct report *report, const struct contrast *contrast)
{
    struct shared_value **list = contrast_values(contrast);
    json_key_bool(report->out, "has_values", contrast->values.count > 0);
    json_array_begin(report->out, "values");
    for (size_t i = 0; list[i] && i < LINES_SHOWN; i++) {
        struct buffer text = {0};
        text_printf(&text, "%s = %.*s%s", list[i]->name, VALUE_SHOWN_BYTES, list[i]->json,
                    strlen(list[i]->json) > VALUE_SHOWN_BYTES ? "…" : "");
        json_object_begin(report->out, NULL);
        json_key_string(report->out, "text", text_finish(&text));
        put_mean(report, "slow", contrast, SIDE_SLOW, list[i]->count[SIDE_SLOW]);
        put_mean(report, "usual", contrast, SIDE_USUAL, list[i]->count[SIDE_USUAL]);
        json_object_end(report->out);
        buffer_release(&text);
    }
    json_array_end(report->out);
    free(list);
}

static void put_paths(struct report *report, const struct contrast *contrast)
{
    const struct contrast_side *slow = &contrast->sides[SIDE_SLOW];
    const struct call_tree *others = &contrast->sides[SIDE_USUAL].tree;
    json_array_begin(report->out, "paths");
    for (size_t i = 0; i < slow->tree.count; i++) {
        const struct tree_node *node = &slow->tree.nodes[i];
        if (node->total_ns < slow->total_ns / SHOWN_SHARE)
            continue;
        uint32_t found = call_tree_find(others, node->id);
        struct tree_node usual = found != ID_NONE ? others->nodes[found] : (struct tree_node){0};
        report_element(report, node->id);
        report_key_id(report, "parent", node->depth > 0 ? slow->tree.nodes[node->parent].id : 0);
        report_key_name(report, node->symbol);
        put_mean(report, "slow", contrast, SIDE_SLOW, node->total_ns);
        put_mean(report, "usual", contrast, SIDE_USUAL, usual.total_ns);
        put_mean(report, "slow_calls", contrast, SIDE_SLOW, node->count);
        put_mean(report, "usual_calls", contrast, SIDE_USUAL, usual.count);
        json_object_end(report->out);
    }
    json_array_end(report->out);
}

void report_comparison(struct report *report, struct dashboard *dashboard)
{
    struct buffer *out = report->out;
    const struct symbol *symbol = id_map_get(&report->range.names->symbols, report->query->compare);
    if (!symbol || report->collector->refusal.message[0]) {
        json_key_string(out, "comparison", NULL);
        return;
    }
    json_object_begin(out, "comparison");
    report_key_name(report, symbol);
    /* Starting a collector may end the report's own, so nothing of that is used afterwards. */
    struct topic topic = {report->collector->filter, symbol->name, report->query->over_ns};
    const struct collector *collector = dashboard_collector(dashboard, topic, false);
    const struct contrast *contrast = &collector->contrast;
    json_key_string(out, "refusal",
                    collector->refusal.message[0] ? collector->refusal.message : NULL);
    json_key_u64(out, "since_ms", collector->made_ns / NS_PER_MS);
    json_key_bool(out, "finished", collector->is_complete);
    json_key_bool(out, "partial", contrast->is_partial);
    put_side(report, "slow", contrast, SIDE_SLOW);
    put_side(report, "usual", contrast, SIDE_USUAL);
    put_differences(report, contrast);
    put_values(report, contrast);
    put_paths(report, contrast);
    json_object_end(out);
}
