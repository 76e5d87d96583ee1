#include "daemon/analysis/tail_calls.h"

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
    const struct function *slots = set->functions->slots;
    if (!slots[from].symbol)
        return TAIL_PERHAPS;
    return reach_from(set, slots[from].object, &slots[from].symbol->tail_jumps, &slots[to],
                      HOPS_MAX);
}
