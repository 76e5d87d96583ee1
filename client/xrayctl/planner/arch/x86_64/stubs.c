/* Writes the machine code of stubs, sites and landings. */
#include "proto/trace/sled.h"
#include "xrayctl/planner/arch/x86_64/decoder.h"
#include "xrayctl/planner/array.h"

enum {
    CODE_CALL = 0xe8,
    CODE_JUMP = 0xe9,
    CODE_SHORT_JUMP = 0xeb,
    CODE_TRAP = 0xcc,
    CODE_PUSH = 0x68,
    CODE_PUSH_REGISTER = 0x50,
    CODE_POP_REGISTER = 0x58,
    CODE_HIGH_REGISTER = 0x41,
    CODE_LOAD = 0x8b,
    CODE_LEA = 0x8d,
    CODE_IDLE_PREFIX = 0x67, /* It does nothing to a call. Linkers pad calls with it too. */
    CODE_MODRM_JUMP = 0x25,  /* Turns `call *slot(%rip)` into `jmp *slot(%rip)`. */
    RED_ZONE_BYTES = 128,
    WORD_BYTES = 8,
    LINK_BYTES = 4,
};

static uint32_t emit(struct stubs *stubs, const void *bytes, size_t size_bytes)
{
    buffer_append(&stubs->code, bytes, size_bytes);
    buffer_check(&stubs->code);
    return (uint32_t)(stubs->code.size - size_bytes);
}

static void distance_store(uint8_t *field, uint64_t from, uint64_t to)
{
    uint32_t distance = (uint32_t)(to - from);
    memcpy(field, &distance, sizeof distance);
}

uint32_t stubs_add_return_sled(struct stubs *stubs)
{
    uint8_t room[SLED_BYTES];
    memset(room, CODE_TRAP, sizeof room);
    return emit(stubs, room, sizeof room);
}

/* `code` is that of an instruction which names the register in its low three bits. */
static void emit_on_register(struct stubs *stubs, uint8_t code, ZydisRegister name)
{
    uint8_t number = (uint8_t)ZydisRegisterGetId(name);
    if (number >= 8)
        emit(stubs, &(uint8_t){CODE_HIGH_REGISTER}, 1);
    emit(stubs, &(uint8_t){code | (number & 7)}, 1);
}

/* mov or lea distance(%rsp), name */
static void emit_from_stack(struct stubs *stubs, uint8_t code, ZydisRegister name, int32_t distance)
{
    uint8_t number = (uint8_t)ZydisRegisterGetId(name);
    bool is_short = distance == (int8_t)distance;
    uint8_t head[] = {number >= 8 ? 0x4c : 0x48, code, (is_short ? 0x44 : 0x84) | (number & 7) << 3,
                      0x24};
    emit(stubs, head, sizeof head);
    emit(stubs, &distance, is_short ? 1 : sizeof distance);
}

/*
 * Even at what looks like an entry or a tail call, the 128 bytes below the stack pointer may be in
 * use: compilers jump like this between the parts of one function. So the stub steps past them.
 * Last it pushes the distance from there to the return address, for the sled's trampoline. None of
 * this changes the flags.
 */
uint32_t stubs_add_sled(struct stubs *stubs, const struct prologue *prologue)
{
    int32_t distance = (int32_t)prologue->depth_bytes + RED_ZONE_BYTES;
    emit_from_stack(stubs, CODE_LEA, ZYDIS_REGISTER_RSP, -RED_ZONE_BYTES);
    for (int i = 0; i < X86_PRESERVED_COUNT; i++) {
        if (!(prologue->changed >> i & 1))
            continue;
        emit_on_register(stubs, CODE_PUSH_REGISTER, X86_PRESERVED[i]);
        distance += WORD_BYTES;
        emit_from_stack(stubs, CODE_LOAD, X86_PRESERVED[i], distance - prologue->saved_depths[i]);
    }
    distance += WORD_BYTES;
    emit(stubs, &(uint8_t){CODE_PUSH}, 1);
    emit(stubs, &distance, sizeof distance);
    uint32_t sled = stubs_add_return_sled(stubs);
    if (prologue->changed)
        emit_from_stack(stubs, CODE_LEA, ZYDIS_REGISTER_RSP, WORD_BYTES);
    for (int i = X86_PRESERVED_COUNT; i-- > 0;)
        if (prologue->changed >> i & 1)
            emit_on_register(stubs, CODE_POP_REGISTER, X86_PRESERVED[i]);
    emit_from_stack(stubs, CODE_LEA, ZYDIS_REGISTER_RSP,
                    RED_ZONE_BYTES + (prologue->changed ? 0 : WORD_BYTES));
    return sled;
}

void stubs_add_copy(struct stubs *stubs, struct code code)
{
    struct x86_instruction instruction;
    x86_decode(code, &instruction);
    const ZydisDecodedInstruction *is = &instruction.is;
    uint32_t copy = emit(stubs, code.bytes, is->length);
    if (is->mnemonic == ZYDIS_MNEMONIC_CALL)
        stubs->code.data[copy + is->raw.modrm.offset] = CODE_MODRM_JUMP;
    if (x86_is_rip_relative(is)) {
        uint32_t field = copy + is->raw.disp.offset;
        distance_store(stubs->code.data + field, copy + is->length,
                       x86_relative(code, is, is->raw.disp.value));
        ARRAY_ADD(stubs->fixups, uint32_t, field);
    }
}

uint32_t stubs_add_jump(struct stubs *stubs)
{
    return emit(stubs, (uint8_t[1 + LINK_BYTES]){CODE_JUMP}, 1 + LINK_BYTES) + 1;
}

uint32_t stubs_add_branch(struct stubs *stubs, struct code code, bool is_inverted)
{
    struct x86_instruction instruction;
    x86_decode(code, &instruction);
    uint8_t condition = (instruction.is.opcode & 0xf) ^ is_inverted;
    return emit(stubs, (uint8_t[2 + LINK_BYTES]){0x0f, 0x80 | condition}, 2 + LINK_BYTES) + 2;
}

void stubs_link_to_stub(struct stubs *stubs, uint32_t link, uint32_t offset)
{
    distance_store(stubs->code.data + link, link + LINK_BYTES, offset);
}

void stubs_link_to_object(struct stubs *stubs, uint32_t link, uint64_t address)
{
    distance_store(stubs->code.data + link, link + LINK_BYTES, address);
    ARRAY_ADD(stubs->fixups, uint32_t, link);
}

static void piece_end_with(struct plan_piece *piece, uint8_t code, uint8_t size_bytes,
                           uint32_t offset)
{
    piece->size_bytes = size_bytes;
    piece->distance_offset = size_bytes - LINK_BYTES;
    piece->patched[piece->distance_offset - 1] = code;
    distance_store(piece->patched + piece->distance_offset, piece->address + size_bytes, offset);
}

void piece_jump_to_stub(struct plan_piece *piece, uint32_t offset)
{
    piece_end_with(piece, CODE_JUMP, MACHINE_JUMP_BYTES, offset);
}

void piece_call_stub(struct plan_piece *piece, uint8_t size_bytes, uint32_t offset)
{
    piece->patched[0] = CODE_IDLE_PREFIX;
    piece_end_with(piece, CODE_CALL, size_bytes, offset);
}

void piece_jump_to_landing(struct plan_piece *piece, uint32_t landing)
{
    piece->size_bytes = MACHINE_SHORT_JUMP_BYTES;
    piece->patched[0] = CODE_SHORT_JUMP;
    piece->patched[1] = (uint8_t)(landing - piece->address - MACHINE_SHORT_JUMP_BYTES);
}
