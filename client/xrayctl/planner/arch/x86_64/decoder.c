#include "xrayctl/planner/arch/x86_64/decoder.h"

#include <elf.h>
#include <string.h>
#include <sys/syscall.h>

#include "proto/ingest/plan.h"

const unsigned MACHINE_ELF_TYPE = EM_X86_64;
const unsigned MACHINE_RELOCATION_BY_RESOLVER = R_X86_64_IRELATIVE;
const unsigned MACHINE_UNWIND_SECTION = SHT_X86_64_UNWIND;
const unsigned MACHINE_STACK_POINTER = 7;
const unsigned MACHINE_FRAME_POINTER = 6;

enum { RSEQ_SIGNATURE = 0x53053053, ENCODED_RSP = 4, OPCODE_MOV_TO_EAX = 0xb8 };
enum { DEPTH_STEP_MAX_BYTES = 1 << 24 };

static ZydisDecoder decoder_make(void)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return decoder;
}

void x86_decode(struct code code, struct x86_instruction *instruction)
{
    ZydisDecoder decoder = decoder_make();
    ZydisDecoderDecodeFull(&decoder, code.bytes, code.size_bytes, &instruction->is,
                           instruction->operands);
}

static ZydisRegister widest(ZydisRegister part)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}

static ZydisRegister written_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                   (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
               ? widest(operand->reg.value)
               : ZYDIS_REGISTER_NONE;
}

static bool writes(const struct x86_instruction *instruction, ZydisRegister wanted)
{
    for (unsigned i = 0; i < instruction->is.operand_count; i++)
        if (written_register(&instruction->operands[i]) == wanted)
            return true;
    return false;
}

static enum flow flow_of(const ZydisDecodedInstruction *is)
{
    switch (is->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return is->raw.imm[0].is_relative ? FLOW_JUMP : FLOW_INDIRECT;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_STOP;
    default:
        return is->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_NEXT;
    }
}

/* Decoding operands is slow, so the encoding is asked first whether rsp can be among them. */
static bool loads_stack_pointer(struct code code, const ZydisDecodedInstruction *is)
{
    if ((is->mnemonic != ZYDIS_MNEMONIC_MOV && is->mnemonic != ZYDIS_MNEMONIC_XCHG) ||
        !(is->raw.modrm.reg == ENCODED_RSP ||
          (is->raw.modrm.mod == 3 && is->raw.modrm.rm == ENCODED_RSP)))
        return false;
    struct x86_instruction instruction;
    x86_decode(code, &instruction);
    return writes(&instruction, ZYDIS_REGISTER_RSP);
}

static bool names_context_call(const ZydisDecodedInstruction *is)
{
    uint64_t number = is->raw.imm[0].value.u;
    return is->mnemonic == ZYDIS_MNEMONIC_MOV &&
           ((is->opcode == OPCODE_MOV_TO_EAX && !is->raw.rex.B) || is->raw.modrm.mod == 3) &&
           (number == SYS_clone || number == SYS_clone3 || number == SYS_fork ||
            number == SYS_vfork || number == SYS_rt_sigreturn || number == SYS_arch_prctl);
}

static bool switches_context(const ZydisDecodedInstruction *is)
{
    return is->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
           is->mnemonic == ZYDIS_MNEMONIC_WRFSBASE ||
           (is->meta.category == ZYDIS_CATEGORY_RET &&
            (is->mnemonic != ZYDIS_MNEMONIC_RET || is->raw.imm[0].size > 0));
}

bool machine_decode(struct code code, struct decoded *decoded)
{
    ZydisDecoder decoder = decoder_make();
    ZydisDecodedInstruction is;
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeInstruction(&decoder, NULL, code.bytes, code.size_bytes, &is)))
        return false;
    *decoded = (struct decoded){
        .size_bytes = is.length,
        .flow = flow_of(&is),
        .is_filler = is.mnemonic == ZYDIS_MNEMONIC_NOP || is.mnemonic == ZYDIS_MNEMONIC_INT3,
        .loads_stack_pointer = loads_stack_pointer(code, &is),
        .is_system_call = is.mnemonic == ZYDIS_MNEMONIC_SYSCALL,
        .names_context_call = names_context_call(&is),
        .switches_context = switches_context(&is),
        .marks_restartable = is.raw.disp.value == RSEQ_SIGNATURE,
    };
    if (is.raw.imm[0].is_relative)
        decoded->target = x86_relative(code, &is, is.raw.imm[0].value.s);
    else if (is.raw.imm[0].size >= 32)
        decoded->constants[0] = is.raw.imm[0].value.u;
    if (x86_is_rip_relative(&is))
        decoded->referenced = x86_relative(code, &is, is.raw.disp.value);
    else if (is.raw.disp.size >= 32)
        decoded->constants[1] = (uint64_t)is.raw.disp.value;
    /* Processors disagree on what this prefix does to a branch, unless REX.W overrides it. */
    return !decoded->target || !(is.attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) || is.raw.rex.W;
}

