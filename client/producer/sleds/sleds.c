#include "producer/sleds/sleds.h"

#include <string.h>

#include "producer/arch/trampolines.h"
#include "producer/base/barrier.h"

enum { CODE_XRAY_PATCH = 0x41, CONTEST_SAMPLE = 256 };

const char SLEDS_CONTESTED[] = "it has started XRay's own logging, which takes its calls: run it "
                               "without that, and without XRAY_OPTIONS";

static void (*const TRAMPOLINES[SLED_KINDS])(void) = {
    trampoline_enter,     trampoline_exit,         trampoline_tail_exit,
    trampoline_enter_arg, trampoline_custom_event, trampoline_typed_event};

/* Exits open before entries, so that no function is seen to enter and then not to leave. */
enum step { STEP_CLOSE, STEP_WRITE, STEP_OPEN_OTHERS, STEP_OPEN_ENTRIES, STEP_COUNT };

/* Goes through the sleds that lie in the object's code. */
struct cursor {
    const struct sled_map *map;
    size_t next;
    uint8_t *code;
    enum sled_kind kind;
    struct sled_numbering numbering;
};

static uintptr_t sled_field(const struct sled *sled, size_t offset, int64_t value)
{
    return (uintptr_t)value +
           (sled->version >= SLED_VERSION_RELATIVE ? (uintptr_t)sled + offset : 0);
}

static bool map_contains(const struct sled_map *map, uintptr_t code)
{
    for (unsigned i = 0; i < map->segment_count; i++) {
        if (code >= map->segments[i].low && code + SLED_BYTES <= map->segments[i].high)
            return true;
    }
    return false;
}

static bool cursor_next(struct cursor *cursor)
{
    while (cursor->next < cursor->map->count) {
        const struct sled *sled = &cursor->map->sleds[cursor->next++];
        uintptr_t function = sled_field(sled, offsetof(struct sled, function), sled->function);
        uintptr_t code = sled_field(sled, offsetof(struct sled, address), sled->address);
        sled_numbering_next(&cursor->numbering, function - cursor->map->bias);
        if (sled->kind >= SLED_KINDS || !map_contains(cursor->map, code))
            continue;
        cursor->code = (uint8_t *)code;
        cursor->kind = sled->kind;
        return true;
    }
    return false;
}

