#include "xrayctl/source/plans/plans.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "xrayctl/base/files.h"
#include "xrayctl/planner/planner.h"
#include "xrayctl/source/plans/candidates.h"
#include "xrayctl/source/plans/wrappers.h"
#include "xrayctl/source/process/helper.h"

/* A wildcard may match thousands of functions. */
enum { REFUSALS_NAMED_MAX = 5 };

struct job {
    const struct plan_order *order;
    const struct target *target;
    int fd;
    struct plan_outcome outcome;
    struct buffer notes;
    unsigned refusals_named;
    /* Whether some function that is explained can be traced, and whether some cannot. */
    bool can_explain;
    bool cannot_explain;
};

#define NOTE(job, ...) (text_printf(&(job)->notes, __VA_ARGS__), text_char(&(job)->notes, '\0'))

static void choose_at(struct graph *graph, uint32_t address)
{
    struct part *function = graph_function_at(graph, address);
    if (function)
        function->is_chosen = true;
    else
        ARRAY_FOR_EACH (struct part, part, graph->parts)
            part->is_chosen |= part->name_address == address;
}

/* The variant that the loader has chosen for an ifunc, where the library calls that itself. Or 0.
 */
static uint64_t variant_in_use(const struct job *job, const struct candidate *candidate,
                               const struct graph *graph, uint32_t resolver)
{
    uint64_t slot = binary_slot_of_resolver(&graph->binary, resolver), variant = 0;
    return slot && target_read(job->target, candidate->bias + slot, &variant, sizeof variant)
               ? variant - candidate->bias
               : 0;
}

/* Why some calls of the function would go unseen, or NULL. */
static const char *refusal_of(const struct job *job, const struct candidate *candidate,
                              const struct graph *graph, uint32_t address)
{
    const struct part *function = graph_function_at(graph, address);
    if (!function)
        function = graph_function_at(graph, variant_in_use(job, candidate, graph, address));
    if (function)
        return plan_refusal_text(function->refusal);
    const char *refusal = "the unwind table has no entry that starts there";
    ARRAY_FOR_EACH (const struct part, part, graph->parts) {
        if (part->is_entry && part->name_address == address && part->refusal)
            return plan_refusal_text(part->refusal);
        refusal = part->is_entry && part->name_address == address ? NULL : refusal;
    }
    return refusal;
}

static void match_judge(struct job *job, const struct candidate *candidate,
                        const struct match *match, const char *refusal)
{
    const struct wish *wish = match->wish;
    job->can_explain |= wish->is_explained && !refusal;
    job->cannot_explain |= wish->is_explained && refusal;
    if (refusal && (wish->is_plain || job->refusals_named++ < REFUSALS_NAMED_MAX))
        NOTE(job, "%s in %s cannot be traced: %s", wish->is_plain ? wish->glob : match->symbol,
             candidate->name, refusal);
    else if (!refusal && match->shown && wish->is_plain)
        NOTE(job, "%s in %s is another name for %s: ask for that", wish->glob, candidate->name,
             match->shown);
}

/* What is never called, such as _start, is not worth a word. */
static void refusals_count(struct job *job, const struct candidate *candidate,
                           const struct graph *graph)
{
    unsigned count = 0;
    ARRAY_FOR_EACH (const struct part, part, graph->parts)
        count += part->is_entry && part->refusal && part->starts_bare;
    if (count > 0)
        NOTE(job, "%u of the %u functions of %s cannot be traced. `xrayctl functions` says why",
             count, graph->function_count, candidate->name);
}

static void candidate_plan(struct job *job, const struct candidate *candidate, bool is_program)
{
    bool is_whole = is_program || candidate->is_whole || candidate->is_executable;
    struct graph graph;
    struct buffer plan = {0};
    const char *refusal = planner_survey(&graph, candidate->elf);
    if (!refusal) {
        ARRAY_FOR_EACH (struct part, part, graph.parts)
            part->is_chosen = is_whole;
        ARRAY_FOR_EACH (const struct match, match, candidate->matches)
            choose_at(&graph, match->address);
        ARRAY_FOR_EACH (const uint32_t, address, candidate->followed)
            choose_at(&graph, *address);
        struct plan_header header = {
            .bias = candidate->bias, .inode = candidate->inode, .token = job->order->wishes->token};
        refusal = planner_write(&graph, header, &plan);
    }
    if (!refusal && file_write_all(job->fd, plan.data, plan.size) != plan.size)
        message_out_of_memory();

    bool is_named = candidate->is_whole || candidate->matches.size > 0;
    job->outcome.has_executable |= !refusal && is_program;
    job->outcome.has_choices |= !refusal && !is_program;
    job->outcome.has_named |= !refusal && !is_program && is_named;
    if (refusal && (is_program || is_named))
        NOTE(job, "%s cannot be traced: %s", candidate->name, refusal);
    job->outcome.is_hopeless |= refusal && is_program;
    ARRAY_FOR_EACH (const struct match, match, candidate->matches) {
        job->cannot_explain |= refusal && match->wish->is_explained;
        if (!refusal)
            match_judge(job, candidate, match, refusal_of(job, candidate, &graph, match->address));
    }
    if (!refusal && is_whole)
        refusals_count(job, candidate, &graph);
    graph_close(&graph);
    buffer_release(&plan);
}

