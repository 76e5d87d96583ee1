#include "xrayctl/model/explanation.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"

enum { SHOWN_SHARE = 100, LABEL_COLUMNS_MIN = 24, LABEL_COLUMNS_MAX = 64, LEVELS_MAX = 40 };
enum { WAIT_SHOWN_SHARE = 1000 };

/* What is worked out for a callee, or for the call itself, which is the last. */
struct node {
    uint32_t first_shown, next_shown; /* Its first callee that is shown, and its next sibling. */
    bool is_shown;
    bool has_events;
    bool has_causes; /* That are long enough to be shown. */
    bool has_callees;
    uint32_t folded_count; /* Of its callees that are not shown. */
    uint64_t folded_ns;
    struct waits shown_waits; /* Of those that are. */
};

struct printer {
    struct output *output;
    const struct slow_call *call;
    struct short_names *labels;
    struct node *nodes;
    uint64_t least_ns;
    size_t indent;
    size_t width;      /* Of the names' column. */
    bool is_measuring; /* It only finds that width. */
};

static const char *duration_text(const struct slow_call *call, uint64_t ns, struct short_text *room)
{
    *room = text_duration(ns, call->time_form == TIME_IN_TICKS);
    return room->text;
}

#define DURATION(call, ns) duration_text(call, ns, &(struct short_text){{0}})

void explanation_put_waits(struct buffer *out, const struct slow_call *call)
{
    if (!call->waits.is_known)
        return;
    text_printf(out, "running %s", DURATION(call, waits_cpu_ns(call->waits, call->duration_ns)));
    struct waits waits = waits_within(call->waits, call->duration_ns);
    uint64_t least_ns = call->duration_ns / WAIT_SHOWN_SHARE;
    if (waits.blocked_ns - waits.unsplit_ns > least_ns)
        text_printf(out, ", blocked %s", DURATION(call, waits.blocked_ns - waits.unsplit_ns));
    if (waits.preempted_ns > least_ns)
        text_printf(out, ", waiting for a CPU %s", DURATION(call, waits.preempted_ns));
    if (waits.unsplit_ns > least_ns)
        text_printf(out, ", off CPU %s", DURATION(call, waits.unsplit_ns));
}

static uint32_t index_of(const struct slow_call *call, uint32_t node)
{
    return node < call->callee_count ? node : (uint32_t)call->callee_count;
}

/* Callees come after their callers, so going backwards finishes each before its caller. */
static struct node *nodes_make(const struct slow_call *call, uint64_t least_ns)
{
    struct node *nodes = allocated(calloc(call->callee_count + 1, sizeof *nodes));
    for (size_t i = 0; i <= call->callee_count; i++)
        nodes[i].first_shown = ID_NONE;
    for (size_t i = 0; i < call->event_count; i++) {
        struct node *node = &nodes[index_of(call, call->events[i].place.node)];
        node->is_shown = node->has_events = true;
    }
    const struct saved_causes *causes = &call->causes;
    for (size_t i = 0; i < causes->wait_count; i++)
        nodes[index_of(call, causes->waits[i].node)].has_causes |=
            causes->waits[i].off_cpu_ns >= least_ns;
    for (size_t i = 0; i < causes->sample_count; i++)
        nodes[index_of(call, causes->samples[i].node)].has_causes |=
            causes->samples[i].total_ns >= least_ns;
    for (uint32_t i = (uint32_t)call->callee_count; i-- > 0;) {
        const struct path_row *row = &call->callees[i].row;
        struct node *parent = &nodes[index_of(call, row->parent)];
        parent->has_callees = true;
        if (nodes[i].is_shown || call->callees[i].captured || row->total_ns >= least_ns) {
            parent->is_shown = true;
            nodes[i].next_shown = parent->first_shown;
            parent->first_shown = i;
            waits_add(&parent->shown_waits, waits_within(row->waits, row->total_ns));
        } else {
            parent->folded_count++;
            parent->folded_ns += row->total_ns;
        }
    }
    return nodes;
}

