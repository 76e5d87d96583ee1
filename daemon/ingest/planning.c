#include "daemon/ingest/planning.h"

#include "daemon/ingest/patching.h"
#include "proto/filter/source_name.h"

#define NO_SERIAL UINT64_MAX

static const char NEEDS_VARIABLE[] =
    "it does not allow its memory to be read. Start it with XRAYD_CAPTURE=1 in its environment, or "
    "under `xrayctl ... -- CMD`";
static const char NEEDS_GRANT[] = "it allows its memory to be read only by a view that chooses it, "
                                  "as with --pid, from a user who may "
                                  "ptrace it";

/* Why the selection can never have values, or NULL. */
static const char *refusal_of(const struct planning *planning)
{
    uint32_t flags = planning->process->hello_flags;
    if (flags & INGEST_HELLO_CONSENTS_TO_ALL)
        return NULL;
    if (!(flags & INGEST_HELLO_TAKES_GRANTS))
        return NEEDS_VARIABLE;
    return planning->grant.id == 0 ? NEEDS_GRANT : NULL;
}

static void key_add(struct planning *planning, uint32_t id, struct text key)
{
    struct capture_expression parsed;
    captures_add(&planning->captures, id, key,
                 key.size > 0 && !capture_expression_parse(key, &parsed) && parsed.is_result);
}

static void wishes_adopt(struct selection *selection, const struct object *object,
                         const struct object_plans *made)
{
    for (size_t i = 0; i < made->wishes.count; i++) {
        const struct capture_wish *wish = &made->wishes.items[i];
        if (wish->expression[0])
            key_add(&selection->planning, function_id(object, wish->function - 1),
                    (struct text){wish->expression, strlen(wish->expression)});
    }
}

static void value_adopt(struct selection *selection, const struct object *object,
                        const struct object_plans *made, const struct planned_value *value)
{
    struct planning *planning = &selection->planning;
    const struct capture_plan *plan = value->plan;
    struct text key = {capture_plan_key(plan), plan->key_bytes};
    uint32_t id = function_id(object, plan->function - 1);
    const char *name = object->symbols->functions[plan->function - 1].name;
    struct name_parts parts = name_split((struct text){name, strlen(name)});
    int name_bytes =
        (int)(parts.parameters - parts.path < NAME_BYTES ? parts.parameters - parts.path
                                                         : NAME_BYTES);
    /* A key that comes again is the same plan, which is sent once, or one for another shape. */
    (void)captures_add(&planning->captures, id, key, plan->at_exit);
    if (value->is_untyped)
        selection_warn(
            selection, "capture",
            "%.*s has no debug information, so arg0 to arg5 and return stand for its integer "
            "registers; %s",
            name_bytes, name + parts.path,
            made->message[0] ? made->message : "for names and types, build with -g");
    if (value->problem) {
        selection_warn(selection, "capture", "cannot capture %.*s(%.*s): %s", name_bytes,
                       name + parts.path, (int)key.size, key.data, value->problem);
        return;
    }
    size_t start = planning->plans.size;
    buffer_append(&planning->plans, plan, plan->size_bytes);
    memory_require(!planning->plans.failed);
    ((struct capture_plan *)(planning->plans.data + start))->function = id;
}

static bool traces_any(const struct selection *selection, unsigned place,
                       const struct object_plans *made)
{
    for (size_t i = 0; i < made->wishes.count; i++)
        if (function_set_patches(&selection->set, place, made->wishes.items[i].function - 1))
            return true;
    return false;
}

static void object_adopt(struct selection *selection, unsigned place,
                         const struct object_plans *made)
{
    struct planning *planning = &selection->planning;
    const struct object *object = &selection->catalog->functions.objects[place];
    const char *refusal = refusal_of(planning);
    if (made->wishes.count == 0 && !made->wishes.is_cut)
        return;
    if (made->wishes.is_cut)
        selection_warn(
            selection, "limit",
            "--capture matches too many functions, or takes too long to match: only the first %d "
            "in each file are captured",
            WISHES_FUNCTIONS_MAX);
    if (!traces_any(selection, place, made))
        selection_warn(
            selection, "capture",
            "a function to capture is not traced: let --functions and --skip include it");
    if (refusal || (!made->values && made->message[0]))
        selection_warn(selection, "capture", "nothing is captured: %s",
                       refusal ? refusal : made->message);
    if (!made->values)
        wishes_adopt(selection, object, made);
    for (const struct planned_value *value = made->values; value && value->plan; value++)
        value_adopt(selection, object, made, value);
}