static void libraries_check(struct job *job, const struct buffer *candidates)
{
    const struct string_list *globs = &job->order->wishes->libraries;
    for (size_t i = 0; i < globs->count && !job->order->is_starting; i++) {
        bool is_loaded = false;
        ARRAY_FOR_EACH (const struct candidate, candidate, *candidates)
            is_loaded |= candidate_is_named(candidate, globs->items[i]);
        if (!is_loaded)
            NOTE(job, "--library %s matches none of the libraries that %s has loaded",
                 globs->items[i], job->target->name);
    }
}

static bool job_run(struct target *target, void *context, struct buffer *out)
{
    struct job *job = context;
    const struct plan_order *order = job->order;
    planner_limit_process();
    struct buffer candidates = {0};
    candidates_open(&candidates, target, &order->biases);
    ARRAY_FOR_EACH (struct candidate, candidate, candidates)
        candidate->is_wrapper = candidate->is_executable && !candidate->has_sleds &&
                                order->role != ROLE_NAMED &&
                                program_is_wrapper(target, candidate->elf);
    candidates_match(&candidates, target, order->wishes);
    libraries_check(job, &candidates);
    ARRAY_FOR_EACH (const struct candidate, candidate, candidates)
        job->outcome.has_sleds |= candidate->has_sleds;
    ARRAY_FOR_EACH (const struct candidate, candidate, candidates) {
        bool is_program = candidate->is_executable && !job->outcome.has_sleds &&
                          order->role != ROLE_BYSTANDER && !candidate->is_wrapper;
        if (candidate->has_sleds) {
            ARRAY_FOR_EACH (const struct match, match, candidate->matches)
                job->can_explain |= match->wish->is_explained;
        } else if (candidate->is_asked_about &&
                   (is_program || candidate->is_whole ||
                    candidate->matches.size + candidate->followed.size > 0)) {
            candidate_plan(job, candidate, is_program);
        }
    }
    job->outcome.is_hopeless = (job->outcome.is_hopeless && !job->outcome.has_named) ||
                               (job->cannot_explain && !job->can_explain);
    buffer_append(out, &job->outcome, sizeof job->outcome);
    buffer_append(out, job->notes.data, job->notes.size);
    return true;
}

bool plans_make(struct plans *plans, struct target *target, const struct plan_order *order)
{
    *plans = (struct plans){.fd = memfd_create(PLANS_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (plans->fd < 0)
        return target_fail(target, "cannot make a file for its plan: %s", strerror(errno));
    struct job job = {.order = order, .target = target, .fd = plans->fd};
    bool is_made = helper_run(target, job_run, &job, &plans->notes) &&
                   plans->notes.size >= sizeof plans->outcome;
    if (is_made)
        memcpy(&plans->outcome, plans->notes.data, sizeof plans->outcome);
    buffer_consume(&plans->notes, is_made ? sizeof plans->outcome : plans->notes.size);
    fcntl(plans->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL);
    if (!plans->outcome.has_executable && !plans->outcome.has_choices) {
        close(plans->fd);
        plans->fd = -1;
    }
    return is_made;
}

void plans_release(struct plans *plans)
{
    if (plans->fd >= 0)
        close(plans->fd);
    buffer_release(&plans->notes);
    *plans = (struct plans){.fd = -1};
}

void plans_say(const struct plans *plans, struct source *source, struct buffer *said)
{
    for (size_t at = 0, size; at < plans->notes.size; at += size) {
        const char *note = (const char *)plans->notes.data + at;
        size = strlen(note) + 1;
        if (said->size > 0 && memmem(said->data, said->size, note, size))
            continue;
        buffer_append(said, note, size);
        source_say(source, "%s", note);
    }
}