static size_t columns_before(const struct printer *printer, size_t level)
{
    return printer->indent + 2 * (MIN(level, LEVELS_MAX));
}

/* Starts a line with `label`, which it releases, and a time. False while measuring. */
static bool line_begin(struct printer *printer, size_t level, struct buffer *label, uint64_t ns,
                       bool is_estimate)
{
    struct buffer *out = &printer->output->text;
    size_t columns = columns_before(printer, level) + label->size;
    if (printer->is_measuring && columns > printer->width && columns <= LABEL_COLUMNS_MAX)
        printer->width = columns;
    if (!printer->is_measuring) {
        text_spaces(out, columns_before(printer, level));
        buffer_append(out, label->data, label->size);
        text_spaces(out, columns < printer->width ? printer->width - columns : 0);
        const char *time = DURATION(printer->call, ns);
        text_printf(out, " %*s%s", 9 - (int)(strlen(time) < 8 ? strlen(time) : 8),
                    is_estimate ? "~" : "", time);
    }
    buffer_release(label);
    return !printer->is_measuring;
}

static void remark_put(const struct printer *printer, enum style style, const char *what,
                       uint64_t ns)
{
    if (ns < printer->least_ns)
        return;
    output_style(printer->output, style);
    text_printf(&printer->output->text, "   %s %s", what, DURATION(printer->call, ns));
    output_style(printer->output, STYLE_PLAIN);
}

static bool wait_is_shown(const struct printer *printer, const struct saved_wait *wait,
                          uint32_t index)
{
    return index_of(printer->call, wait->node) == index && wait->off_cpu_ns >= printer->least_ns;
}

/* "blocked 20 ms in fsync /data/log". The time goes without saying if it is nearly all the line's.
 */
static void cause_put(const struct printer *printer, const struct saved_wait *wait,
                      uint64_t total_ns)
{
    struct buffer *out = &printer->output->text;
    output_style(printer->output, STYLE_YELLOW);
    text_put(out, "   blocked ");
    if (wait->off_cpu_ns < total_ns - total_ns / 10)
        text_printf(out, "%s ", DURATION(printer->call, wait->off_cpu_ns));
    text_put(out, wait->cause);
    output_style(printer->output, STYLE_PLAIN);
}

/* Ends the line, and adds one for each of the node's waits but the first, and for who ended them.
 */
static void more_waits_put(const struct printer *printer, uint32_t index, size_t level,
                           const struct saved_wait *first)
{
    const struct saved_causes *causes = &printer->call->causes;
    struct buffer *out = &printer->output->text;
    for (const struct saved_wait *wait = first; wait && wait < causes->waits + causes->wait_count;
         wait++) {
        if (!wait_is_shown(printer, wait, index))
            continue;
        if (wait != first) {
            text_char(out, '\n');
            text_spaces(out, columns_before(printer, level) + 1);
            cause_put(printer, wait, UINT64_MAX);
        }
        for (const char *line = wait->others, *end; (end = strchr(line, '\n')); line = end + 1) {
            text_char(out, '\n');
            text_spaces(out, columns_before(printer, level) + 6);
            buffer_append(out, line, (size_t)(end - line));
        }
    }
    text_char(out, '\n');
}

