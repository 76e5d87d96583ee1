#include "xrayctl/formats/summary/diff_report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "xrayctl/base/json.h"
#include "xrayctl/formats/summary/account_report.h"

static const struct {
    const char *key, *words;
} change_names[CHANGE_COUNT] = {
    [CHANGE_SLOWER] = {"slower", "slower for each call"},
    [CHANGE_FASTER] = {"faster", "faster for each call"},
    [CHANGE_MORE_CALLS] = {"more-calls", "called more often"},
    [CHANGE_FEWER_CALLS] = {"fewer-calls", "called less often"},
    [CHANGE_NEW] = {"new", "new"},
    [CHANGE_GONE] = {"gone", "gone"},
};

enum { CHANGES_FOR_THE_WORSE = 1 << CHANGE_SLOWER | 1 << CHANGE_MORE_CALLS | 1 << CHANGE_NEW };

void diff_put_verdict(struct buffer *out, const struct difference *difference)
{
    if (difference->verdict.changes == 0)
        text_put(out, difference->is_muted ? "muted, so not compared" : "within the noise");
    const char *separator = "";
    for (enum change change = 0; change < CHANGE_COUNT; change++) {
        if (difference->verdict.changes >> change & 1) {
            text_printf(out, "%s%s", separator, change_names[change].words);
            separator = ", ";
        }
    }
}

static void put_signed(struct buffer *out, int64_t ns, bool ticks)
{
    text_printf(out, "%c%s", ns < 0 ? '-' : '+', text_duration((uint64_t)llabs(ns), ticks).text);
}

static const struct column {
    const char *heading;
    enum figure figure;
    bool is_per_call;
} columns[] = {
    {"count", FIGURE_CALLS, false}, {"self", FIGURE_SELF, false}, {"self/call", FIGURE_SELF, true},
    {"total", FIGURE_TOTAL, false}, {"p50", FIGURE_P50, false},   {"p90", FIGURE_P90, false},
    {"p99", FIGURE_P99, false},
};
enum { COLUMN_COUNT = sizeof columns / sizeof *columns };

static int cell_width(const struct comparison *comparison, size_t column)
{
    return column == 0 || comparison->ticks ? 13 : 9;
}

static double cell_value(const struct model_row *row, size_t column)
{
    double value = (double)figures_value(&row->figures, columns[column].figure);
    return columns[column].is_per_call ? value / fmax((double)row->figures.count, 1) : value;
}

static void put_side(struct buffer *out, const struct comparison *comparison, const char *side,
                     const struct model_row *row)
{
    if (!row)
        return;
    text_printf(out, "  %-6s", side);
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        uint64_t value = (uint64_t)(cell_value(row, i) + 0.5);
        text_printf(out, " %*s", cell_width(comparison, i) - (i == 0),
                    (i == 0 ? text_count(value) : text_duration(value, comparison->ticks)).text);
    }
    text_char(out, '\n');
}

static struct short_text ratio_text(double before, double after)
{
    struct short_text result = {"="};
    if (before == 0 && after != 0)
        result.text[0] = '-';
    else if (after >= 2 * before && after > 0)
        snprintf(result.text, sizeof result.text, "x%.1f", after / before);
    else if (after != before)
        snprintf(result.text, sizeof result.text, "%+.0f%%", 100 * (after / before - 1));
    return result;
}

static void end_verdict(struct buffer *out, const struct verdict *verdict)
{
    if (!isnan(verdict->p_value))
        text_printf(out, " (p=%.2g)", verdict->p_value);
    text_char(out, '\n');
}

static void put_function(struct output *output, const struct comparison *comparison,
                         const struct difference *difference, const char *name)
{
    struct buffer *out = &output->text;
    output_style(output, STYLE_BOLD);
    text_name(out, name);
    output_style(output, STYLE_PLAIN);
    text_put(out, ": ");
    output_style(output, difference->verdict.changes & CHANGES_FOR_THE_WORSE ? STYLE_RED
                         : difference->verdict.changes                       ? STYLE_CYAN
                                                                             : STYLE_DIM);
    diff_put_verdict(out, difference);
    output_style(output, STYLE_PLAIN);
    if (difference->verdict.changes != 0) {
        text_put(out, ", self time ");
        put_signed(out, difference->self_change_ns, comparison->ticks);
    }
    end_verdict(out, &difference->verdict);
    put_side(out, comparison, "before", difference->before);
    put_side(out, comparison, "after", difference->after);
    if (!difference->before || !difference->after || difference->is_muted)
        return;
    text_printf(out, "  %-6s", "");
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        text_printf(
            out, " %*s", cell_width(comparison, i) - (i == 0),
            ratio_text(cell_value(difference->before, i), cell_value(difference->after, i)).text);
    text_char(out, '\n');
}

