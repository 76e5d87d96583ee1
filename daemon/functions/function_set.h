/*
 * Some of one process's functions. Globs *choose* functions, the budget may *mute* chosen ones,
 * and what remains is *selected*. The set answers by ordinal, for records, and by place in a symbol
 * table, for patching.
 */
#pragma once

#include "daemon/functions/functions.h"
#include "daemon/functions/globs.h"

/* What the budget has done to a function, and may do. */
struct mute {
    uint64_t from_ns;  /* Of its latest mute, or 0. */
    uint64_t until_ns; /* UINT64_MAX while that lasts. */
    bool is_on_trial;  /* It is muted, but patched so that its records can be counted. */
    bool is_forbidden; /* The user has named it. */
};

struct function_set {
    const struct functions *functions;
    bool chooses_all;
    bool selects_all;
    size_t muted_count;
    size_t unpatched_count; /* Those that are muted, not on trial, and in a symbol table. */

    /* One for each of the process's objects. */
    struct glob_matches **matches; /* NULL where all are chosen. */
    struct glob_matches **named;   /* NULL until one of its functions is seen. */
    bool **unpatched;              /* NULL where none is. */
    struct choice *choices;        /* Where the object needs one. */
    size_t choices_capacity;
    size_t matches_capacity;
    size_t named_capacity;
    size_t unpatched_capacity;
    size_t match_count;
    size_t charged_bytes;

    /* Both are false for ordinal 0. */
    bool *chosen;
    bool *selected;
    struct mute *mutes;
    size_t ordinal_count;
    size_t chosen_capacity;
    size_t selected_capacity;
    size_t mute_capacity;
};

/* Every call on one set must be given equal globs. If the throttle refuses, the set is not whole.
 */
void function_set_init(struct function_set *set, const struct functions *functions,
                       struct globs *globs, struct throttle *throttle);
void function_set_release(struct function_set *set);
void function_set_add_object(struct function_set *set, unsigned object, struct globs *globs,
                             struct throttle *throttle);
/* Takes in the ordinals that were given out since the last call. Its arrays may move. */
void function_set_add_ordinals(struct function_set *set, const struct globs *globs,
                               struct globs *named, struct throttle *throttle);

/* How many of the records are of selected functions. */
size_t function_set_count_selected(const struct function_set *set,
                                   const struct numbered_batch *batch);

/* For a function that is selected. */
void function_set_mute(struct function_set *set, uint32_t ordinal, uint64_t now_ns);
/* These are for one that is muted. */
void function_set_try(struct function_set *set, uint32_t ordinal, bool is_on_trial);
void function_set_unmute(struct function_set *set, uint32_t ordinal, uint64_t now_ns);

static inline bool function_set_is_muted(const struct function_set *set, uint32_t ordinal)
{
    return set->mutes[ordinal].until_ns == UINT64_MAX;
}

static inline bool function_set_patches_all(const struct function_set *set)
{
    return set->chooses_all && set->unpatched_count == 0;
}

static inline bool function_set_chooses(const struct function_set *set, unsigned object,
                                        uint32_t index)
{
    return (!set->matches[object] || set->matches[object]->chosen[index]) &&
           (!set->functions->objects[object].needs_choice ||
            choice_has(&set->choices[object], index));
}

static inline bool function_set_patches(const struct function_set *set, unsigned object,
                                        uint32_t index)
{
    return function_set_chooses(set, object, index) &&
           !set->functions->objects[object].symbols->functions[index].refusal &&
           (!set->unpatched[object] || !set->unpatched[object][index]);
}