/* Kinds of instruction that do the same at any address, and trap only on a bad operand. */
static bool is_ordinary(const ZydisDecodedInstruction *is)
{
    switch (is->meta.category) {
    case ZYDIS_CATEGORY_AVX:
    case ZYDIS_CATEGORY_AVX2:
    case ZYDIS_CATEGORY_AVX512:
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_BMI1:
    case ZYDIS_CATEGORY_BMI2:
    case ZYDIS_CATEGORY_BROADCAST:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_CONVERT:
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_KMASK:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_LOGICAL_FP:
    case ZYDIS_CATEGORY_LZCNT:
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_POP:
    case ZYDIS_CATEGORY_PUSH:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_SSE:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_X87_ALU:
        return !(is->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED);
    case ZYDIS_CATEGORY_COND_BR: /* Only jcc has a form that reaches far. */
        return (is->opcode & 0xf0) == 0x70 || (is->opcode & 0xf0) == 0x80;
    default:
        return is->mnemonic == ZYDIS_MNEMONIC_LEA || is->mnemonic == ZYDIS_MNEMONIC_LEAVE ||
               is->mnemonic == ZYDIS_MNEMONIC_JMP || is->mnemonic == ZYDIS_MNEMONIC_RET ||
               is->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
    }
}

/* The classes are those in which Intel's manual lists floating-point exceptions. */
static bool may_raise_sigfpe(const ZydisDecodedInstruction *is)
{
    ZydisExceptionClass class = is->meta.exception_class;
    return is->mnemonic == ZYDIS_MNEMONIC_DIV || is->mnemonic == ZYDIS_MNEMONIC_IDIV ||
           is->meta.category == ZYDIS_CATEGORY_X87_ALU || class == ZYDIS_EXCEPTION_CLASS_SSE2 ||
           class == ZYDIS_EXCEPTION_CLASS_SSE3 || class == ZYDIS_EXCEPTION_CLASS_AVX2 ||
           class == ZYDIS_EXCEPTION_CLASS_AVX3 || class == ZYDIS_EXCEPTION_CLASS_E2 ||
           class == ZYDIS_EXCEPTION_CLASS_E3;
}

/* The stack, variables at fixed addresses, and the thread's control block are always there. */
static bool operand_may_fault(const ZydisDecodedOperand *operand, bool has_frame_pointer)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return false;
    ZydisRegister base = operand->mem.base;
    return operand->mem.index != ZYDIS_REGISTER_NONE ||
           !(base == ZYDIS_REGISTER_RSP || base == ZYDIS_REGISTER_RIP ||
             (base == ZYDIS_REGISTER_RBP && has_frame_pointer) ||
             (base == ZYDIS_REGISTER_NONE && operand->mem.segment == ZYDIS_REGISTER_FS));
}

/* rax counts the vector arguments of a variadic function. */
static bool holds_argument(ZydisRegister name)
{
    return name == ZYDIS_REGISTER_RAX || name == ZYDIS_REGISTER_RDI || name == ZYDIS_REGISTER_RSI ||
           name == ZYDIS_REGISTER_RDX || name == ZYDIS_REGISTER_RCX || name == ZYDIS_REGISTER_R8 ||
           name == ZYDIS_REGISTER_R9 ||
           (name >= ZYDIS_REGISTER_ZMM0 && name <= ZYDIS_REGISTER_ZMM7);
}

