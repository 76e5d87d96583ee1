/* Zydis, set up for 64-bit code. */
#pragma once

#include <Zydis/Zydis.h>

#include "xrayctl/planner/machine.h"

struct x86_instruction {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]; /* The hidden ones too. */
};

/* The registers that a function gives back as it got them. */
enum { X86_PRESERVED_COUNT = 6 };
extern const ZydisRegister X86_PRESERVED[X86_PRESERVED_COUNT];

/* For code that machine_decode() has taken. */
void x86_decode(struct code code, struct x86_instruction *instruction);

static inline bool x86_is_rip_relative(const ZydisDecodedInstruction *is)
{
    return (is->attributes & ZYDIS_ATTRIB_HAS_MODRM) && is->raw.modrm.mod == 0 &&
           is->raw.modrm.rm == 5 && is->raw.disp.size == 32;
}

/* The address at a distance from the end of the instruction. */
static inline uint64_t x86_relative(struct code code, const ZydisDecodedInstruction *is,
                                    int64_t distance)
{
    return (uint64_t)code.address + is->length + (uint64_t)distance;
}
