#include "producer/arch/sled_code.h"

enum {
    CODE_CALL = 0xe8,
    CODE_JUMP = 0xe9,
    CODE_SHORT_JUMP = 0xeb,
    CODE_SHORT_JUMP_IF = 0x70, /* Plus a condition, whose lowest bit negates it. */
    CODE_RETURN = 0xc3,
    CODE_TEST = 0xa9, /* Of eax, with the four bytes that follow. */
    JUMP_BYTES = 5,
    ENTRY_LANDING = 6,
    EXIT_LANDING = 5,
};

static const uint8_t NO_OP_HEAD[] = {0x66, 0x66, 0x66, 0x0f, 0x1f, 0x84};
static const uint8_t BELOW_RED_ZONE[] = {0x48, 0x8d, 0x64, 0x24, 0x80};
static const uint8_t ABOVE_RED_ZONE[] = {0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0};

/* An event sled is a jump, then four bytes for each argument, a call, and one byte for each. */
static size_t event_arguments(enum sled_kind kind)
{
    return kind == SLED_CUSTOM_EVENT ? 2 : 3;
}

static size_t event_call_offset(enum sled_kind kind)
{
    return SLED_OPENING_BYTES + 4 * event_arguments(kind);
}

static size_t sled_size_bytes(enum sled_kind kind)
{
    return kind < SLED_FUNCTION_KINDS
               ? SLED_BYTES
               : event_call_offset(kind) + JUMP_BYTES + event_arguments(kind);
}

static inline uint8_t *emit(uint8_t *to, const void *bytes, size_t size_bytes)
{
    __builtin_memcpy(to, bytes, size_bytes);
    return to + size_bytes;
}

/* A call or jump, that will run at `address`. */
static uint8_t *emit_branch(uint8_t *to, uint8_t code, const uint8_t *address, const void *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)(address + JUMP_BYTES));
    *to = code;
    return emit(to + 1, &distance, sizeof distance);
}

/* The condition of a conditional jump, or -1. */
static int jump_condition(const uint8_t *code)
{
    if ((code[0] & 0xf0) == CODE_SHORT_JUMP_IF)
        return code[0] & 0xf;
    return code[0] == 0x0f && (code[1] & 0xf0) == 0x80 ? code[1] & 0xf : -1;
}

uint16_t sled_opening_closed(const uint8_t *sled, enum sled_kind kind)
{
    if (kind == SLED_EXIT)
        return (uint16_t)(sled[1] << 8 | CODE_RETURN);
    return (uint16_t)((sled_size_bytes(kind) - SLED_OPENING_BYTES) << 8 | CODE_SHORT_JUMP);
}

enum sled_state sled_state(const uint8_t *sled, enum sled_kind kind)
{
    uint16_t opening = sled_opening(sled);
    if (kind >= SLED_FUNCTION_KINDS && sled[event_call_offset(kind)] != CODE_CALL)
        return SLED_FOREIGN;
    if (opening == sled_opening_closed(sled, kind))
        return SLED_OFF;
    if (kind == SLED_EXIT)
        return sled[0] == CODE_CALL && sled[JUMP_BYTES] == CODE_RETURN ? SLED_ON : SLED_FOREIGN;
    if (opening == SLED_OPENING_TAGGED || (sled[0] == CODE_JUMP && !sled_kind_enters(kind)))
        return SLED_ON;
    return __builtin_memcmp(sled, NO_OP_HEAD, sizeof NO_OP_HEAD) == 0 ? SLED_OFF : SLED_FOREIGN;
}

bool sled_needs_detour(const uint8_t *sled, enum sled_kind kind)
{
    return kind >= SLED_FUNCTION_KINDS ||
           (kind == SLED_TAIL_EXIT && jump_condition(sled + SLED_BYTES) >= 0);
}

size_t sled_restorable_bytes(const uint8_t *original, enum sled_kind kind)
{
    if (kind >= SLED_FUNCTION_KINDS)
        return SLED_BYTES;
    if (kind == SLED_EXIT)
        return original[EXIT_LANDING] == CODE_RETURN ? SLED_BYTES : EXIT_LANDING;
    return original[ENTRY_LANDING] == CODE_TEST ? SLED_BYTES : ENTRY_LANDING;
}

/* One byte turns the call into a test, whose other four bytes can then be anything. */
void sled_disarm(uint8_t *sled, enum sled_kind kind, const struct sled_code *code)
{
    if (kind != SLED_EXIT && kind < SLED_FUNCTION_KINDS && code->size_bytes == SLED_BYTES &&
        code->bytes[ENTRY_LANDING] == CODE_TEST)
        ((volatile uint8_t *)sled)[ENTRY_LANDING] = CODE_TEST;
}

struct sled_code sled_code_on(const uint8_t *sled, enum sled_kind kind, uint32_t tag,
                              const void *trampoline)
{
    struct sled_code code;
    uint8_t *end;
    if (kind == SLED_EXIT) {
        end = emit_branch(code.bytes, CODE_CALL, sled, trampoline);
        *end++ = CODE_RETURN;
        end = emit(end, &tag, sizeof tag);
    } else {
        end = emit(code.bytes, &(uint16_t){SLED_OPENING_TAGGED}, SLED_OPENING_BYTES);
        end = emit(end, &tag, sizeof tag);
        end = emit_branch(end, CODE_CALL, sled + (end - code.bytes), trampoline);
    }
    code.size_bytes = (uint8_t)(end - code.bytes);
    return code;
}

struct sled_code sled_code_jump(const uint8_t *sled, const void *target)
{
    struct sled_code code = {.size_bytes = JUMP_BYTES};
    emit_branch(code.bytes, CODE_JUMP, sled, target);
    return code;
}

void detour_write(uint8_t *detour, const uint8_t *sled, enum sled_kind kind, uint32_t tag,
                  const void *trampoline)
{
    uint8_t *at = detour;
    if (kind == SLED_TAIL_EXIT) {
        /* The function ends here only if the jump after the sled will be taken. */
        *at++ = (uint8_t)(CODE_SHORT_JUMP_IF | (jump_condition(sled + SLED_BYTES) ^ 1));
        *at++ = SLED_BYTES;
        struct sled_code code = sled_code_on(at, kind, tag, trampoline);
        at = emit(at, code.bytes, code.size_bytes);
    } else {
        size_t call = event_call_offset(kind);
        at = emit(at, BELOW_RED_ZONE, sizeof BELOW_RED_ZONE);
        at = emit(at, sled + SLED_OPENING_BYTES, call - SLED_OPENING_BYTES);
        at = emit_branch(at, CODE_CALL, at, trampoline);
        at = emit(at, sled + call + JUMP_BYTES, event_arguments(kind));
        at = emit(at, ABOVE_RED_ZONE, sizeof ABOVE_RED_ZONE);
    }
    emit_branch(at, CODE_JUMP, at, sled + sled_size_bytes(kind));
}

void bridge_write(uint8_t *bridge, const void *target)
{
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    emit(emit(bridge, jump_through_next_word, sizeof jump_through_next_word), &target,
         sizeof target);
}
