/*
 * What each instruction does to the origins of bytes: see flow.h. Compilers move arguments about
 * with the few that are named here. Any other leaves unknown bytes in all that it writes.
 */
#include <Zydis/Zydis.h>
#include <string.h>

#include "daemon/planner/flow.h"

enum { WORD_BYTES = 8, X87_DEPTH = 8 };

struct instruction {
    struct flow *flow;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

typedef const ZydisDecodedOperand *operand_t;

static const struct origin ZERO = {.kind = ORIGIN_CONSTANT};

/* NULL for a register that is not followed. */
static struct origins *register_find(struct flow *flow, ZydisRegister name)
{
    /* Instructions number the first eight as rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi. */
    static const uint8_t first_eight[] = {0, 2, 1, 3, 7, 6, 4, 5};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    unsigned general = whole - ZYDIS_REGISTER_RAX, vector = whole - ZYDIS_REGISTER_ZMM0;
    unsigned x87 = name - ZYDIS_REGISTER_ST0;
    struct origins *registers = flow->state.registers;
    if (general < 16)
        return &registers[general < 8 ? first_eight[general] : general];
    if (vector < 16)
        return &registers[REGISTER_XMM0 + vector];
    return x87 < X87_DEPTH ? &registers[REGISTER_ST0 + x87] : NULL;
}

static size_t operand_bytes(operand_t operand)
{
    return operand->size / 8 < REGISTER_MAX_BYTES ? operand->size / 8 : REGISTER_MAX_BYTES;
}

static bool is_high_byte(ZydisRegister name)
{
    return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
}

static struct address register_pointer(struct flow *flow, ZydisRegister name)
{
    const struct origins *value = register_find(flow, name);
    return value ? flow_pointer(flow, value) : (struct address){0};
}

static struct address operand_address(struct flow *flow, operand_t operand)
{
    if (operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS)
        return (struct address){0};
    /* `lea` also adds 32-bit numbers, so it takes only as much as it gives. */
    const struct origins *base = register_find(flow, operand->mem.base);
    const struct origins *index = register_find(flow, operand->mem.index);
    size_t size =
        operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? operand_bytes(operand - 1) : WORD_BYTES;
    if (base)
        flow_note_read(flow, base, size);
    if (index)
        flow_note_read(flow, index, size);
    struct address address = register_pointer(flow, operand->mem.base);
    if (address.area == AREA_UNKNOWN && operand->mem.scale == 1)
        address = register_pointer(flow, operand->mem.index);
    if (operand->mem.index != ZYDIS_REGISTER_NONE)
        address.offset = OFFSET_UNKNOWN;
    return address_add(address, operand->mem.disp.value);
}

static struct origins operand_read(struct flow *flow, operand_t operand)
{
    struct origins value = {0};
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return flow_load(flow, operand_address(flow, operand), operand->size / 8);
    for (int i = 0; operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && i < WORD_BYTES; i++)
        value.bytes[i] =
            (struct origin){ORIGIN_CONSTANT, (uint8_t)(operand->imm.value.u >> 8 * i), {0}};
    const struct origins *held = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                                     ? register_find(flow, operand->reg.value)
                                     : NULL;
    if (held)
        memcpy(value.bytes, held->bytes + is_high_byte(operand->reg.value),
               operand_bytes(operand) * sizeof *value.bytes);
    flow_note_read(flow, &value, operand_bytes(operand));
    return value;
}

/* A write of 8 or 16 bits keeps the rest of the register, and one of 32 bits clears it. */
static void operand_write(struct flow *flow, operand_t operand, struct origins value)
{
    size_t size = operand_bytes(operand);
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        flow_store(flow, operand_address(flow, operand), &value, operand->size / 8, false);
    struct origins *held = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                               ? register_find(flow, operand->reg.value)
                               : NULL;
    if (!held)
        return;
    ZydisRegisterClass class = ZydisRegisterGetClass(operand->reg.value);
    if (class != ZYDIS_REGCLASS_GPR8 && class != ZYDIS_REGCLASS_GPR16)
        *held = (struct origins){0};
    for (size_t i = size; class == ZYDIS_REGCLASS_GPR32 && i < WORD_BYTES; i++)
        held->bytes[i] = ZERO;
    memcpy(held->bytes + is_high_byte(operand->reg.value), value.bytes, size * sizeof *value.bytes);
}

static bool compute(struct instruction *instruction)
{
    struct flow *flow = instruction->flow;
    operand_t end = instruction->operands + instruction->decoded.operand_count;
    for (operand_t operand = instruction->operands; operand < end; operand++) {
        struct origins value = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ
                                   ? operand_read(flow, operand)
                                   : (struct origins){0};
        flow_use(flow, &value);
    }
    for (operand_t operand = instruction->operands; operand < end; operand++)
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            operand_write(flow, operand, (struct origins){0});
    /* Such an instruction may push or pop, which renames all of those registers. */
    if (instruction->decoded.meta.category == ZYDIS_CATEGORY_X87_ALU)
        memset(&flow->state.registers[REGISTER_ST0], 0, X87_DEPTH * sizeof(struct origins));
    return true;
}

/* With AVX the source is the last of up to three operands. */
static bool move(struct instruction *instruction, bool fills_with_zeros)
{
    operand_t from = &instruction->operands[instruction->decoded.operand_count_visible - 1];
    struct origins value = operand_read(instruction->flow, from);
    for (size_t i = operand_bytes(from); fills_with_zeros && i < WORD_BYTES; i++)
        value.bytes[i] = ZERO;
    operand_write(instruction->flow, instruction->operands, value);
    return true;
}

static struct address stack_move(struct flow *flow, int64_t amount)
{
    struct origins *stack = &flow->state.registers[REGISTER_STACK];
    struct address top = address_add(flow_pointer(flow, stack), amount);
    *stack = origins_of_address(top);
    return top;
}

static bool push(struct instruction *instruction)
{
    /* A register may be pushed only to align the stack, so that does not count as a read. */
    operand_t operand = instruction->operands;
    const struct origins *held = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                                     ? register_find(instruction->flow, operand->reg.value)
                                     : NULL;
    struct origins value = held ? *held : operand_read(instruction->flow, operand);
    flow_store(instruction->flow, stack_move(instruction->flow, -WORD_BYTES), &value, WORD_BYTES,
               true);
    return true;
}

static bool add(struct instruction *instruction, int sign)
{
    struct flow *flow = instruction->flow;
    operand_t to = instruction->operands, amount = to + 1;
    if (to->type != ZYDIS_OPERAND_TYPE_REGISTER || to->size != 64)
        return compute(instruction);
    struct address sum = register_pointer(flow, to->reg.value);
    if (amount->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        sum.offset = OFFSET_UNKNOWN;
    if (to->reg.value == ZYDIS_REGISTER_RSP && sign < 0)
        flow->state.stack_moved_at = flow->state.pc - 1;
    compute(instruction);
    operand_write(flow, to, origins_of_address(address_add(sum, sign * amount->imm.value.s)));
    return true;
}

static bool is_constant(struct origin byte, uint8_t number)
{
    return byte.kind == ORIGIN_CONSTANT && byte.number == number;
}

/* Unoptimised code packs a struct's bytes with masks, and keeps only the lowest bit of a bool. */
static struct origin byte_combine(struct origin a, struct origin b, bool is_and)
{
    if (a.kind == ORIGIN_CONSTANT && b.kind == ORIGIN_CONSTANT)
        return (struct origin){
            ORIGIN_CONSTANT, (uint8_t)(is_and ? a.number & b.number : a.number | b.number), {0}};
    if (a.kind == ORIGIN_CONSTANT)
        return byte_combine(b, a, is_and);
    if (is_constant(b, 0))
        return is_and ? ZERO : a;
    return is_and && (is_constant(b, UINT8_MAX) || is_constant(b, 1)) ? a : (struct origin){0};
}

static bool combine(struct instruction *instruction, bool is_and)
{
    struct flow *flow = instruction->flow;
    operand_t to = instruction->operands;
    struct origins value = operand_read(flow, to), other = operand_read(flow, to + 1);
    for (size_t i = 0; i < WORD_BYTES; i++)
        value.bytes[i] = byte_combine(value.bytes[i], other.bytes[i], is_and);
    if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return true; /* It may only probe the stack. A parameter's first store is a move. */
    if (to->reg.value == ZYDIS_REGISTER_RSP)
        value = origins_of_address((struct address){AREA_ALIGNED_STACK, 0});
    operand_write(flow, to, value);
    return true;
}

static bool shift(struct instruction *instruction, int direction)
{
    operand_t to = instruction->operands, bits = to + 1;
    if (bits->type != ZYDIS_OPERAND_TYPE_IMMEDIATE || bits->imm.value.u % 8 != 0 ||
        bits->imm.value.u >= to->size)
        return compute(instruction);
    struct origins before = operand_read(instruction->flow, to), after = {0};
    for (size_t i = 0; i < operand_bytes(to); i++) {
        size_t from = i - (size_t)direction * (bits->imm.value.u / 8);
        after.bytes[i] = from < operand_bytes(to) ? before.bytes[from] : ZERO;
    }
    operand_write(instruction->flow, to, after);
    return true;
}

static bool exchange(struct flow *flow, operand_t a, operand_t b)
{
    struct origins first = operand_read(flow, a), second = operand_read(flow, b);
    operand_write(flow, a, second);
    operand_write(flow, b, first);
    return true;
}

/* clang copies a long double through the x87 stack. */
static bool x87_move(struct instruction *instruction, bool loads)
{
    struct flow *flow = instruction->flow;
    struct origins *top = &flow->state.registers[REGISTER_ST0];
    operand_t other = instruction->operands;
    if (other->size != ABI_LONG_DOUBLE_BITS || other->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return compute(instruction);
    if (!loads)
        operand_write(flow, other, *top);
    memmove(top + loads, top + !loads, (X87_DEPTH - 1) * sizeof *top);
    top[loads ? 0 : X87_DEPTH - 1] = loads ? operand_read(flow, other) : (struct origins){0};
    return true;
}

/* 0 unless the instruction itself names it. */
static Dwarf_Addr target_of(struct instruction *instruction)
{
    operand_t operand = instruction->operands;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return instruction->flow->state.pc + operand->imm.value.u;
    (void)operand_read(instruction->flow, operand);
    return 0;
}

static bool plain_follow(struct instruction *instruction)
{
    struct flow *flow = instruction->flow;
    operand_t first = instruction->operands;
    switch (instruction->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOVZX:
        return move(instruction, true);
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVD:
    case ZYDIS_MNEMONIC_MOVQ:
    case ZYDIS_MNEMONIC_MOVSS:
    case ZYDIS_MNEMONIC_MOVSD:
    case ZYDIS_MNEMONIC_MOVLPS:
    case ZYDIS_MNEMONIC_MOVLPD:
    case ZYDIS_MNEMONIC_MOVAPS:
    case ZYDIS_MNEMONIC_MOVAPD:
    case ZYDIS_MNEMONIC_MOVUPS:
    case ZYDIS_MNEMONIC_MOVUPD:
    case ZYDIS_MNEMONIC_MOVDQA:
    case ZYDIS_MNEMONIC_MOVDQU:
    case ZYDIS_MNEMONIC_VMOVD:
    case ZYDIS_MNEMONIC_VMOVQ:
    case ZYDIS_MNEMONIC_VMOVSS:
    case ZYDIS_MNEMONIC_VMOVSD:
    case ZYDIS_MNEMONIC_VMOVLPS:
    case ZYDIS_MNEMONIC_VMOVLPD:
    case ZYDIS_MNEMONIC_VMOVAPS:
    case ZYDIS_MNEMONIC_VMOVAPD:
    case ZYDIS_MNEMONIC_VMOVUPS:
    case ZYDIS_MNEMONIC_VMOVUPD:
    case ZYDIS_MNEMONIC_VMOVDQA:
    case ZYDIS_MNEMONIC_VMOVDQU:
        return move(instruction, false);
    case ZYDIS_MNEMONIC_LEA:
        if (first->reg.value != ZYDIS_REGISTER_RSP)
            flow_note_stack(flow, operand_address(flow, first + 1));
        operand_write(flow, first, origins_of_address(operand_address(flow, first + 1)));
        return true;
    case ZYDIS_MNEMONIC_PUSH:
        return push(instruction);
    case ZYDIS_MNEMONIC_POP:
        operand_write(
            flow, first,
            flow_load(flow, address_add(stack_move(flow, WORD_BYTES), -WORD_BYTES), WORD_BYTES));
        return true;
    case ZYDIS_MNEMONIC_ADD:
        return add(instruction, 1);
    case ZYDIS_MNEMONIC_SUB:
        return add(instruction, -1);
    case ZYDIS_MNEMONIC_AND:
        return combine(instruction, true);
    case ZYDIS_MNEMONIC_OR:
        return combine(instruction, false);
    case ZYDIS_MNEMONIC_XOR:
        if (first->type != ZYDIS_OPERAND_TYPE_REGISTER || first[1].type != first->type ||
            first[1].reg.value != first->reg.value)
            return compute(instruction);
        operand_write(flow, first,
                      (struct origins){{ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO}});
        return true;
    case ZYDIS_MNEMONIC_SHL:
        return shift(instruction, 1);
    case ZYDIS_MNEMONIC_SHR:
        return shift(instruction, -1);
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_FXCH:
        return exchange(flow, first, first + 1);
    case ZYDIS_MNEMONIC_FLD:
        return x87_move(instruction, true);
    case ZYDIS_MNEMONIC_FSTP:
        return x87_move(instruction, false);
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
        return false;
    default:
        return compute(instruction);
    }
}

bool instruction_follow(struct flow *flow, const uint8_t *code, size_t size)
{
    ZydisDecoder decoder;
    struct instruction instruction = {.flow = flow};
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &instruction.decoded,
                                             instruction.operands)))
        return false;
    flow->state.pc += instruction.decoded.length;
    switch (instruction.decoded.meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
        return true;
    case ZYDIS_CATEGORY_STRINGOP:
        return compute(&instruction);
    case ZYDIS_CATEGORY_COND_BR:
        flow_branch(flow, target_of(&instruction));
        return true;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return flow_jump(flow, target_of(&instruction));
    case ZYDIS_CATEGORY_CALL:
        return flow_call(flow, target_of(&instruction));
    case ZYDIS_CATEGORY_RET:
        return flow_return(flow);
    default:
        return plain_follow(&instruction);
    }
}
