/*
 * Patches an executable or library that has no sleds of its own, by the plan that xrayctl has made
 * for it. proto/ingest/plan.h explains sites, stubs and landings. The sleds in the stubs are always
 * in their patched form, so to switch a function is to switch its sites.
 *
 * A plan comes only from someone who could write the program's memory anyway: xrayctl as it
 * attaches, or the one that has launched the program. It never comes from the daemon, which can
 * only name functions by their ids.
 */
#pragma once

#include "producer/sleds/sleds.h"
#include "proto/ingest/plan.h"

enum { PLAN_CHOICES_MAX = 8 };

/* All zeroes is no plan. */
struct plan {
    struct plan_view view;
    uint8_t *stubs; /* They stay while the object does, since a thread may be in one. */
    size_t stubs_bytes;
    struct region states; /* A byte for each function. */
    bool has_changes;     /* Some byte of the object is not as it was compiled. */
    /* Those of the latest views. Each has a bit for each function, in `choice_bits`. */
    uint64_t tokens[PLAN_CHOICES_MAX];
    unsigned choice_count; /* Of all that there have been. */
    struct region choice_bits;
    bool has_new_choice; /* The daemon has not heard of it. */
};

/* Maps a memfd of plans, for plans_next. Any thread may call it. False if it cannot just now. */
bool plans_offer(int fd);
bool plans_are_offered(void);

/* The next plan of the offer, or NULL. The caller takes it over, and may unmap it. */
const struct plan_header *plans_next(void);
/* After the last, once the daemon has heard of them. */
void plans_end_offer(void);

/* Takes it over and makes its stubs, for an object that has ids. Returns why it cannot, or NULL. */
const char *plan_adopt(struct plan *plan, const struct plan_header *header,
                       const struct sled_map *map);

/* Keeps the choice of a plan for the same object. */
void plan_add_choice(struct plan *plan, const struct plan_header *header);

static inline const uint8_t *plan_choice_at(const struct plan *plan, unsigned index)
{
    return (const uint8_t *)plan->choice_bits.bytes +
           index * plan_choice_bytes(plan->view.header->function_count);
}

/* As the functions of sleds.h with these names. They do nothing if there is no plan. */
void plan_patch(struct plan *plan, const struct sled_map *map, const struct patch_set *set,
                struct patch_result *result);
void plan_restore(struct plan *plan, const struct sled_map *map);
bool plan_notice_reload(struct plan *plan, const struct sled_map *map);
void plan_forget(struct plan *plan);

/* Drops the stubs of a library that has gone. If it comes back, it can adopt its plan again. */
void plan_unload(struct plan *plan);