static void on_plans_ready(struct plan_cache *cache)
{
    struct registry *registry = CONTAINER_OF(cache, struct registry, plan_cache);
    LIST_FOR_EACH (process, process, &registry->processes, link)
        LIST_FOR_EACH (selection, selection, &process->selections, link)
            planning_advance(selection);
}

void planning_advance(struct selection *selection)
{
    struct planning *planning = &selection->planning;
    struct process *process = planning->process;
    const struct functions *functions = &selection->catalog->functions;
    if (planning->planned_count == functions->object_count || planning->specs.size == 0 ||
        selection->catalog->is_replay)
        return;

    unsigned before = planning->planned_count;
    for (; planning->planned_count < functions->object_count; planning->planned_count++) {
        struct plan_query query = {functions->objects[planning->planned_count].symbols,
                                   &planning->specs, !refusal_of(planning), on_plans_ready};
        const struct object_plans *made =
            plan_cache_get(&process->registry->plan_cache, query, process->peer->user);
        if (!made)
            break;
        object_adopt(selection, planning->planned_count, made);
    }
    planning->is_waiting = planning->planned_count < functions->object_count;
    if (planning->planned_count == before)
        return;
    quota_set(&process->quota, &planning->charged_bytes,
              planning->specs.capacity + planning->plans.capacity);
    patching_request(process, false);
    if (!planning->is_waiting && selection->serial == NO_SERIAL)
        selection->serial = process->patch.requested_serial;
}

static bool has_consent(const struct planning *planning)
{
    const struct process *process = planning->process;
    return process->catalog.is_replay || process->hello_flags & INGEST_HELLO_CONSENTS_TO_ALL ||
           consents_find(&process->consents, planning->grant);
}

static void consent_follow(struct selection *selection)
{
    struct planning *planning = &selection->planning;
    const struct patch_state *patch = &planning->process->patch;
    planning->captures.is_forbidden = !has_consent(planning);
    /* If its records do not count yet, they wait for the plans that can now be sent. */
    if (selection->serial > patch->settled_serial && selection->serial != NO_SERIAL)
        selection->serial = patch->requested_serial;
}

void planning_begin(struct selection *selection, struct process *process,
                    const struct trace_terms *terms)
{
    struct planning *planning = &selection->planning;
    const struct buffer *specs = &terms->capture;
    planning->process = process;
    planning->grant = terms->grant;
    planning->captures = (struct captures){
        .quota = &process->quota, .takes_all = process->catalog.is_replay && specs->size == 0};
    buffer_append(&planning->specs, specs->data, specs->size);
    memory_require(!planning->specs.failed);
    /* The process reports a new grant before it answers a PATCH. */
    if (planning->grant.id != 0 && !has_consent(planning))
        patching_request(process, true);
    planning_advance(selection);
    consent_follow(selection);
    /* A running process's records count once they carry the values. */
    if (planning->is_waiting && selection->serial != 0)
        selection->serial = NO_SERIAL;
}

void planning_note_records(struct selection *selection, const struct record_batch *records)
{
    struct planning *planning = &selection->planning;
    planning->has_seen_values |= records->values != NULL;
    if (planning->captures.is_forbidden && planning->plans.size > 0)
        selection_warn(selection, "capture", "nothing is captured: %s", NEEDS_GRANT);
}

