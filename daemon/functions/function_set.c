#include "daemon/functions/function_set.h"

void function_set_init(struct function_set *set, const struct functions *functions,
                       struct globs *globs, struct throttle *throttle)
{
    *set = (struct function_set){
        .functions = functions,
        .selects_all = globs_are_empty(globs),
        .chooses_all = globs_are_empty(globs),
    };
    for (unsigned object = 0; object < functions->object_count; object++)
        function_set_add_object(set, object, globs, throttle);
}

void function_set_release(struct function_set *set)
{
    struct quota *quota = set->functions->quota;
    for (unsigned object = 0; object < set->functions->object_count; object++) {
        glob_matches_release(set->matches[object]);
        glob_matches_release(set->named[object]);
        quota_free(quota, set->unpatched[object]);
        quota_free(quota, set->choices[object].bits);
    }
    quota_set(quota, &set->charged_bytes, 0);
    quota_free(quota, set->matches);
    quota_free(quota, set->named);
    quota_free(quota, set->unpatched);
    quota_free(quota, set->choices);
    quota_free(quota, set->chosen);
    quota_free(quota, set->selected);
    quota_free(quota, set->mutes);
}

void function_set_add_object(struct function_set *set, unsigned object, struct globs *globs,
                             struct throttle *throttle)
{
    struct quota *quota = set->functions->quota;
    const struct symbols *symbols = set->functions->objects[object].symbols;
    set->matches =
        quota_grow(quota, set->matches, &set->matches_capacity, object + 1, sizeof(void *));
    set->named = quota_grow(quota, set->named, &set->named_capacity, object + 1, sizeof(void *));
    set->unpatched =
        quota_grow(quota, set->unpatched, &set->unpatched_capacity, object + 1, sizeof(void *));
    set->choices =
        quota_grow(quota, set->choices, &set->choices_capacity, object + 1, sizeof *set->choices);
    const struct object *added = &set->functions->objects[object];
    if (added->needs_choice) {
        set->choices[object] =
            choices_copy(&set->functions->choices, quota, globs->choice_token, added->id_base);
        set->chooses_all = set->selects_all = false;
    }
    if (globs_are_empty(globs))
        return;
    set->matches[object] = globs_match_table(globs, symbols, throttle);
    set->match_count += set->matches[object]->chosen_count;
    quota_set(quota, &set->charged_bytes, set->charged_bytes + symbols->count);
}

static bool function_is_chosen(const struct function_set *set, const struct function *function,
                               const struct globs *globs, struct throttle *throttle)
{
    if (!function->symbol)
        return globs_choose_throttled(globs, function_name(function), throttle);
    return function_set_chooses(set, function->object, function_index(set->functions, function));
}

static bool function_is_named(struct function_set *set, const struct function *function,
                              struct globs *named, struct throttle *throttle)
{
    if (!function->symbol)
        return globs_choose_throttled(named, function_name(function), throttle);
    struct glob_matches **matches = &set->named[function->object];
    if (!*matches)
        *matches =
            globs_match_table(named, set->functions->objects[function->object].symbols, throttle);
    return (*matches)->chosen[function_index(set->functions, function)];
}

void function_set_add_ordinals(struct function_set *set, const struct globs *globs,
                               struct globs *named, struct throttle *throttle)
{
    const struct functions *functions = set->functions;
    struct quota *quota = functions->quota;
    size_t count = functions->ordinal_count;
    set->chosen = quota_grow(quota, set->chosen, &set->chosen_capacity, count, 1);
    set->selected = quota_grow(quota, set->selected, &set->selected_capacity, count, 1);
    set->mutes = quota_grow(quota, set->mutes, &set->mute_capacity, count, sizeof *set->mutes);
    for (size_t ordinal = set->ordinal_count; ordinal < count; ordinal++) {
        const struct function *function = &functions->seen[ordinal];
        set->selected[ordinal] = set->chosen[ordinal] =
            ordinal > 0 && function_is_chosen(set, function, globs, throttle);
        set->mutes[ordinal].is_forbidden = set->chosen[ordinal] && !globs_are_empty(named) &&
                                           function_is_named(set, function, named, throttle);
    }
    set->ordinal_count = count;
}

size_t function_set_count_selected(const struct function_set *set,
                                   const struct numbered_batch *batch)
{
    if (set->selects_all)
        return batch->records->count - batch->event_count;
    size_t count = 0;
    for (size_t i = 0; i < batch->records->count; i++)
        count += set->selected[batch->ordinals[i]];
    return count;
}

static void patched_set(struct function_set *set, uint32_t ordinal, bool is_patched)
{
    const struct functions *functions = set->functions;
    const struct function *function = &functions->seen[ordinal];
    if (!function->symbol)
        return;
    unsigned object = function->object;
    if (!set->unpatched[object])
        set->unpatched[object] =
            quota_alloc(functions->quota, functions->objects[object].symbols->count);
    bool *is_unpatched = &set->unpatched[object][function_index(functions, function)];
    set->unpatched_count -= *is_unpatched;
    *is_unpatched = !is_patched;
    set->unpatched_count += *is_unpatched;
}

void function_set_mute(struct function_set *set, uint32_t ordinal, uint64_t now_ns)
{
    set->mutes[ordinal] = (struct mute){.from_ns = now_ns, .until_ns = UINT64_MAX};
    set->selected[ordinal] = set->selects_all = false;
    set->muted_count++;
    patched_set(set, ordinal, false);
}

void function_set_try(struct function_set *set, uint32_t ordinal, bool is_on_trial)
{
    set->mutes[ordinal].is_on_trial = is_on_trial;
    patched_set(set, ordinal, is_on_trial);
}

void function_set_unmute(struct function_set *set, uint32_t ordinal, uint64_t now_ns)
{
    set->mutes[ordinal].until_ns = now_ns;
    set->mutes[ordinal].is_on_trial = false;
    set->selected[ordinal] = true;
    set->selects_all = --set->muted_count == 0 && set->chooses_all;
    patched_set(set, ordinal, true);
}
