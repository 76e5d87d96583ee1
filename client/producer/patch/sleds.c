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

bool sleds_apply(const struct sled_map *map, uint32_t id_base, const _Atomic uint8_t *wanted)
{
    /* The range covers every sled, since folded functions share theirs. */
    uintptr_t low = UINTPTR_MAX;
    uintptr_t high = 0;
    bool changes = false;
    for (struct cursor cursor = {.map = map}; cursor_next(&cursor);) {
        uintptr_t code = (uintptr_t)sled_code(cursor.sled);
        low = code < low ? page_floor(code) : low;
        high = code + SLED_BYTES > high ? code + SLED_BYTES : high;
        changes = changes || sled_step(cursor.sled, wanted[cursor.function]) != STEP_NONE;
    }
    if (!changes)
        return true;
    if (!kernel_protect(low, high - low, PROT_READ | PROT_WRITE | PROT_EXEC))
        return false;
    for (enum step step = STEP_UNPATCH; step < STEP_NONE; step++)
        sleds_take_step(map, id_base, wanted, step);
    kernel_protect(low, high - low, PROT_READ | PROT_EXEC);
    return true;
}
