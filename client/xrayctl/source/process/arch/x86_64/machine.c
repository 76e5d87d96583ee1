#include "xrayctl/source/process/arch/machine.h"

#include <Zydis/Zydis.h>
#include <sys/ptrace.h>
#include <ucontext.h>

enum { USER_CODE_64 = 0x33, SYSCALL_BYTES = 2, PROLOGUE_BYTES = 80 };

bool registers_read(pid_t tid, struct registers *registers)
{
    return ptrace(PTRACE_GETREGS, tid, 0, &registers->of) == 0;
}

bool registers_write(pid_t tid, const struct registers *registers)
{
    return ptrace(PTRACE_SETREGS, tid, 0, &registers->of) == 0;
}

bool registers_are_native(const struct registers *registers)
{
    return registers->of.cs == USER_CODE_64;
}

void registers_to_dwarf(const struct registers *registers, uint64_t dwarf[REGISTER_COUNT])
{
    const struct user_regs_struct *r = &registers->of;
    const uint64_t ordered[REGISTER_COUNT] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                              r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                                              r->r12, r->r13, r->r14, r->r15, r->rip};
    memcpy(dwarf, ordered, sizeof ordered);
}

struct thread_call registers_call(const struct registers *registers)
{
    const struct user_regs_struct *r = &registers->of;
    return (struct thread_call){.number = (int64_t)r->orig_rax,
                                .arguments = {r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9},
                                .sp = r->rsp,
                                .pc = r->rip};
}

int64_t registers_result(const struct registers *registers)
{
    return (int64_t)registers->of.rax;
}

void registers_set_arguments(struct registers *registers, const uint64_t arguments[6])
{
    struct user_regs_struct *r = &registers->of;
    unsigned long long *places[] = {&r->rdi, &r->rsi, &r->rdx, &r->r10, &r->r8, &r->r9};
    for (size_t i = 0; i < 6; i++)
        *places[i] = arguments[i];
}

void registers_set_result(struct registers *registers, int64_t result)
{
    registers->of.rax = (uint64_t)result;
}

void registers_rewind(struct registers *registers, int64_t number)
{
    registers->of.rax = (uint64_t)number;
    registers->of.rip -= SYSCALL_BYTES;
}

bool machine_read_signal_frame(const struct target *target, uint64_t sp,
                               uint64_t dwarf[REGISTER_COUNT])
{
    static const int order[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                              REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                              REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    gregset_t saved;
    if (!target_read(target, sp + offsetof(ucontext_t, uc_mcontext.gregs), saved, sizeof saved))
        return false;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        dwarf[i] = (uint64_t)saved[order[i]];
    return true;
}

bool machine_undo_call(const struct target *target, uint64_t dwarf[REGISTER_COUNT])
{
    uint64_t sp = dwarf[REGISTER_SP];
    dwarf[REGISTER_SP] += sizeof(uint64_t);
    return target_read(target, sp, &dwarf[REGISTER_PC], sizeof(uint64_t));
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

bool machine_frame_bytes(const struct target *target, uint64_t start, uint64_t *bytes)
{
    uint8_t code[PROLOGUE_BYTES];
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!target_read(target, start, code, sizeof code))
        return false;
    *bytes = 0;
    bool has_frame = false;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    /* A sled may hold data, so every byte is tried until `mov %rsp, %rbp` turns up. */
    for (size_t at = 0; at < sizeof code; at += has_frame ? instruction.length : 1) {
        ZyanStatus status =
            ZydisDecoderDecodeFull(&decoder, code + at, sizeof code - at, &instruction, operands);
        if (!has_frame)
            has_frame = ZYAN_SUCCESS(status) && instruction.mnemonic == ZYDIS_MNEMONIC_MOV &&
                        is_register(&operands[0], ZYDIS_REGISTER_RBP) &&
                        is_register(&operands[1], ZYDIS_REGISTER_RSP);
        else if (ZYAN_FAILED(status) || instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
            break;
        else if (instruction.mnemonic == ZYDIS_MNEMONIC_PUSH)
            *bytes += sizeof(uint64_t);
        else if (is_register(&operands[0], ZYDIS_REGISTER_RSP)) {
            *bytes += operands[1].imm.value.u;
            return instruction.mnemonic == ZYDIS_MNEMONIC_SUB &&
                   operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
        }
    }
    return has_frame;
}