/* A wait is told once: on the deepest line that has it. */
static void waits_put(const struct printer *printer, uint32_t index, size_t level,
                      struct waits waits, uint64_t total_ns)
{
    const struct saved_causes *causes = &printer->call->causes;
    const struct saved_wait *first = NULL;
    uint64_t named_ns = 0;
    for (size_t i = causes->wait_count; i-- > 0;) {
        if (wait_is_shown(printer, &causes->waits[i], index)) {
            first = &causes->waits[i];
            named_ns += first->off_cpu_ns;
        }
    }
    waits = waits.is_known ? waits_within(waits, total_ns) : (struct waits){0};
    struct waits below = printer->nodes[index].shown_waits;
    uint64_t own_ns = excess(waits_off_cpu_ns(waits), waits_off_cpu_ns(below) + named_ns);
    /* What is unsplit in a callee, and certain in its caller, may still be the callee's. */
    uint64_t blocked_ns = excess(waits.blocked_ns - waits.unsplit_ns, below.blocked_ns + named_ns);
    uint64_t preempted_ns = excess(waits.preempted_ns, below.preempted_ns + below.unsplit_ns);
    remark_put(printer, STYLE_RED, "waiting for a CPU",
               preempted_ns < own_ns ? preempted_ns : own_ns);
    remark_put(printer, STYLE_YELLOW, "off CPU", excess(own_ns, blocked_ns + preempted_ns));
    remark_put(printer, STYLE_YELLOW, first ? "other waits" : "blocked",
               blocked_ns < own_ns ? blocked_ns : own_ns);
    if (first)
        cause_put(printer, first, total_ns);
    more_waits_put(printer, index, level, first);
}

/* NOLINTNEXTLINE(misc-no-recursion): a call has SAMPLED_ROWS_MAX at most. */
static void samples_put(struct printer *printer, uint32_t index, uint32_t parent, size_t level)
{
    const struct saved_causes *causes = &printer->call->causes;
    struct buffer *out = &printer->output->text;
    for (uint32_t i = 0; printer->nodes[index].has_causes && i < causes->sample_count; i++) {
        const struct saved_sample *sample = &causes->samples[i];
        if (index_of(printer->call, sample->node) != index || sample->parent != parent ||
            sample->total_ns < printer->least_ns)
            continue;
        const char *outer = parent == ID_NONE ? "" : causes->samples[parent].library;
        bool is_elsewhere = sample->library[0] && strcmp(sample->library, outer) != 0;
        /* A library's inner functions are of interest only where the time was spent. */
        if (sample->library[0] && !is_elsewhere && sample->self_ns < printer->least_ns) {
            samples_put(printer, index, i, level);
            continue;
        }
        struct buffer label = {0};
        text_printf(&label, "~ %s", short_names_get(printer->labels, sample->function));
        if (line_begin(printer, level, &label, sample->total_ns, true)) {
            output_style(printer->output, STYLE_DIM);
            if (parent == ID_NONE || is_elsewhere)
                text_printf(out, "   sampled%s%s", is_elsewhere ? ", in " : "", sample->library);
            output_style(printer->output, STYLE_PLAIN);
            text_char(out, '\n');
        }
        samples_put(printer, index, i, level + 1);
    }
}

/* Those of one node that were logged after `from` nodes had been called, and before node `to`. */
static void events_put(const struct printer *printer, uint32_t index, size_t level, size_t from,
                       size_t to)
{
    const struct slow_call *call = printer->call;
    for (size_t i = 0; !printer->is_measuring && i < call->event_count; i++) {
        struct event_place place = call->events[i].place;
        if (index_of(call, place.node) != index || place.nodes_before < from ||
            place.nodes_before > to)
            continue;
        text_spaces(&printer->output->text, columns_before(printer, level));
        output_style(printer->output, STYLE_CYAN);
        text_printf(&printer->output->text, "* %s", call->events[i].line);
        output_style(printer->output, STYLE_DIM);
        text_printf(&printer->output->text, "   at +%s",
                    DURATION(call, excess(call->events[i].time_ns, call->start_ns)));
        output_style(printer->output, STYLE_PLAIN);
        text_char(&printer->output->text, '\n');
    }
}

