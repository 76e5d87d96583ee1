#include "daemon/analysis/function_set.h"

void function_set_init(struct function_set *set, const struct functions *functions,
                       struct globs *globs, struct throttle *throttle)
{
    *set = (struct function_set){
        .functions = functions,
        .selects_all = globs_are_empty(globs),
        .selects_all_symbols = globs_are_empty(globs),
    };
    for (unsigned object = 0; object < functions->object_count; object++)
        function_set_add_object(set, object, globs, throttle);
}

void function_set_release(struct function_set *set)
{
    struct quota *quota = set->functions->quota;
    for (unsigned object = 0; object < set->functions->object_count; object++) {
        glob_matches_release(set->matches[object]);
        quota_free(quota, set->muted[object]);
    }
    quota_set(quota, &set->charged_bytes, 0);
    quota_free(quota, set->matches);
    quota_free(quota, set->muted);
    quota_free(quota, set->chosen);
    quota_free(quota, set->selected);
}

void function_set_add_object(struct function_set *set, unsigned object, struct globs *globs,
                             struct throttle *throttle)
{
    struct quota *quota = set->functions->quota;
    const struct symbols *symbols = set->functions->objects[object].symbols;
    set->matches =
        quota_grow(quota, set->matches, &set->matches_capacity, object + 1, sizeof(void *));
    set->muted = quota_grow(quota, set->muted, &set->muted_capacity, object + 1, sizeof(void *));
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
    const struct glob_matches *matches = set->matches[function->object];
    return !matches || matches->chosen[function_index(set->functions, function)];
}

void function_set_add_slots(struct function_set *set, const struct globs *globs,
                            struct throttle *throttle)
{
    const struct functions *functions = set->functions;
    size_t count = functions->slot_count;
    set->chosen = quota_grow(functions->quota, set->chosen, &set->chosen_capacity, count, 1);
    set->selected = quota_grow(functions->quota, set->selected, &set->selected_capacity, count, 1);
    for (size_t slot = set->slot_count; slot < count; slot++)
        set->selected[slot] = set->chosen[slot] =
            slot > 0 && function_is_chosen(set, &functions->slots[slot], globs, throttle);
    set->slot_count = count;
}

void function_set_mute(struct function_set *set, uint32_t slot)
{
    const struct functions *functions = set->functions;
    const struct function *function = &functions->slots[slot];
    set->selected[slot] = false;
    set->selects_all = false;
    if (!function->symbol)
        return;
    unsigned object = function->object;
    if (!set->muted[object])
        set->muted[object] =
            quota_alloc(functions->quota, functions->objects[object].symbols->count);
    set->muted[object][function_index(functions, function)] = true;
    set->selects_all_symbols = false;
}
