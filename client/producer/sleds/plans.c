#include "producer/sleds/plans.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "producer/arch/trampolines.h"
#include "producer/base/barrier.h"

static struct {
    _Atomic int claimed_pid;     /* A forked child must not wait for its parent's thread. */
    const uint8_t *_Atomic next; /* NULL until it is mapped. */
    const uint8_t *end;
} offer;

bool plans_offer(int fd)
{
    struct stat file = {0};
    if (KERNEL(fstat, fd, &file) != 0 || plans_are_offered() ||
        atomic_exchange(&offer.claimed_pid, kernel_pid()) == kernel_pid())
        return false;
    const uint8_t *bytes = kernel_map(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    offer.end = bytes ? bytes + file.st_size : NULL;
    atomic_store(&offer.next, bytes);
    if (!bytes)
        atomic_store(&offer.claimed_pid, 0);
    return bytes;
}

bool plans_are_offered(void)
{
    return atomic_load(&offer.next);
}

const struct plan_header *plans_next(void)
{
    const uint8_t *next = atomic_load(&offer.next);
    const struct plan_header *header = (const void *)next;
    size_t left_bytes = next ? (size_t)(offer.end - next) : 0;
    if (left_bytes < sizeof *header || header->version != PLAN_VERSION ||
        header->size_bytes < sizeof *header || header->size_bytes > left_bytes)
        return NULL;
    atomic_store(&offer.next, next + header->size_bytes);
    return header;
}

void plans_end_offer(void)
{
    const uint8_t *next = atomic_exchange(&offer.next, NULL);
    if (next != offer.end)
        memory_give(next, (size_t)(offer.end - next));
    atomic_store(&offer.claimed_pid, 0);
}

/* The pieces of one function. */
struct pieces {
    const struct plan_piece *first;
    const struct plan_piece *end;
};

static struct pieces pieces_of(const struct plan *plan, uint32_t index)
{
    const struct plan_view *view = &plan->view;
    return (struct pieces){view->pieces + (index > 0 ? view->piece_ends[index - 1] : 0),
                           view->pieces + view->piece_ends[index]};
}

static void distance_add(uint8_t *field, uintptr_t amount)
{
    uint32_t distance;
    memcpy(&distance, field, sizeof distance);
    distance += (uint32_t)amount;
    memcpy(field, &distance, sizeof distance);
}

/* A bridge to each trampoline follows the stubs, for when that is out of their reach. */
static void sleds_fill(const struct plan *plan, uint32_t id_base)
{
    static void (*const trampolines[])(void) = {[SLED_ENTER] = trampoline_stub_enter,
                                                [SLED_EXIT] = trampoline_exit,
                                                [SLED_TAIL_EXIT] = trampoline_stub_tail_exit};
    struct segment stubs = {(uintptr_t)plan->stubs, (uintptr_t)plan->stubs + plan->stubs_bytes};
    const void *targets[SLED_TAIL_EXIT + 1];
    for (enum sled_kind kind = 0; kind <= SLED_TAIL_EXIT; kind++) {
        uint8_t *bridge = plan->stubs + plan->view.header->stub_bytes + kind * BRIDGE_BYTES;
        bridge_write(bridge, trampolines[kind]);
        targets[kind] = code_reaches(&stubs, (uintptr_t)trampolines[kind])
                            ? (const void *)trampolines[kind]
                            : bridge;
    }
    for (uint32_t i = 0; i < plan->view.header->function_count; i++) {
        struct pieces pieces = pieces_of(plan, i);
        for (const struct plan_piece *piece = pieces.first; piece < pieces.end; piece++) {
            if (piece->kind != PLAN_SLED)
                continue;
            uint8_t *sled = plan->stubs + piece->address;
            struct sled_code code =
                sled_code_on(sled, piece->sled_kind, (id_base + i + 1) | SLED_TAG_VOID,
                             targets[piece->sled_kind]);
            memcpy(sled, code.bytes, code.size_bytes);
        }
    }
}

const char *plan_adopt(struct plan *plan, const struct plan_header *header,
                       const struct sled_map *map)
{
    struct segment extent = {map->bias + header->low, map->bias + header->high};
    plan->view = plan_view_of(header);
    plan->stubs_bytes = page_ceiling(header->stub_bytes + SLED_KINDS * BRIDGE_BYTES);
    if (!region_reserve(&plan->states, header->function_count + 1) ||
        !region_reserve(&plan->choice_bits,
                        PLAN_CHOICES_MAX * plan_choice_bytes(header->function_count) + 1))
        return "it is out of memory, so a binary with no sleds is left out";
    plan->stubs = code_map_near(&extent, plan->stubs_bytes);
    if (!plan->stubs)
        return "a binary with no sleds is left out: there is no free address within 2 GiB of it";
    memcpy(plan->stubs, plan->view.stubs, header->stub_bytes);
    for (uint32_t i = 0; i < header->fixup_count; i++)
        distance_add(plan->stubs + plan->view.fixups[i], map->bias - (uintptr_t)plan->stubs);
    sleds_fill(plan, map->id_base);
    plan_add_choice(plan, header);
    return KERNEL(mprotect, plan->stubs, plan->stubs_bytes, PROT_READ | PROT_EXEC) == 0
               ? NULL
               : CODE_UNWRITABLE;
}

void plan_add_choice(struct plan *plan, const struct plan_header *header)
{
    if (header->function_count != plan->view.header->function_count)
        return;
    unsigned index = 0;
    while (index < PLAN_CHOICES_MAX && plan->tokens[index] != header->token)
        index++;
    index = index < PLAN_CHOICES_MAX ? index : plan->choice_count++ % PLAN_CHOICES_MAX;
    plan->tokens[index] = header->token;
    plan->has_new_choice = true;
    memcpy((uint8_t *)plan_choice_at(plan, index), plan_view_of(header).choice,
           plan_choice_bytes(header->function_count));
}

/* The state of a function. */
enum {
    STATE_ON = 1 << 0,
    STATE_ENTRY_MARKED = 1 << 1,
    STATE_EXIT_MARKED = 1 << 2,
    STATE_WANTED = STATE_ON | STATE_ENTRY_MARKED | STATE_EXIT_MARKED,
    STATE_SITES_CHANGED = 1 << 3,
    STATE_LANDINGS_CHANGED = 1 << 4,
    STATE_SWITCHING = 1 << 5, /* Within plan_patch. */
};

/*
 * A barrier follows each step. A site's *opening* is the instruction itself, and its *rest* lies in
 * the padding behind that. Exits open before entries and close after them, so that no function is
 * seen to enter and then not to leave.
 *
 *              switching on               switching off
 *   first      tags, landings, rests      openings of entries
 *   second     openings of exits          openings of exits, tags
 *   third      openings of entries        rests
 */
enum step { STEP_FIRST, STEP_SECOND, STEP_THIRD, STEP_COUNT };

/* A site or landing, as it lies in this process. */
struct site {
    uint8_t *code;
    const uint8_t *original;
    uint8_t patched[PLAN_SITE_MAX_BYTES];
    size_t opening_bytes;
    size_t size_bytes;
};

static struct site site_of(const struct plan *plan, uintptr_t bias, const struct plan_piece *piece)
{
    struct site site = {(uint8_t *)(bias + piece->address), piece->original,
                        .opening_bytes = piece->opening_bytes, .size_bytes = piece->size_bytes};
    memcpy(site.patched, piece->patched, sizeof site.patched);
    if (piece->distance_offset > 0)
        distance_add(site.patched + piece->distance_offset, (uintptr_t)plan->stubs - bias);
    return site;
}

/* No thread runs these bytes. False if they hold neither form. */
static bool rest_write(const struct site *site, const uint8_t *from, const uint8_t *to)
{
    size_t at = site->opening_bytes, size_bytes = site->size_bytes - at;
    if (memcmp(site->code + at, from + at, size_bytes) == 0)
        memcpy(site->code + at, to + at, size_bytes);
    return memcmp(site->code + at, to + at, size_bytes) == 0;
}

/* A debugger, a uprobe or the program itself may have changed what the plan was made from. */
static bool function_is_as_planned(const struct plan *plan, uintptr_t bias, struct pieces pieces)
{
    for (const struct plan_piece *piece = pieces.first; piece < pieces.end; piece++) {
        if (piece->kind == PLAN_SLED)
            continue;
        struct site site = site_of(plan, bias, piece);
        if (!code_is_mapped(site.code, site.size_bytes))
            return false;
        if (piece->kind == PLAN_MOVED ? plan_hash(site.code, site.size_bytes) != piece->hash
                                      : memcmp(site.code, site.original, site.size_bytes) != 0 &&
                                            memcmp(site.code, site.patched, site.size_bytes) != 0)
            return false;
    }
    return true;
}

static bool function_unlock(const struct plan *plan, uintptr_t bias, struct pieces pieces)
{
    for (const struct plan_piece *piece = pieces.first; piece < pieces.end; piece++) {
        uintptr_t base = piece->kind == PLAN_SLED ? (uintptr_t)plan->stubs : bias;
        const uint8_t *code = (const uint8_t *)(base + piece->address);
        size_t size_bytes = piece->kind == PLAN_SLED ? SLED_BYTES : piece->size_bytes;
        if (piece->kind != PLAN_MOVED &&
            (!code_is_mapped(code, size_bytes) || !code_unlock(code, size_bytes)))
            return false;
    }
    return true;
}

static void tag_write(const struct plan *plan, const struct plan_piece *piece, uint8_t state,
                      uint32_t generation)
{
    uint8_t *sled = plan->stubs + piece->address;
    enum sled_kind kind = piece->sled_kind;
    uint32_t tag = sled_tag(sled, kind), id = sled_tag_id(tag);
    bool is_void = tag == (id | SLED_TAG_VOID);
    tag = is_void ? sled_tag_make(id, generation) : sled_tag_unmarked(tag);
    if (state & (kind == SLED_ENTER  ? STATE_ENTRY_MARKED
                 : kind == SLED_EXIT ? STATE_EXIT_MARKED
                                     : 0))
        tag |= SLED_TAG_MARK;
    sled_set_tag_top(sled, kind, state & STATE_ON ? tag : id | SLED_TAG_VOID);
}

/* These return false if something else has changed the bytes. */
static bool piece_switch_on(const struct site *site, enum plan_piece_kind kind, enum step step)
{
    if (step == STEP_FIRST)
        return rest_write(site, site->original, site->patched);
    return kind != (step == STEP_SECOND ? PLAN_SITE : PLAN_ENTRY_SITE) ||
           code_swap(site->code, site->original, site->patched, site->opening_bytes);
}

static bool piece_switch_off(const struct site *site, enum plan_piece_kind kind, enum step step)
{
    if (kind == (step == STEP_FIRST ? PLAN_ENTRY_SITE : PLAN_SITE))
        code_swap(site->code, site->patched, site->original, site->opening_bytes);
    /* A debugger will put back the jump that it has found, so that must stay whole. */
    return step != STEP_THIRD || kind == PLAN_LANDING ||
           (memcmp(site->code, site->original, site->opening_bytes) == 0 &&
            rest_write(site, site->patched, site->original));
}

static void function_step(const struct plan *plan, uintptr_t bias, uint32_t index, enum step step,
                          uint32_t generation)
{
    uint8_t *state = (uint8_t *)plan->states.bytes + index;
    bool is_on = *state & STATE_ON, is_whole = true;
    struct pieces pieces = pieces_of(plan, index);
    for (const struct plan_piece *piece = pieces.first; piece < pieces.end; piece++) {
        if (piece->kind == PLAN_SLED && step == (is_on ? STEP_FIRST : STEP_SECOND))
            tag_write(plan, piece, *state, generation);
        if (piece->kind < PLAN_LANDING)
            continue;
        struct site site = site_of(plan, bias, piece);
        is_whole &= (is_on ? piece_switch_on : piece_switch_off)(&site, piece->kind, step);
        *state |= is_on && piece->kind == PLAN_LANDING ? STATE_LANDINGS_CHANGED : 0;
    }
    if (is_on && !is_whole)
        *state &= ~(STATE_WANTED | STATE_SWITCHING);
    if (step == STEP_THIRD)
        *state &= ~(STATE_SWITCHING | (!is_on && is_whole ? STATE_SITES_CHANGED : 0));
}

static uint8_t state_wanted(const struct plan *plan, const struct sled_map *map,
                            const struct patch_set *set, uint32_t index)
{
    const struct plan_function *function = &plan->view.functions[index];
    uint32_t id = map->id_base + index + 1;
    /* "Everything" is an early answer, from a daemon that has not yet heard of the choices. */
    bool keeps = set->mode == INGEST_PATCH_EVERYTHING && map->id_base != 0;
    if (function->refusal ||
        !(keeps ? plan->states.bytes[index] & STATE_ON : patch_set_has(set, id)))
        return 0;
    bool marks_entry = !(function->flags & PLAN_LATE_ENTRY) && set->is_captured(id, false);
    return STATE_ON | (marks_entry ? STATE_ENTRY_MARKED : 0) |
           (set->is_captured(id, true) ? STATE_EXIT_MARKED : 0);
}

/* Returns whether the function needs the steps. */
static bool function_begin(const struct plan *plan, uintptr_t bias, uint32_t index, uint8_t wanted)
{
    uint8_t *state = (uint8_t *)plan->states.bytes + index;
    struct pieces pieces = pieces_of(plan, index);
    if (wanted && !(*state & STATE_ON) && !function_is_as_planned(plan, bias, pieces))
        wanted = 0;
    if ((wanted ? wanted == (*state & STATE_WANTED) : !(*state & STATE_SITES_CHANGED)) ||
        !function_unlock(plan, bias, pieces))
        return false;
    bool changes_marks = wanted && (*state & STATE_ON);
    *state = (*state & ~STATE_WANTED) | wanted | STATE_SITES_CHANGED |
             (changes_marks ? 0 : STATE_SWITCHING);
    for (const struct plan_piece *piece = pieces.first; changes_marks && piece < pieces.end;
         piece++)
        if (piece->kind == PLAN_SLED)
            tag_write(plan, piece, *state, 0);
    return !changes_marks;
}

void plan_patch(struct plan *plan, const struct sled_map *map, const struct patch_set *set,
                struct patch_result *result)
{
    if (!plan->stubs || (set->mode == INGEST_PATCH_NOTHING && !plan->has_changes))
        return;
    uint32_t count = plan->view.header->function_count;
    struct blocked blocked = {0};
    const char *states = plan->states.bytes;
    bool is_switching = false;
    for (uint32_t i = 0; i < count; i++)
        is_switching |= function_begin(plan, map->bias, i, state_wanted(plan, map, set, i));
    for (enum step step = 0; is_switching && step < STEP_COUNT; step++) {
        for (uint32_t i = 0; i < count; i++)
            if (states[i] & STATE_SWITCHING)
                function_step(plan, map->bias, i, step, set->generation);
        barrier_all_threads();
    }
    plan->has_changes = false;
    for (uint32_t i = 0; i < count; i++) {
        plan->has_changes |= states[i] != 0;
        if (states[i] & STATE_ON)
            result->functions++;
        else if (state_wanted(plan, map, set, i) && blocked.count++ == 0)
            blocked.first_id = map->id_base + i + 1;
    }
    if (blocked.count > 0 && !result->problem)
        result->problem = blocked_explain(blocked);
}

void plan_restore(struct plan *plan, const struct sled_map *map)
{
    if (!plan->has_changes)
        return;
    plan->has_changes = false;
    for (uint32_t i = 0; i < plan->view.header->function_count; i++) {
        char *state = &plan->states.bytes[i];
        struct pieces pieces = pieces_of(plan, i);
        if (*state == STATE_LANDINGS_CHANGED && function_unlock(plan, map->bias, pieces)) {
            for (const struct plan_piece *piece = pieces.first; piece < pieces.end; piece++) {
                struct site site = site_of(plan, map->bias, piece);
                if (piece->kind == PLAN_LANDING)
                    rest_write(&site, site.patched, site.original);
            }
            *state = 0;
        }
        plan->has_changes |= *state != 0;
    }
}

/* A function that is on cannot have the bytes that it was planned from, unless they are new. */
bool plan_notice_reload(struct plan *plan, const struct sled_map *map)
{
    bool has_lost = false;
    for (uint32_t i = 0; plan->has_changes && i < plan->view.header->function_count; i++) {
        if (plan->states.bytes[i] & STATE_ON &&
            function_is_as_planned(plan, map->bias, pieces_of(plan, i))) {
            plan->states.bytes[i] &= ~STATE_WANTED;
            has_lost = true;
        }
    }
    return has_lost;
}

void plan_unload(struct plan *plan)
{
    memory_give(plan->stubs, plan->stubs_bytes);
    region_release(&plan->states);
    plan->stubs = NULL;
    plan->has_changes = false;
}

void plan_forget(struct plan *plan)
{
    if (plan->view.header)
        memory_give(plan->view.header, plan->view.header->size_bytes);
    memory_give(plan->stubs, plan->stubs_bytes);
    region_release(&plan->states);
    region_release(&plan->choice_bits);
    *plan = (struct plan){0};
}
