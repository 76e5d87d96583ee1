/*
 * Some of one process's functions. Globs *choose* functions, the budget may *mute* chosen ones,
 * and what remains is *selected*. The set answers by slot, for records, and by place in a symbol
 * table, for patching.
 */
#pragma once

#include "daemon/analysis/functions.h"
#include "daemon/analysis/globs.h"

struct function_set {
    const struct functions *functions;
    bool selects_all;
    bool selects_all_symbols; /* Any that are muted are in no symbol table. */

    /* One for each of the process's objects. */
    struct glob_matches **matches; /* NULL where all are chosen. */
    bool **muted;                  /* NULL where none is. */
    size_t matches_capacity;
    size_t muted_capacity;
    size_t match_count;
    size_t charged_bytes;

    /* Both are false for slot 0. */
    bool *chosen;
    bool *selected;
    size_t slot_count;
    size_t chosen_capacity;
    size_t selected_capacity;
};

/* Every call on one set must be given equal globs. If the throttle refuses, the set is not whole.
 */
void function_set_init(struct function_set *set, const struct functions *functions,
                       struct globs *globs, struct throttle *throttle);
void function_set_release(struct function_set *set);
void function_set_add_object(struct function_set *set, unsigned object, struct globs *globs,
                             struct throttle *throttle);
/* Takes in the slots that were given out since the last call. Its arrays may move. */
void function_set_add_slots(struct function_set *set, const struct globs *globs,
                            struct throttle *throttle);
void function_set_mute(struct function_set *set, uint32_t slot);

static inline bool function_set_selects_symbol(const struct function_set *set, unsigned object,
                                               uint32_t index)
{
    return (!set->matches[object] || set->matches[object]->chosen[index]) &&
           (!set->muted[object] || !set->muted[object][index]);
}
