#include "daemon/calls/tail_calls.h"

enum { HOPS_MAX = 3 };

/* NOLINTNEXTLINE(misc-no-recursion): HOPS_MAX deep. */
static enum tail_reach reach_from(const struct function_set *set, unsigned object,
                                  const struct tail_jumps *jumps, const struct function *to,
                                  unsigned hops)
{
    const struct symbols *symbols = set->functions->objects[object].symbols;
    /* A shared library reaches even its own functions by way of the loader's tables. */
    bool may_be_elsewhere = set->functions->objects[object].id_base != 0 || to->object != object;
    bool is_vague = !jumps->are_known || (jumps->leave_table && may_be_elsewhere);
    enum tail_reach best = is_vague ? TAIL_PERHAPS : TAIL_NEVER;
    for (size_t i = 0; i < TAIL_TARGETS_MAX && jumps->targets[i] - 1 < symbols->count; i++) {
        uint32_t index = jumps->targets[i] - 1;
        if (function_id(&set->functions->objects[object], index) == to->id)
            return TAIL_SURELY;
        if (hops == 0 || function_set_patches(set, object, index))
            continue;
        enum tail_reach onward =
            reach_from(set, object, &symbols->functions[index].tail_jumps, to, hops - 1);
        best = onward > best ? onward : best;
    }
    return best;
}

enum tail_reach tail_call_reach(const struct function_set *set, uint32_t from, uint32_t to)
{
    const struct function *seen = set->functions->seen;
    if (!seen[from].symbol)
        return TAIL_PERHAPS;
    return reach_from(set, seen[from].object, &seen[from].symbol->tail_jumps, &seen[to], HOPS_MAX);
}

static void targets_add(struct tail_callees *callees, const struct object *object, uint32_t index)
{
    const uint32_t *targets = object->symbols->functions[index].tail_jumps.targets;
    for (size_t i = 0; i < TAIL_TARGETS_MAX && targets[i] - 1 < object->symbols->count; i++) {
        uint32_t id = function_id(object, targets[i] - 1);
        size_t at = 0;
        while (at < callees->count && callees->ids[at] != id)
            at++;
        if (at == callees->count && at < TAIL_CALLEES_MAX)
            callees->ids[callees->count++] = id;
    }
}

void tail_callees_spare(struct tail_callees *callees, const struct function_set *callers,
                        struct function_set *set)
{
    const struct functions *functions = set->functions;
    for (; callees->object_count < functions->object_count; callees->object_count++) {
        const struct object *object = &functions->objects[callees->object_count];
        size_t next = callees->count;
        for (uint32_t i = 0; i < object->symbols->count; i++)
            if (function_set_patches(callers, (unsigned)callees->object_count, i))
                targets_add(callees, object, i);
        for (; next < callees->count; next++)
            targets_add(callees, object, callees->ids[next] - function_id(object, 0));
    }
    for (size_t i = 0; i < callees->count; i++)
        set->mutes[functions_find_ordinal(functions, callees->ids[i])].is_forbidden = true;
}
