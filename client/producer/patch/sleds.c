#include "patch/sleds.h"

#include <string.h>

#include "record/recorder.h"

/*
 * A patched function sled is `mov $id, %r10d` and a call or jump to a trampoline. Its first two
 * bytes are written last and at once, and until then they lead past the rest.
 */
enum {
    SLED_BYTES = 11,
    CODE_MOV_R10D = 0xba41,
    CODE_CALL = 0xe8,
    CODE_JUMP = 0xe9,
    CODE_RETURN = 0xc3,
    CODE_NOP = 0x9066,
    CODE_SKIP_FUNCTION_SLED = 0x09eb,
    CODE_SKIP_CUSTOM_EVENT = 0x0feb,
    CODE_SKIP_TYPED_EVENT = 0x14eb,
};

/* In this order, no function is ever seen to enter and then, by our doing, not to leave. */
enum step { STEP_UNPATCH, STEP_PATCH_EXITS, STEP_PATCH_ENTRIES, STEP_NONE };

struct cursor {
    const struct sled_map *map;
    size_t next;
    const struct sled *sled;
    uintptr_t function_address;
    uint32_t function;
};

/* From version 2 on, an address is relative to its own field. */
static uintptr_t sled_field(const struct sled *sled, size_t offset, int64_t value)
{
    return (uintptr_t)value + (sled->version >= 2 ? (uintptr_t)sled + offset : 0);
}

static uint8_t *sled_code(const struct sled *sled)
{
    return (uint8_t *)sled_field(sled, offsetof(struct sled, address), sled->address);
}

static bool cursor_next(struct cursor *cursor)
{
    if (cursor->next == cursor->map->count)
        return false;
    const struct sled *sled = cursor->sled = &cursor->map->sleds[cursor->next++];
    uintptr_t address = sled_field(sled, offsetof(struct sled, function), sled->function);
    cursor->function += cursor->function == 0 || address != cursor->function_address;
    cursor->function_address = address;
    return true;
}

static uint16_t sled_opening(const struct sled *sled)
{
    uint16_t opening;
    memcpy(&opening, sled_code(sled), sizeof opening);
    return opening;
}

static uint16_t sled_opening_on(const struct sled *sled)
{
    return sled->kind < SLED_FUNCTION_KINDS ? CODE_MOV_R10D : CODE_NOP;
}

static uint16_t sled_opening_off(const struct sled *sled)
{
    switch (sled->kind) {
    case SLED_EXIT:
        return (sled_opening(sled) & 0xff00) | CODE_RETURN;
    case SLED_CUSTOM_EVENT:
        return CODE_SKIP_CUSTOM_EVENT;
    case SLED_TYPED_EVENT:
        return CODE_SKIP_TYPED_EVENT;
    default:
        return CODE_SKIP_FUNCTION_SLED;
    }
}

/* A sled that is neither on nor off, as under a debugger's breakpoint, is left alone. */
static enum step sled_step(const struct sled *sled, bool wanted)
{
    if (sled->kind > SLED_TYPED_EVENT)
        return STEP_NONE;
    if (!wanted)
        return sled_opening(sled) == sled_opening_on(sled) ? STEP_UNPATCH : STEP_NONE;
    if (sled_opening(sled) != sled_opening_off(sled))
        return STEP_NONE;
    return sled_kind_enters(sled->kind) ? STEP_PATCH_ENTRIES : STEP_PATCH_EXITS;
}

static void sled_open_with(const struct sled *sled, uint16_t opening)
{
    __atomic_store_n((uint16_t *)sled_code(sled), opening, __ATOMIC_RELEASE);
}

static void sled_patch(const struct sled *sled, const struct trampolines *trampolines, uint32_t id)
{
    if (sled->kind < SLED_FUNCTION_KINDS) {
        const void *const targets[] = {trampolines->enter, trampolines->exit,
                                       trampolines->tail_exit, trampolines->enter_arg};
        uint8_t *code = sled_code(sled);
        intptr_t distance = (intptr_t)targets[sled->kind] - (intptr_t)(code + SLED_BYTES);
        int32_t near_distance = (int32_t)distance;
        if (near_distance != distance)
            return;
        memcpy(code + 2, &id, sizeof id);
        code[6] = sled->kind == SLED_EXIT ? CODE_JUMP : CODE_CALL;
        memcpy(code + 7, &near_distance, sizeof near_distance);
    }
    sled_open_with(sled, sled_opening_on(sled));
}

static void sleds_take_step(const struct sled_map *map, uint32_t id_base,
                            const _Atomic uint8_t *wanted, enum step step)
{
    for (struct cursor cursor = {.map = map}; cursor_next(&cursor);) {
        if (sled_step(cursor.sled, wanted[cursor.function]) != step)
            continue;
        if (step == STEP_UNPATCH)
            sled_open_with(cursor.sled, sled_opening_off(cursor.sled));
        else
            sled_patch(cursor.sled, &map->trampolines, id_base + cursor.function);
    }
}

uint32_t sleds_count_functions(const struct sled_map *map)
{
    struct cursor cursor = {.map = map};
    while (cursor_next(&cursor))
        continue;
    return cursor.function;
}

struct code_range sleds_range(const struct sled_map *map)
{
    struct code_range range = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < map->count; i++) {
        uintptr_t code = (uintptr_t)sled_code(&map->sleds[i]);
        range.low = code < range.low ? code : range.low;
        range.high = code + SLED_BYTES > range.high ? code + SLED_BYTES : range.high;
    }
    return range;
}

static bool sleds_differ(const struct sled_map *map, const _Atomic uint8_t *wanted)
{
    for (struct cursor cursor = {.map = map}; cursor_next(&cursor);) {
        if (sled_step(cursor.sled, wanted[cursor.function]) != STEP_NONE)
            return true;
    }
    return false;
}

bool sleds_apply(const struct sled_map *map, uint32_t id_base, const _Atomic uint8_t *wanted)
{
    if (!sleds_differ(map, wanted))
        return true;
    struct code_range range = sleds_range(map);
    uintptr_t first_page = page_floor(range.low);
    if (!kernel_protect(first_page, range.high - first_page, PROT_READ | PROT_WRITE | PROT_EXEC))
        return false;
    for (enum step step = STEP_UNPATCH; step < STEP_NONE; step++)
        sleds_take_step(map, id_base, wanted, step);
    kernel_protect(first_page, range.high - first_page, PROT_READ | PROT_EXEC);
    return true;
}
