#include "xrayctl/formats/summary/profile.h"

#include "proto/base/numbers.h"
#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/open/open.h"

#include <stdlib.h>

enum { TITLE_NAMES_MAX = 3 };

static void profile_note_process(struct profile *profile, const char *name)
{
    size_t known = profile->process_names.chains.count;
    if (known > TITLE_NAMES_MAX || key_map_find(&profile->process_names, name, strlen(name)))
        return;
    key_map_enter(&profile->process_names, name, strlen(name));
    if (known == TITLE_NAMES_MAX)
        text_put(&profile->title, " and others");
    else
        text_printf(&profile->title, "%s%s", known > 0 ? ", " : "", name);
}

static void on_paths(void *context, struct process *process, const struct frame *frame)
{
    struct profile *profile = context;
    model_add_frame(&profile->model, process, frame);
    profile_note_process(profile, process->facts.name);
}

/* Not the handler of gaps and mutings, so that the source still reports each as it comes. */
static void on_frame(void *context, struct process *process, const struct frame *frame)
{
    struct profile *profile = context;
    if (frame->type == FRAME_GAP || frame->type == FRAME_MUTED || frame->type == FRAME_STATS)
        model_add_frame(&profile->model, process, frame);
}

/* Roots come first, and every node after its parent. */
static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct tree_node *nodes = context;
    const struct tree_node *a = &nodes[*(const uint32_t *)left];
    const struct tree_node *b = &nodes[*(const uint32_t *)right];
    int order = COMPARE((uint32_t)(a->parent + 1), (uint32_t)(b->parent + 1));
    return order != 0 ? order : strcmp(a->symbol->label, b->symbol->label);
}

/* With no recursion: a traced program's stack may be deeper than ours. */
static void profile_lay_out(struct profile *profile)
{
    struct tree_node *nodes = profile->model.tree.nodes;
    size_t count = profile->model.tree.count;
    profile->widths_ns = call_tree_widths(&profile->model.tree);
    profile->starts_ns = allocated(calloc(count + 1, sizeof *profile->starts_ns));
    profile->order = allocated(calloc(count + 1, sizeof *profile->order));
    uint32_t *sorted = allocated(calloc(3 * count + 1, sizeof *sorted));
    uint32_t *subtree_nodes = sorted + count, *places = sorted + 2 * count;
    for (size_t i = count; i-- > 0;) {
        profile->width_ns += nodes[i].self_ns;
        subtree_nodes[i]++;
        if (nodes[i].parent != ID_NONE)
            subtree_nodes[nodes[i].parent] += subtree_nodes[i];
    }
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, compare_siblings, nodes);

    uint32_t parent = ID_NONE, place = 0;
    uint64_t start_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t node = sorted[i];
        if (nodes[node].parent != parent) {
            parent = nodes[node].parent;
            place = places[parent] + 1;
            start_ns = profile->starts_ns[parent];
        }
        places[node] = place;
        profile->order[place] = node;
        profile->starts_ns[node] = start_ns;
        place += subtree_nodes[node];
        start_ns += profile->widths_ns[node];
    }
    free(sorted);
}

void profile_release(struct profile *profile)
{
    model_release(&profile->model);
    names_release(&profile->names);
    free(profile->starts_ns);
    free(profile->widths_ns);
    free(profile->order);

    key_map_release(&profile->process_names, NULL);
    buffer_release(&profile->title);
    short_names_release(&profile->labels);
    buffer_release(&profile->scratch);
}

int profile_read(struct profile *profile, const struct options *options)
{
    struct request request = options->request;
    request.view = "stats";
    request.paths = profile->model.rules.paths != KEEP_NO_PATHS;
    struct handlers handlers = {
        .context = profile,
        .on = {[FRAME_PATHS] = on_paths},
        .raw = on_frame,
    };
    int status = source_run(options, &request, &handlers);
    if (profile->model.tree.overflowed)
        message("too many call paths to keep apart: later ones count as their callers' self "
                "time. Choose fewer with --functions or --skip");
    if (profile->is_filtered)
        call_tree_absorb_filtered(&profile->model.tree);
    text_finish(&profile->title);
    profile_lay_out(profile);
    return status;
}

int profile_run(const struct options *options, profile_writer *write, void *context)
{
    struct output output;
    if (!output_open(&output, options->output))
        return STATUS_FAILURE;
    struct profile profile = {
        .model.rules = {.names = &profile.names, .paths = KEEP_CALL_TREE},
        /* A graph's boxes have no widths, and give the true self time. */
        .is_filtered = options->request.filter && write != profile_write_dot,
    };
    int status = profile_read(&profile, options);
    if (profile.model.tree.count > 0 || status == STATUS_OK || status == STATUS_DAMAGED)
        write(&profile, &output, context);
    profile_release(&profile);
    return output_close(&output, status);
}

bool profile_is_muted(const struct profile *profile, const struct symbol *symbol)
{
    const struct model_row *row = model_find(&profile->model, symbol);
    return row && row->figures.muted_ns > 0;
}

struct short_text profile_duration(const struct profile *profile, uint64_t ns)
{
    return text_duration(ns, profile->model.ticks);
}

double profile_percent(const struct profile *profile, uint64_t ns)
{
    return profile->width_ns > 0 ? 100.0 * (double)ns / (double)profile->width_ns : 0;
}

const char *profile_caveat(struct profile *profile, const char *muted_mark)
{
    struct buffer *text = &profile->scratch;
    size_t muted = model_count_muted(&profile->model);
    struct losses losses = model_totals(&profile->model, NULL).losses;
    bool has_gaps = losses_sum(&losses).gaps > 0;
    buffer_clear(text);
    if (has_gaps) {
        text_put(text, "Incomplete: ");
        losses_describe(&losses, text);
    }
    if (muted > 0)
        text_printf(text, "%s%zu function%s muted by the budget%s",
                    text->size > 0 ? "; " : "Incomplete: ", muted, muted == 1 ? "" : "s",
                    muted_mark);
    if (profile->model.tree.overflowed)
        text_printf(text, "%ssome call paths count as their callers",
                    text->size > 0 ? "; " : "Incomplete: ");
    return text->size > 0 ? text_finish(text) : NULL;
}

/* Graphviz reads entities in quoted strings too. */
static const char *markup_for(uint32_t code_point)
{
    switch (code_point) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '"':
        return "&quot;";
    case 0xfffe:
    case 0xffff:
        return "&#xfffd;";
    default:
        return NULL;
    }
}

void profile_put_markup(struct buffer *out, const char *name, size_t characters_max)
{
    struct buffer safe = {0};
    text_name(&safe, name);
    out->failed |= safe.failed;
    for (size_t at = 0, characters = 1; at < safe.size; characters++) {
        uint32_t code_point = 0;
        size_t size = utf8_decode(safe.data + at, safe.size - at, &code_point);
        if (size == 0 || (characters >= characters_max && at + size < safe.size)) {
            text_put(out, "\xe2\x80\xa6");
            break;
        }
        if (markup_for(code_point))
            text_put(out, markup_for(code_point));
        else
            buffer_append(out, safe.data + at, size);
        at += size;
    }
    buffer_release(&safe);
}