/* Recursion that does nothing else takes one line. Returns its innermost level. */
static uint32_t callee_put(struct printer *printer, uint32_t index, size_t level)
{
    const struct callee *callees = printer->call->callees, *callee = &callees[index];
    const struct node *node = &printer->nodes[index];
    size_t levels = 1;
    uint64_t self_ns = callee->row.self_ns;
    for (; node->first_shown != ID_NONE && !node->has_events && !node->has_causes &&
           node->folded_ns < printer->least_ns &&
           callees[node->first_shown].symbol == callee->symbol &&
           printer->nodes[node->first_shown].next_shown == ID_NONE;
         levels++) {
        index = node->first_shown;
        node = &printer->nodes[index];
        self_ns += callees[index].row.self_ns;
    }

    struct buffer label = {0};
    text_name(&label, short_names_get(printer->labels, callee->symbol->label));
    if (callee->row.count > 1)
        text_printf(&label, "  x%s", text_count(callee->row.count).text);
    if (levels > 1)
        text_printf(&label, "  (%s levels%s)", text_count(levels).text,
                    printer->call->is_partial && !node->has_callees ? " or more" : "");
    text_put(&label, callee->is_muted ? "  (muted)" : "");
    text_put(&label, callee->row.at_least ? "  (at least)" : "");
    if (!line_begin(printer, level, &label, callee->row.total_ns, false))
        return index;
    if (node->first_shown != ID_NONE || node->folded_ns >= printer->least_ns)
        remark_put(printer, STYLE_PLAIN, "self", self_ns);
    waits_put(printer, index, level, callee->row.waits, callee->row.total_ns);
    if (callee->captured) {
        text_spaces(&printer->output->text, columns_before(printer, level));
        text_printf(&printer->output->text, "%s%s\n", callee->captured,
                    callee->row.count > 1 ? "  (of the slowest)" : "");
    }
    return index;
}

/* NOLINTNEXTLINE(misc-no-recursion): a frame has room for a few thousand levels at most. */
static void callees_put(struct printer *printer, uint32_t index, size_t level)
{
    const struct node *node = &printer->nodes[index];
    size_t from = 0;
    for (uint32_t at = node->first_shown; at != ID_NONE; at = printer->nodes[at].next_shown) {
        if (node->has_events)
            events_put(printer, index, level, from, at);
        from = (size_t)at + 1;
        uint32_t innermost = callee_put(printer, at, level);
        callees_put(printer, innermost, level + 1);
        samples_put(printer, innermost, ID_NONE, level + 1);
    }
    if (node->has_events)
        events_put(printer, index, level, from, SIZE_MAX);
    if (node->folded_ns < printer->least_ns)
        return;
    struct buffer label = {0};
    text_printf(&label, "(%s more, each under 1%%)", text_count(node->folded_count).text);
    if (line_begin(printer, level, &label, node->folded_ns, false))
        text_char(&printer->output->text, '\n');
}

static void tree_put(struct printer *printer)
{
    const struct slow_call *call = printer->call;
    const struct node *root = &printer->nodes[call->callee_count];
    callees_put(printer, (uint32_t)call->callee_count, 0);
    if (!call->callees || call->self_ns < printer->least_ns)
        return;
    struct buffer label = {0};
    text_put(&label, call->is_partial    ? "(self, and what is left out)"
                     : root->has_callees ? "(self)"
                                         : "(self: it called nothing traced)");
    bool is_plain = root->first_shown == ID_NONE && !root->has_causes;
    if (line_begin(printer, 0, &label, call->self_ns, false))
        waits_put(printer, (uint32_t)call->callee_count, 0,
                  is_plain ? (struct waits){0} : call->waits, call->duration_ns);
    samples_put(printer, (uint32_t)call->callee_count, ID_NONE, 1);
}

void explanation_put_tree(struct output *output, const struct slow_call *call,
                          struct short_names *labels, size_t indent)
{
    uint64_t least_ns = call->duration_ns / SHOWN_SHARE + 1;
    struct printer printer = {
        output, call, labels, nodes_make(call, least_ns), least_ns, indent, LABEL_COLUMNS_MIN,
        true};
    tree_put(&printer);
    printer.is_measuring = false;
    tree_put(&printer);
    free(printer.nodes);
    if (call->is_partial) {
        text_spaces(&output->text, indent);
        text_put(
            &output->text,
            "(partial tree: some callees are left out, and count only in their callers' totals)\n");
    }
    if (call->events_omitted > 0) {
        text_spaces(&output->text, indent);
        text_printf(&output->text, "and %s more events\n", text_count(call->events_omitted).text);
    }
}