static void put_whole(struct buffer *out, const struct comparison *comparison)
{
    unsigned changes = comparison->whole.changes;
    text_printf(out, "The whole run: %s, from %s to %s (%s)",
                !changes                       ? "within the noise"
                : changes & 1 << CHANGE_SLOWER ? "slower"
                                               : "faster",
                text_duration((uint64_t)comparison->before_ns, comparison->ticks).text,
                text_duration((uint64_t)comparison->after_ns, comparison->ticks).text,
                ratio_text(comparison->before_ns, comparison->after_ns).text);
    end_verdict(out, &comparison->whole);
}

static void put_summary(struct buffer *out, const struct comparison *comparison)
{
    size_t compared = comparison->count - comparison->muted_count;
    if (comparison->changed_count == 0)
        text_printf(out, "No change beyond the noise, in %s", text_count(compared).text);
    else
        text_printf(out, "Changed beyond the noise: %s of %s",
                    text_count(comparison->changed_count).text, text_count(compared).text);
    text_printf(out, " function%s.\n", compared == 1 ? "" : "s");
    if (!comparison->has_gaps)
        put_whole(out, comparison);
    text_printf(out,
                "A change is by %g%%, and by %s in all. Only running and blocked time count.\n",
                100 * comparison->margin,
                text_duration((uint64_t)comparison->floor_ns, comparison->ticks).text);
    if (comparison->scatter > 0)
        text_printf(out, "The busiest functions scatter by %.0f%%, which counts as noise.\n",
                    100 * comparison->scatter);
    text_printf(out, "Runs: %zu before, %zu after. %s\n", comparison->before_runs,
                comparison->after_runs,
                sample_can_test(comparison->before_runs, comparison->after_runs)
                    ? "Changes are significant by the Mann-Whitney U test."
                    : "To tell a slower machine from a slower program, give 4 or more of each.");
    if (comparison->muted_count > 0)
        text_printf(out, "Muted by the budget, and not compared: %s function%s.\n",
                    text_count(comparison->muted_count).text,
                    comparison->muted_count == 1 ? "" : "s");
    if (comparison->has_gaps)
        text_put(out, "Some calls were lost, so counts are not compared.\n");
}

void diff_report_text(struct output *output, const struct comparison *comparison, bool all,
                      uint64_t top)
{
    struct short_names names = {0};
    struct buffer *out = &output->text;
    if (all || comparison->changed_count > 0) {
        output_style(output, STYLE_BOLD);
        text_spaces(out, strlen("  before"));
        for (size_t i = 0; i < COLUMN_COUNT; i++)
            text_printf(out, " %*s", cell_width(comparison, i) - (i == 0), columns[i].heading);
        output_style(output, STYLE_PLAIN);
        text_char(out, '\n');
    }
    uint64_t shown = 0;
    for (size_t i = 0; i < comparison->count && shown < top; i++) {
        const struct difference *difference = comparison->differences[i];
        if (!all && difference->verdict.changes == 0)
            continue;
        put_function(output, comparison, difference,
                     short_names_get(&names, difference->symbol->label));
        output_pace(output);
        shown++;
    }
    text_put(out, shown > 0 ? "\n" : "");
    put_summary(out, comparison);
    short_names_release(&names);
}

static void put_json_side(struct buffer *out, const char *key, const struct model_row *row)
{
    json_key(out, key);
    if (!row) {
        text_put(out, "null");
        return;
    }
    json_row_begin(out, "function", NULL);
    json_key_string(out, "function", row->key.symbol->name);
    account_report_figures(out, row);
    json_object_end(out);
}

