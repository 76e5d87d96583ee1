#include "daemon/symbols/arch/jumps.h"

#include <Zydis/Zydis.h>
#include <elf.h>

/* clang 14 makes conditional tail calls too. */
enum jump jump_decode(unsigned machine, const uint8_t code[JUMP_MAX_BYTES], uint64_t *address)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction jump;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (machine != EM_X86_64 ||
        ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, JUMP_MAX_BYTES, &jump, operands)) ||
        (jump.mnemonic != ZYDIS_MNEMONIC_JMP && jump.meta.category != ZYDIS_CATEGORY_COND_BR))
        return JUMP_UNKNOWN;
    if (operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY && operands[0].mem.base == ZYDIS_REGISTER_RIP)
        return JUMP_IMPORTED;
    *address += jump.length + operands[0].imm.value.u;
    return operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? JUMP_DIRECT : JUMP_UNKNOWN;
}
