#include "producer/sleds/sleds.h"

#include <string.h>

#include "producer/arch/trampolines.h"
#include "producer/base/barrier.h"
#include "producer/base/text.h"

enum { CODE_XRAY_PATCH = 0x41, CONTEST_SAMPLE = 32 };

const char SLEDS_CONTESTED[] = "it has started XRay's own logging, which takes its calls: run it "
                               "without that, and without XRAY_OPTIONS";

static void (*const TRAMPOLINES[SLED_KINDS])(void) = {
    trampoline_enter,     trampoline_exit,         trampoline_tail_exit,
    trampoline_enter_arg, trampoline_custom_event, trampoline_typed_event};

/*
 * A sled changes in steps, with a barrier after each, so that no thread runs half of it. First its
 * opening, the two bytes that decide what it does, is closed: threads then skip the rest. Next the
 * rest is written, and last the new opening. Exits open before entries, so that no function is seen
 * to enter and then not to leave.
 */
enum step { STEP_CLOSE, STEP_WRITE, STEP_OPEN_OTHERS, STEP_OPEN_ENTRIES, STEP_COUNT };

/* Goes through the sleds that lie in the object's code. */
struct cursor {
    const struct sled_map *map;
    size_t next;
    uint8_t *code;
    enum sled_kind kind;
    struct sled_numbering numbering;
};

static uintptr_t sled_field(const struct sled_entry *sled, size_t offset, int64_t value)
{
    return (uintptr_t)value +
           (sled->version >= SLED_VERSION_RELATIVE ? (uintptr_t)sled + offset : 0);
}

static inline bool cursor_next(struct cursor *cursor)
{
    while (cursor->next < cursor->map->count) {
        const struct sled_entry *sled = &cursor->map->sleds[cursor->next++];
        uintptr_t function =
            sled_field(sled, offsetof(struct sled_entry, function), sled->function);
        uintptr_t code = sled_field(sled, offsetof(struct sled_entry, address), sled->address);
        sled_numbering_next(&cursor->numbering, function - cursor->map->bias);
        if (sled->kind >= SLED_KINDS || code < cursor->map->code.low ||
            code + SLED_BYTES > cursor->map->code.high)
            continue;
        cursor->code = (uint8_t *)code;
        cursor->kind = sled->kind;
        return true;
    }
    return false;
}

void sleds_find(struct sled_map *map, const Elf64_Shdr *section, const uint8_t *entries,
                struct segment code)
{
    map->sleds = (const struct sled_entry *)(map->bias + section->sh_addr);
    map->count = section->sh_size / sizeof(struct sled_entry);
    map->code = code;
    struct sled_map in_file = {(const struct sled_entry *)entries, map->count,
                               .bias = (uintptr_t)entries - section->sh_addr};
    struct cursor at = {.map = &in_file};
    while (cursor_next(&at))
        continue;
    map->function_count = at.numbering.function;
}

/* Counts the sleds that have a detour. Few have one, so it goes only as far as it is asked to. */
struct detours {
    struct cursor at;
    size_t count;
};

static size_t detours_count(struct detours *detours, size_t sled_count)
{
    while (detours->at.next < sled_count && cursor_next(&detours->at))
        detours->count += sled_needs_detour(detours->at.code, detours->at.kind);
    return detours->count;
}

static size_t annex_offset(size_t detour_count)
{
    return SLED_KINDS * BRIDGE_BYTES + detour_count * DETOUR_BYTES;
}

static const void *map_trampoline(const struct sled_map *map, enum sled_kind kind, bool from_annex)
{
    return !from_annex && code_reaches(&map->code, (uintptr_t)TRAMPOLINES[kind])
               ? (const void *)TRAMPOLINES[kind]
               : map->annex + kind * BRIDGE_BYTES;
}

static const char NO_MEMORY[] = "the process is out of memory";

