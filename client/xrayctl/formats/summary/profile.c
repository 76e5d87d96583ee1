#include "xrayctl/formats/summary/profile.h"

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
    path_tree_add(&profile->tree, process, frame);
    profile_note_process(profile, process->facts.name);
}

/* Not the handler of gaps and mutings, so that the source still reports each as it comes. */
static void on_frame(void *context, struct process *process, const struct frame *frame)
{
    struct profile *profile = context;
    if (frame->type == FRAME_GAP)
        losses_add(&profile->losses, frame);
    for (size_t i = 0; frame->type == FRAME_MUTED && i < frame->count; i++) {
        const struct function *function = process_function(process, frame->muted[i]);
        key_map_enter(&profile->muted, function->name, function->name_bytes);
    }
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Roots come first, and every node after its parent. */
static int compare_siblings(const void *left, const void *right, void *context)
{
    const struct path_node *nodes = context;
    const struct path_node *a = &nodes[*(const uint32_t *)left];
    const struct path_node *b = &nodes[*(const uint32_t *)right];
    int order = compare_numbers((uint32_t)(a->parent + 1), (uint32_t)(b->parent + 1));
    return order != 0 ? order : strcmp(a->function, b->function);
}

static void profile_measure(struct profile *profile, uint32_t *subtree_nodes)
{
    for (size_t i = profile->tree.count; i-- > 0;) {
        const struct path_node *node = &profile->tree.nodes[i];
        profile->spans[i].width_ns += node->self_ns;
        profile->width_ns += node->self_ns;
        subtree_nodes[i]++;
        if (node->parent != FRAME_NONE) {
            profile->spans[node->parent].width_ns += profile->spans[i].width_ns;
            subtree_nodes[node->parent] += subtree_nodes[i];
        }
    }
}

/* With no recursion: a traced program's stack may be deeper than ours. */
static void profile_lay_out(struct profile *profile)
{
    struct path_node *nodes = profile->tree.nodes;
    size_t count = profile->tree.count;
    profile->spans = allocated(calloc(count + 1, sizeof *profile->spans));
    profile->order = allocated(calloc(count + 1, sizeof *profile->order));
    uint32_t *sorted = allocated(calloc(3 * count + 1, sizeof *sorted));
    uint32_t *subtree_nodes = sorted + count, *places = sorted + 2 * count;
    profile_measure(profile, subtree_nodes);
    for (uint32_t i = 0; i < count; i++)
        sorted[i] = i;
    qsort_r(sorted, count, sizeof *sorted, compare_siblings, nodes);

    uint32_t parent = FRAME_NONE, place = 0;
    uint64_t start_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t node = sorted[i];
        if (nodes[node].parent != parent) {
            parent = nodes[node].parent;
            place = places[parent] + 1;
            start_ns = profile->spans[parent].start_ns;
        }
        places[node] = place;
        profile->order[place] = node;
        profile->spans[node].start_ns = start_ns;
        place += subtree_nodes[node];
        start_ns += profile->spans[node].width_ns;
    }
    free(sorted);
}

static void profile_release(struct profile *profile)
{
    path_tree_release(&profile->tree);
    free(profile->spans);
    free(profile->order);
    key_map_release(&profile->muted, NULL);
    key_map_release(&profile->process_names, NULL);
    buffer_release(&profile->title);
    short_names_release(&profile->labels);
    buffer_release(&profile->scratch);
}

int profile_run(const struct options *options, profile_writer *write, void *context)
{
    struct output output;
    if (!output_open(&output, options->output))
        return STATUS_FAILURE;
    struct profile profile = {0};
    struct request request = options->request;
    request.view = "stats";
    request.paths = true;
    struct handlers handlers = {
        .context = &profile,
        .on = {[FRAME_PATHS] = on_paths},
        .raw = on_frame,
    };
    int status = source_run(options, &request, &handlers);
    if (profile.tree.count > 0 || status == STATUS_OK || status == STATUS_DAMAGED) {
        text_char(&profile.title, '\0');
        (void)allocated(profile.title.failed ? NULL : profile.title.data);
        profile_lay_out(&profile);
        write(&profile, &output, context);
    }
    profile_release(&profile);
    return output_close(&output, status);
}

bool profile_is_muted(const struct profile *profile, const char *function)
{
    return key_map_find(&profile->muted, function, strlen(function)) != NULL;
}

struct short_text profile_duration(const struct profile *profile, uint64_t ns)
{
    return text_duration(ns, profile->tree.ticks);
}

double profile_percent(const struct profile *profile, uint64_t ns)
{
    return profile->width_ns > 0 ? 100.0 * (double)ns / (double)profile->width_ns : 0;
}

const char *profile_caveat(struct profile *profile)
{
    struct buffer *text = &profile->scratch;
    size_t muted = profile->muted.chains.count;
    if (profile->losses.gaps == 0 && muted == 0)
        return NULL;
    buffer_clear(text);
    text_put(text, "Incomplete: ");
    if (profile->losses.gaps > 0)
        losses_describe(&profile->losses, text);
    if (muted > 0)
        text_printf(text, "%s%zu function%s muted by the budget (dashed)",
                    profile->losses.gaps > 0 ? "; " : "", muted, muted == 1 ? "" : "s");
    text_char(text, '\0');
    return allocated(text->failed ? NULL : text->data);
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