static void put_json_verdict(struct buffer *out, const struct verdict *verdict)
{
    json_array_begin(out, "changes");
    for (enum change change = 0; change < CHANGE_COUNT; change++)
        if (verdict->changes >> change & 1)
            json_key_string(out, NULL, change_names[change].key);
    json_array_end(out);
    if (!isnan(verdict->p_value))
        json_key_printf(out, "p", "%.3g", verdict->p_value);
}

void diff_report_json(struct output *output, const struct comparison *comparison, uint64_t top)
{
    struct buffer *out = &output->text;
    for (size_t i = 0; i < comparison->count && i < top; i++) {
        const struct difference *difference = comparison->differences[i];
        json_row_begin(out, "difference", NULL);
        json_key_string(out, "function", difference->symbol->name);
        put_json_verdict(out, &difference->verdict);
        if (difference->is_muted)
            json_key_bool(out, "muted", true);
        else
            json_key_printf(out, "self_change_ns", "%" PRId64, difference->self_change_ns);
        put_json_side(out, "before", difference->before);
        put_json_side(out, "after", difference->after);
        json_row_end(out);
        output_pace(output);
    }
    if (comparison->has_gaps)
        return;
    json_row_begin(out, "whole", NULL);
    put_json_verdict(out, &comparison->whole);
    json_key_u64(out, "before_ns", (uint64_t)comparison->before_ns);
    json_key_u64(out, "after_ns", (uint64_t)comparison->after_ns);
    json_row_end(out);
}

struct painting {
    const struct comparison *comparison;
    const struct call_tree *before;
    double largest_ns; /* The largest change of any function. */
};

/* From nearly white to full red or blue. Any change can be told from none. */
static uint32_t change_colour(double share)
{
    uint32_t pale = (uint32_t)(205 - 115 * sqrt(fmin(fabs(share), 1)));
    return share > 0 ? 0xff0000 | pale << 8 | pale : pale << 16 | (pale + 30) << 8 | 0xff;
}

static uint32_t paint_node(void *context, const struct tree_node *node, struct buffer *tooltip)
{
    const struct painting *painting = context;
    const struct difference *difference = comparison_find(painting->comparison, node->symbol);
    uint32_t index = call_tree_find(painting->before, node->id);
    const struct tree_node *old = index == ID_NONE ? NULL : &painting->before->nodes[index];
    bool ticks = painting->comparison->ticks;
    if (old)
        text_printf(tooltip, "\nbefore: self %s, %s call%s",
                    text_duration(old->self_ns, ticks).text, text_count(old->count).text,
                    old->count == 1 ? "" : "s");
    else
        text_put(tooltip, "\nbefore: no such path");
    if (!difference)
        return FLAME_GREY;
    text_put(tooltip, "\nthe function: ");
    diff_put_verdict(tooltip, difference);

    /* The function may have changed on other paths only. */
    double old_ns = old ? (double)old->self_ns : 0, change_ns = (double)node->self_ns - old_ns;
    bool agrees = (change_ns > 0) == (difference->self_change_ns > 0) &&
                  fabs(change_ns) > COMPARISON_MARGIN * old_ns;
    return difference->verdict.changes && agrees ? change_colour(change_ns / painting->largest_ns)
                                                 : FLAME_GREY;
}

void diff_report_svg(struct output *output, const struct comparison *comparison,
                     const struct profile *before, struct profile *after)
{
    struct painting painting = {comparison, &before->model.tree, 1};
    uint64_t gone_ns = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct difference *difference = comparison->differences[i];
        if (difference->verdict.changes)
            painting.largest_ns =
                fmax(painting.largest_ns, fabs((double)difference->self_change_ns));
        if (difference->verdict.changes & 1 << CHANGE_GONE)
            gone_ns += difference->before->figures.self_ns;
    }
    struct buffer legend = {0};
    text_printf(&legend,
                "Widths are those after: %s, from %s. Red frames gained self time, blue ones lost "
                "it, and grey is noise.",
                text_duration(after->width_ns, comparison->ticks).text,
                text_duration(before->width_ns, comparison->ticks).text);
    if (gone_ns > 0)
        text_printf(&legend, " Functions that are gone took %s.",
                    text_duration(gone_ns, comparison->ticks).text);
    struct flame_style style = {"Differential flame graph", text_finish(&legend), paint_node,
                                &painting};
    profile_write_svg(after, output, &style);
    buffer_release(&legend);
}