/* Returns why it cannot, or NULL. */
static const char *annex_build(struct sled_map *map)
{
    size_t detour_count = detours_count(&(struct detours){.at.map = map}, map->count);
    size_t size_bytes = page_ceiling(annex_offset(detour_count));
    uint8_t *annex = code_map_near(&map->code, size_bytes);
    if (!annex)
        return "there is no free address within 2 GiB of its code";
    map->annex = annex;
    map->annex_bytes = size_bytes;
    for (enum sled_kind kind = 0; kind < SLED_KINDS; kind++)
        bridge_write(annex + kind * BRIDGE_BYTES, TRAMPOLINES[kind]);
    size_t written = 0;
    for (struct cursor at = {.map = map}; written < detour_count && cursor_next(&at);) {
        if (sled_needs_detour(at.code, at.kind))
            detour_write(annex + annex_offset(written++), at.code, at.kind,
                         map->id_base + at.numbering.function, map_trampoline(map, at.kind, true));
    }
    if (KERNEL(mprotect, annex, size_bytes, PROT_READ | PROT_EXEC) == 0)
        return NULL;
    sleds_forget(map);
    return CODE_UNWRITABLE;
}

/* The index of the first listed id that is not below `id`. */
static size_t set_search(const struct patch_set *set, uint32_t id)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (set->ids[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Whether the set has any of `count` ids from `id` on. */
static bool set_has_any(const struct patch_set *set, uint32_t id, uint32_t count)
{
    if (set->mode != INGEST_PATCH_LISTED)
        return set->mode == INGEST_PATCH_EVERYTHING && count > 0;
    size_t first = set_search(set, id);
    return first < set->count && set->ids[first] - id < count;
}

bool patch_set_has(const struct patch_set *set, uint32_t id)
{
    return set_has_any(set, id, 1);
}

/* What a sled is, or is to be. */
enum form {
    FORM_ORIGINAL,
    FORM_IDLE, /* As the original, but for its landing. */
    FORM_ON,
    FORM_MARKED,
    FORM_UNKNOWN,
};

/* What is remembered of a sled, which spares reading its code. */
struct memo {
    uint8_t form;
    uint8_t original[SLED_BYTES]; /* Zeroes until it is first patched. */
};

/* A change that is planned. The steps themselves hide what a sled was. */
struct change {
    uint8_t *sled;         /* NULL once something else has changed it too. */
    struct sled_code code; /* Empty if only its mark changes. */
    uint16_t opening;      /* What the sled should have now. */
    uint8_t kind;
};

/* Goes through the sleds, and plans those that are not what a set wants. */
struct planner {
    struct cursor at;
    struct detours detours;
    const struct patch_set *set; /* NULL to restore. */
    uint32_t function;           /* The last that was looked up in the set. */
    bool is_chosen;
    size_t next_id; /* The index in the set at which to go on looking. */
    struct patch_result *result;
    struct blocked blocked;
};

static struct memo *memo_at(const struct sled_map *map, size_t index)
{
    return (struct memo *)map->memos.bytes + index;
}

/* Looks at the rest of the cursor's function. With only some of its sleds, its times would be
 * wrong. */
static bool function_is_blocked(struct cursor at)
{
    uint32_t function = at.numbering.function;
    do {
        if (at.kind < SLED_FUNCTION_KINDS && code_is_mapped(at.code, SLED_BYTES) &&
            sled_state(at.code, at.kind) == SLED_FOREIGN)
            return true;
    } while (cursor_next(&at) && at.numbering.function == function);
    return false;
}

/* Functions come in the order of their ids, so it walks along the set and need not search. */
static bool planner_lists(struct planner *planner, uint32_t id)
{
    const struct patch_set *set = planner->set;
    if (set->mode != INGEST_PATCH_LISTED)
        return set->mode == INGEST_PATCH_EVERYTHING;
    while (planner->next_id < set->count && set->ids[planner->next_id] < id)
        planner->next_id++;
    return planner->next_id < set->count && set->ids[planner->next_id] == id;
}

static bool function_is_chosen(struct planner *planner, const struct memo *memo, uint32_t id)
{
    if (!planner_lists(planner, id))
        return false;
    if (memo->form == FORM_ON || memo->form == FORM_MARKED || !function_is_blocked(planner->at)) {
        planner->result->functions++;
        return true;
    }
    if (planner->blocked.count++ == 0)
        planner->blocked.first_id = id;
    return false;
}

static enum form form_wanted(struct planner *planner, const struct memo *memo)
{
    const struct cursor *at = &planner->at;
    uint32_t id = at->map->id_base + at->numbering.function;
    if (!planner->set)
        return FORM_ORIGINAL;
    if (planner->function != at->numbering.function)
        planner->is_chosen = function_is_chosen(planner, memo, id);
    planner->function = at->numbering.function;
    if (!planner->is_chosen)
        return memo->form == FORM_ORIGINAL || memo->original[0] == 0 ||
                       sled_restorable_bytes(memo->original, at->kind) == SLED_BYTES
                   ? FORM_ORIGINAL
                   : FORM_IDLE;
    bool may_capture = sled_kind_enters(at->kind) || at->kind == SLED_EXIT;
    return may_capture && planner->set->is_captured(id, at->kind == SLED_EXIT) ? FORM_MARKED
                                                                               : FORM_ON;
}

static struct sled_code code_patched(struct planner *planner, uint32_t mark)
{
    const struct cursor *at = &planner->at;
    const struct sled_map *map = at->map;
    if (sled_needs_detour(at->code, at->kind))
        return sled_code_jump(
            at->code, map->annex + annex_offset(detours_count(&planner->detours, at->next) - 1));
    uint32_t tag = sled_tag_make(map->id_base + at->numbering.function, planner->set->generation);
    return sled_code_on(at->code, at->kind, tag | mark, map_trampoline(map, at->kind, false));
}

/* False if the sled is to stay as it is. */
static bool sled_plan(struct planner *planner, struct sled_code *code)
{
    const struct cursor *at = &planner->at;
    struct memo *memo = memo_at(at->map, at->next - 1);
    enum form form = form_wanted(planner, memo);
    if (memo->form == form || !code_is_mapped(at->code, SLED_BYTES))
        return false;
    enum sled_state state = sled_state(at->code, at->kind);
    if (state == SLED_FOREIGN || !code_unlock(at->code, SLED_BYTES))
        return false;
    if (state == SLED_OFF && memo->original[0] == 0)
        __builtin_memcpy(memo->original, at->code, SLED_BYTES);
    memo->form = form;

    *code = (struct sled_code){0};
    uint32_t mark = form == FORM_MARKED ? SLED_TAG_MARK : 0;
    if (form >= FORM_ON && state == SLED_ON)
        return !sled_needs_detour(at->code, at->kind) &&
               (sled_tag(at->code, at->kind) & SLED_TAG_MARK) != mark;
    if (form >= FORM_ON) {
        *code = code_patched(planner, mark);
    } else if (memo->original[0] != 0) {
        __builtin_memcpy(code->bytes, memo->original, SLED_BYTES);
        code->size_bytes =
            form == FORM_IDLE ? sled_restorable_bytes(memo->original, at->kind) : SLED_BYTES;
    }
    return memcmp(at->code, code->bytes, code->size_bytes) != 0;
}

static void change_set_opening(struct change *change, uint16_t opening)
{
    if (!code_swap(change->sled, &change->opening, &opening, sizeof opening))
        change->sled = NULL;
    change->opening = opening;
}

static void change_step(struct change *change, enum step step)
{
    const struct sled_code *code = &change->code;
    if (code->size_bytes == 0) {
        if (step == STEP_WRITE)
            sled_toggle_mark(change->sled, change->kind);
    } else if (step == STEP_CLOSE) {
        change_set_opening(change, sled_opening_closed(change->sled, change->kind));
        if (change->sled)
            sled_disarm(change->sled, change->kind, code);
    } else if (step == STEP_WRITE) {
        /* From the end, so that the first thing to go is the top of the tag, which voids it. */
        bool is_closed = sled_opening(change->sled) == change->opening;
        for (size_t i = code->size_bytes - 1; is_closed && i >= SLED_OPENING_BYTES; i--)
            ((volatile uint8_t *)change->sled)[i] = code->bytes[i];
        change->sled = is_closed ? change->sled : NULL;
    } else if (sled_kind_enters(change->kind) == (step == STEP_OPEN_ENTRIES)) {
        change_set_opening(change, sled_opening(code->bytes));
    }
}

/* False if there is no memory. */
static bool sleds_apply(struct sled_map *map, const struct patch_set *set,
                        struct patch_result *result)
{
    struct region plan = {0};
    if (!region_reserve(&map->memos, map->count * sizeof(struct memo)) ||
        !region_reserve(&plan, map->count * sizeof(struct change)))
        return false;
    struct change *changes = (struct change *)plan.bytes;
    size_t count = 0;
    bool is_original = true;
    struct planner planner = {.at.map = map, .detours.at.map = map, .set = set, .result = result};
    planner.next_id = set ? set_search(set, map->id_base) : 0;
    for (struct sled_code code; cursor_next(&planner.at);) {
        uint8_t *sled = planner.at.code;
        if (sled_plan(&planner, &code))
            changes[count++] = (struct change){sled, code, sled_opening(sled), planner.at.kind};
        is_original &= memo_at(map, planner.at.next - 1)->form == FORM_ORIGINAL;
    }
    for (enum step step = 0; count > 0 && step < STEP_COUNT; step++) {
        for (size_t i = 0; i < count; i++) {
            if (changes[i].sled)
                change_step(&changes[i], step);
        }
        barrier_all_threads();
    }
    region_release(&plan);
    if (is_original)
        region_release(&map->memos);
    if (planner.blocked.count > 0 && !result->problem)
        result->problem =
            sleds_are_contested(map) ? SLEDS_CONTESTED : blocked_explain(planner.blocked);
    return true;
}

const char *blocked_explain(struct blocked blocked)
{
    static char text[160];
    char others[32] = "";
    if (blocked.count > 1)
        text_format(others, sizeof others, " and %d more", (int)blocked.count - 1);
    text_format(text, sizeof text,
                "a debugger's breakpoint, a uprobe or the program itself has changed the code of "
                "#%d%s, whose calls are not seen",
                (int)blocked.first_id, others);
    return text;
}

void sleds_patch(struct sled_map *map, const struct patch_set *set, struct patch_result *result)
{
    if (!set_has_any(set, map->id_base + 1, map->count > 0 ? map->function_count : 0) &&
        sleds_are_restored(map))
        return;
    const char *problem = NULL;
    if (!map->annex)
        problem = code_is_executable(map->code.low) ? annex_build(map)
                                                    : "it is moving its code: try again";
    if (!problem && !sleds_apply(map, set, result))
        problem = NO_MEMORY;
    if (problem)
        result->problem = problem;
}

void sleds_restore(struct sled_map *map)
{
    if (!sleds_are_restored(map))
        sleds_apply(map, NULL, &(struct patch_result){0});
}

bool sleds_notice_reload(struct sled_map *map)
{
    for (size_t i = 0; !sleds_are_restored(map) && i < map->count; i++) {
        if (memo_at(map, i)->form != FORM_ORIGINAL)
            memo_at(map, i)->form = FORM_UNKNOWN;
    }
    return !sleds_are_restored(map);
}

bool sleds_are_contested(const struct sled_map *map)
{
    uintptr_t page = 0;
    for (struct cursor at = {.map = map}; at.next < CONTEST_SAMPLE && cursor_next(&at);) {
        /* The program may be moving its code. */
        if (page != page_floor((uintptr_t)at.code) &&
            !kernel_is_readable(page = page_floor((uintptr_t)at.code)))
            break;
        if (at.code[0] == CODE_XRAY_PATCH)
            return true;
    }
    return false;
}

void sleds_forget(struct sled_map *map)
{
    memory_give(map->annex, map->annex_bytes);
    map->annex = NULL;
    region_release(&map->memos);
}