/* Any store but a push may hit an argument on the stack, or what one points to. */
static bool operand_changes_arguments(const ZydisDecodedOperand *operand)
{
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return holds_argument(written_register(operand));
    return (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
           operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN;
}

/* False if it changes the stack pointer by an amount that is not in the instruction. */
static bool stack_growth_find(const struct x86_instruction *instruction, int32_t *growth_bytes)
{
    const ZydisDecodedInstruction *is = &instruction->is;
    if (is->mnemonic == ZYDIS_MNEMONIC_PUSH) {
        *growth_bytes = is->operand_width / 8;
    } else if (!writes(instruction, ZYDIS_REGISTER_RSP)) {
        *growth_bytes = 0;
    } else if ((is->mnemonic == ZYDIS_MNEMONIC_SUB || is->mnemonic == ZYDIS_MNEMONIC_ADD) &&
               is->operand_width == 64 && is->raw.imm[0].size > 0 &&
               is->raw.imm[0].value.s != INT32_MIN) {
        *growth_bytes =
            (int32_t)is->raw.imm[0].value.s * (is->mnemonic == ZYDIS_MNEMONIC_SUB ? 1 : -1);
    } else {
        return false;
    }
    return true;
}

const ZydisRegister X86_PRESERVED[X86_PRESERVED_COUNT] = {ZYDIS_REGISTER_RBX, ZYDIS_REGISTER_RBP,
                                                          ZYDIS_REGISTER_R12, ZYDIS_REGISTER_R13,
                                                          ZYDIS_REGISTER_R14, ZYDIS_REGISTER_R15};

bool prologue_extend(struct prologue *prologue, struct code code)
{
    struct x86_instruction instruction;
    x86_decode(code, &instruction);
    const ZydisDecodedOperand *operands = instruction.operands;
    int32_t growth_bytes;
    if (!stack_growth_find(&instruction, &growth_bytes) || growth_bytes > DEPTH_STEP_MAX_BYTES ||
        (int64_t)prologue->depth_bytes + growth_bytes < 0)
        return false;
    prologue->depth_bytes += (uint32_t)growth_bytes;
    prologue->has_changed_arguments |= instruction.is.mnemonic == ZYDIS_MNEMONIC_VZEROALL;
    for (unsigned i = 0; i < instruction.is.operand_count; i++)
        prologue->has_changed_arguments |= operand_changes_arguments(&operands[i]);
    for (unsigned i = 0; i < X86_PRESERVED_COUNT; i++) {
        if (writes(&instruction, X86_PRESERVED[i]))
            prologue->changed |= prologue->saved_depths[i] ? 1 << i : 0;
        else if (instruction.is.mnemonic == ZYDIS_MNEMONIC_PUSH && !prologue->saved_depths[i] &&
                 operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 operands[0].reg.value == X86_PRESERVED[i] && prologue->depth_bytes <= UINT8_MAX)
            prologue->saved_depths[i] = (uint8_t)prologue->depth_bytes;
    }
    return true;
}

/* The C library's syscall() is hooked too, where it loads its last argument. */
static bool may_be_hooked(struct code code, const ZydisDecodedInstruction *is)
{
    return is->length == MACHINE_JUMP_BYTES && code.size_bytes >= MACHINE_JUMP_BYTES + 2 &&
           memcmp(code.bytes + is->length, "\x0f\x05", 2) == 0 &&
           (is->opcode != OPCODE_MOV_TO_EAX || system_call_is_hooked(is->raw.imm[0].value.s));
}

struct effects machine_effects(struct code code, bool has_frame_pointer)
{
    struct x86_instruction instruction;
    x86_decode(code, &instruction);
    const ZydisDecodedInstruction *is = &instruction.is;
    bool is_narrow = is->attributes & ZYDIS_ATTRIB_HAS_ADDRESSSIZE;
    struct effects effects = {
        .can_move =
            is_ordinary(is) && !(is_narrow && x86_is_rip_relative(is)) && !may_be_hooked(code, is),
        .may_fault = may_raise_sigfpe(is),
        .must_stay = is->mnemonic == ZYDIS_MNEMONIC_ENDBR64,
        .can_redirect = is->mnemonic == ZYDIS_MNEMONIC_CALL &&
                        (is->raw.imm[0].is_relative
                             ? is->length <= MACHINE_JUMP_BYTES + 1
                             : is->length == MACHINE_JUMP_BYTES + 1 && x86_is_rip_relative(is)),
    };
    for (unsigned i = 0; i < is->operand_count; i++) {
        effects.may_fault |= is->mnemonic != ZYDIS_MNEMONIC_NOP &&
                             operand_may_fault(&instruction.operands[i], has_frame_pointer);
    }
    return effects;
}

static enum jump_source memory_source(const ZydisDecodedOperand *operand, uint64_t *table)
{
    if (operand->mem.base != ZYDIS_REGISTER_NONE || operand->mem.scale != sizeof(uint64_t))
        return JUMP_FROM_POINTER;
    *table = (uint64_t)operand->mem.disp.value;
    return JUMP_FROM_TABLE;
}

enum jump_source machine_jump_source(const struct code *run, size_t count, uint64_t *table)
{
    struct x86_instruction instruction;
    const ZydisDecodedOperand *operands = instruction.operands;
    x86_decode(run[0], &instruction);
    if (operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY)
        return memory_source(&operands[0], table);
    ZydisRegister holder = operands[0].reg.value;
    for (size_t i = 1; i < count; i++) {
        x86_decode(run[i], &instruction);
        ZydisMnemonic mnemonic = instruction.is.mnemonic;
        /* What a call returns, or a register that is saved across it, is a whole pointer. */
        if (mnemonic == ZYDIS_MNEMONIC_CALL && holder == ZYDIS_REGISTER_RAX)
            return JUMP_FROM_POINTER;
        if (!writes(&instruction, holder) || instruction.is.meta.category == ZYDIS_CATEGORY_CMOV)
            continue;
        if (mnemonic == ZYDIS_MNEMONIC_MOV && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER)
            holder = widest(operands[1].reg.value);
        else if (mnemonic == ZYDIS_MNEMONIC_MOV && operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY)
            return memory_source(&operands[1], table);
        else if (mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_MOV ||
                 x86_is_rip_relative(&instruction.is))
            return JUMP_FROM_POINTER;
        else
            return JUMP_FROM_DISTANCE;
    }
    return JUMP_FROM_ELSEWHERE;
}

uint64_t machine_import_slot(struct code code)
{
    struct decoded decoded;
    if (machine_decode(code, &decoded) && machine_effects(code, false).must_stay)
        code = (struct code){code.bytes + decoded.size_bytes, code.size_bytes - decoded.size_bytes,
                             code.address + decoded.size_bytes};
    return machine_decode(code, &decoded) && decoded.flow == FLOW_INDIRECT ? decoded.referenced : 0;
}