uint32_t sleds_count_functions(const struct sled_map *map)
{
    struct cursor at = {.map = map};
    while (cursor_next(&at))
        continue;
    return at.numbering.function;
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

static struct segment map_extent(const struct sled_map *map)
{
    return (struct segment){map->segments[0].low, map->segments[map->segment_count - 1].high, 0};
}

static size_t annex_offset(size_t detour_count)
{
    return SLED_KINDS * BRIDGE_BYTES + detour_count * DETOUR_BYTES;
}

static const void *map_trampoline(const struct sled_map *map, enum sled_kind kind, bool from_annex)
{
    struct segment extent = map_extent(map);
    return !from_annex && code_reaches(&extent, (uintptr_t)TRAMPOLINES[kind])
               ? (const void *)TRAMPOLINES[kind]
               : map->annex + kind * BRIDGE_BYTES;
}

static const char NO_MEMORY[] = "the process is out of memory";
static const char UNWRITABLE[] = "its code may not be made writable, as under systemd's "
                                 "MemoryDenyWriteExecute= or an SELinux policy";

/* Returns why it cannot, or NULL. */
static const char *annex_build(struct sled_map *map)
{
    struct segment extent = map_extent(map);
    size_t detour_count = detours_count(&(struct detours){.at.map = map}, map->count);
    size_t size_bytes = page_ceiling(annex_offset(detour_count));
    uint8_t *annex = code_map_near(&extent, size_bytes);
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
    return UNWRITABLE;
}

static bool set_contains(const struct patch_set *set, uint32_t id)
{
    if (set->mode != INGEST_PATCH_LISTED)
        return set->mode == INGEST_PATCH_EVERYTHING;
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (set->ids[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && set->ids[low] == id;
}

/* What a sled is to be. WISH_QUIET makes it a no-op if it is idle. */
enum wish { WISH_OFF, WISH_ON, WISH_MARKED, WISH_QUIET, WISH_UNKNOWN };

/* Goes through the sleds, and plans those that are not what a set wants. */
struct planner {
    struct cursor at;
    struct detours detours;
    const struct patch_set *set; /* NULL to quieten. */
    uint32_t function;           /* The last that was looked up in the set. */
    bool is_chosen;
};

static enum wish wish_find(struct planner *planner)
{
    const struct cursor *at = &planner->at;
    uint32_t id = at->map->id_base + at->numbering.function;
    if (!planner->set)
        return WISH_QUIET;
    if (planner->function != at->numbering.function)
        planner->is_chosen = set_contains(planner->set, id);
    planner->function = at->numbering.function;
    if (!planner->is_chosen)
        return WISH_OFF;
    bool may_capture = sled_kind_enters(at->kind) || at->kind == SLED_EXIT;
    return may_capture && planner->set->is_captured(id, at->kind == SLED_EXIT) ? WISH_MARKED
                                                                               : WISH_ON;
}

/* False if the sled is to stay as it is. */
static bool sled_plan(struct planner *planner, struct sled_code *code)
{
    const struct cursor *at = &planner->at;
    const struct sled_map *map = at->map;
    enum wish wish = wish_find(planner);
    char *last_wish = planner->set ? &map->wishes.bytes[at->next - 1] : &(char){WISH_UNKNOWN};
    if (*last_wish == (char)wish)
        return false;
    enum sled_state state = sled_state(at->code, at->kind);
    if (state == SLED_FOREIGN)
        return false;
    *last_wish = (char)wish;
    *code = (struct sled_code){0};
    uint32_t mark = wish == WISH_MARKED ? SLED_TAG_MARK : 0;
    if (state == SLED_ON && wish != WISH_OFF)
        return wish != WISH_QUIET && !sled_needs_detour(at->code, at->kind) &&
               (sled_tag(at->code, at->kind) & SLED_TAG_MARK) != mark;
    if (wish == WISH_OFF || wish == WISH_QUIET)
        *code = sled_code_off(at->code, at->kind, wish == WISH_QUIET || state == SLED_ON);
    else if (sled_needs_detour(at->code, at->kind))
        *code = sled_code_jump(
            at->code, map->annex + annex_offset(detours_count(&planner->detours, at->next) - 1));
    else
        *code = sled_code_on(
            at->code, at->kind,
            sled_tag_make(map->id_base + at->numbering.function, planner->set->generation) | mark,
            map_trampoline(map, at->kind, false));
    return memcmp(at->code, code->bytes, code->size_bytes) != 0;
}

/* A change that is planned. The steps themselves hide what a sled was. */
struct change {
    uint8_t *sled;
    struct sled_code code; /* Empty if only its mark changes. */
    uint8_t kind;
};

static void change_step(const struct change *change, enum step step)
{
    if (change->code.size_bytes == 0) {
        if (step == STEP_WRITE)
            sled_toggle_mark(change->sled, change->kind);
        return;
    }
    if (step == STEP_CLOSE)
        code_write_opening(change->sled, sled_opening_closed(change->sled, change->kind));
    else if (step == STEP_WRITE)
        code_write_body(change->sled, &change->code);
    else if (sled_kind_enters(change->kind) == (step == STEP_OPEN_ENTRIES))
        code_write_opening(change->sled, code_opening(&change->code));
}

/* Returns why it cannot, or NULL. */
static const char *sleds_apply(struct sled_map *map, const struct patch_set *set)
{
    struct region plan = {0};
    size_t count = 0;
    struct sled_code code;
    struct planner planner = {.at.map = map, .detours.at.map = map, .set = set};
    while (cursor_next(&planner.at)) {
        if (!sled_plan(&planner, &code))
            continue;
        if (!region_reserve(&plan, map->count * sizeof(struct change)))
            return NO_MEMORY;
        ((struct change *)plan.bytes)[count++] =
            (struct change){planner.at.code, code, planner.at.kind};
    }
    bool may_write = count > 0 && code_unlock(map->segments, map->segment_count);
    for (enum step step = 0; may_write && step < STEP_COUNT; step++) {
        for (size_t i = 0; i < count; i++)
            change_step((struct change *)plan.bytes + i, step);
        barrier_all_threads();
    }
    if (may_write)
        code_lock(map->segments, map->segment_count);
    region_release(&plan);
    return may_write || count == 0 ? NULL : UNWRITABLE;
}

void sleds_patch(struct sled_map *map, const struct patch_set *set, struct patch_result *result)
{
    uint32_t chosen = 0;
    uint32_t last = 0;
    for (struct cursor at = {.map = map}; set->mode != INGEST_PATCH_NOTHING && cursor_next(&at);) {
        chosen += at.numbering.function != last &&
                  set_contains(set, map->id_base + at.numbering.function);
        last = at.numbering.function;
    }
    if (chosen == 0 && !map->wishes.bytes)
        return;
    const char *problem = map->annex ? NULL : annex_build(map);
    if (!problem)
        problem = region_reserve(&map->wishes, map->count) ? sleds_apply(map, set) : NO_MEMORY;
    if (problem) {
        for (size_t i = 0; i < map->wishes.size_bytes; i++)
            map->wishes.bytes[i] = WISH_UNKNOWN;
        result->problem = problem;
        return;
    }
    if (chosen == 0)
        region_release(&map->wishes);
    result->functions += chosen;
}

static bool sleds_have_xray_patch(const struct sled_map *map, size_t limit)
{
    for (struct cursor at = {.map = map}; at.next < limit && cursor_next(&at);) {
        if (at.code[0] == CODE_XRAY_PATCH)
            return true;
    }
    return false;
}

void sleds_quieten(struct sled_map *map)
{
    if (!sleds_have_xray_patch(map, map->count))
        sleds_apply(map, NULL);
}

bool sleds_are_contested(const struct sled_map *map)
{
    return sleds_have_xray_patch(map, CONTEST_SAMPLE);
}

void sleds_forget(struct sled_map *map)
{
    memory_give(map->annex, map->annex_bytes);
    map->annex = NULL;
    region_release(&map->wishes);
}