void planning_add_ordinals(struct selection *selection, size_t first, struct throttle *throttle)
{
    struct planning *planning = &selection->planning;
    const struct functions *functions = &selection->catalog->functions;
    struct capture_spec spec;
    for (size_t at = 0;
         selection->catalog->is_replay && wishes_next_spec(&planning->specs, &at, &spec);) {
        struct globs globs = {0};
        buffer_append(&globs.functions, spec.function.data, spec.function.size);
        buffer_append(&globs.functions, "", 1);
        memory_require(!globs.functions.failed);
        for (size_t ordinal = first > 0 ? first : 1; ordinal < functions->ordinal_count;
             ordinal++) {
            if (!globs_choose_throttled(&globs, function_name(&functions->seen[ordinal]), throttle))
                continue;
            for (size_t key = 0; key < spec.count || key == 0; key++)
                key_add(planning, functions->seen[ordinal].id, spec.expressions[key]);
        }
        globs_release(&globs);
    }
}

void planning_end(struct selection *selection)
{
    if (!selection->catalog->is_replay || selection->planning.specs.size == 0)
        return;
    if (!selection->planning.has_seen_values)
        selection_warn(
            selection, "capture",
            "the trace holds no values: they are kept only if it is recorded with --capture");
}

void planning_release(struct selection *selection)
{
    struct planning *planning = &selection->planning;
    captures_release(&planning->captures);
    buffer_release(&planning->specs);
    buffer_release(&planning->plans);
    quota_set(&planning->process->quota, &planning->charged_bytes, 0);
}

const char *planning_take_consent(struct process *process, const void *body, size_t size)
{
    if (!consents_replace(&process->consents, body, size, !process->announced))
        return "it is not a list of up to 64 grants";
    /* With no grant left, the process has dropped its plans by itself. */
    if (size == 0)
        buffer_release(&process->patch.plans);
    if (process->announced)
        patching_request(process, false);
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        consent_follow(selection);
    return NULL;
}

void planning_review_consent(struct process *process)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        struct consent *consent = consents_find(&process->consents, selection->planning.grant);
        if (consent)
            consent->is_in_use = true;
    }
    struct buffer out = {0};
    consents_end_unused(&process->consents, &out);
    peer_queue_buffer(process->peer, &out);
}

void planning_forget(struct registry *registry, const struct buffer *specs)
{
    if (specs->size == 0)
        return;
    LIST_FOR_EACH (process, process, &registry->processes, link)
        LIST_FOR_EACH (selection, selection, &process->selections, link)
            if (buffer_equal(&selection->planning.specs, specs))
                return;
    plan_cache_forget(&registry->plan_cache, specs);
}

/* Keeps `out` in the order of the functions. */
static bool plan_insert(struct buffer *out, const struct capture_plan *plan)
{
    size_t at = 0, count = 0;
    for (const struct capture_plan *other; at < out->size; at += other->size_bytes) {
        other = (const void *)(out->data + at);
        if (other->function > plan->function)
            break;
        if (other->size_bytes == plan->size_bytes && memcmp(other, plan, plan->size_bytes) == 0)
            return true;
        count += other->function == plan->function;
    }
    if (count == CAPTURE_FUNCTION_PLANS_MAX ||
        out->size + plan->size_bytes > CAPTURE_MESSAGE_MAX_BYTES)
        return false;
    memory_require(buffer_reserve(out, plan->size_bytes) != NULL);
    memmove(out->data + at + plan->size_bytes, out->data + at, out->size - at);
    memcpy(out->data + at, plan, plan->size_bytes);
    out->size += plan->size_bytes;
    return true;
}

void planning_unite(const struct process *process, struct buffer *out)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        const struct buffer *plans = &selection->planning.plans;
        for (size_t at = 0; at < plans->size && !selection->planning.captures.is_forbidden;) {
            const struct capture_plan *plan = (const void *)(plans->data + at);
            at += plan->size_bytes;
            if (plan_insert(out, plan))
                continue;
            selection_warn(selection, "limit",
                           "too many values are being captured in it, so some of these are null");
            break;
        }
    }
}

bool planning_is_pending(const struct process *process, bool or_patched)
{
    LIST_FOR_EACH (selection, selection, &process->selections, link)
        if (selection->planning.is_waiting || (or_patched && selection->planning.specs.size > 0 &&
                                               selection->serial > process->patch.settled_serial))
            return true;
    return false;
}
