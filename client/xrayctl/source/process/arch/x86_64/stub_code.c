#include "xrayctl/source/process/arch/stub_code.h"

#include <cpuid.h>

extern const uint8_t stub_system_call[], stub_system_call_done[], stub_transfer[],
    stub_transfer_done[], stub_function[], stub_restore[];

/*
 * It is data here. rbx points to the frame. stub_function calls r12, and keeps the vector registers
 * with xsave unless r13 is 0. The numbers are those of the register files from x87 to AVX-512, of
 * getpid, and of rt_sigprocmask and SIG_SETMASK. `ret $128` steps back over the red zone.
 */
__asm__(
    ".pushsection .rodata\n"
    ".balign 8\n"
    "stub_code:\n"
    "stub_system_call:\n"
    "    syscall\n"
    "stub_system_call_done:\n"
    "    jmp stub_restore\n"

    "stub_transfer:\n"
    "    syscall\n"
    "stub_transfer_done:\n"
    "    test %rax, %rax; jle 3f\n"
    "    add %rax, 8(%rbx); jmp 3f\n"

    "stub_function:\n"
    "    mov $0xe7, %eax; xor %edx, %edx\n"
    "    test %r13, %r13; jz 1f\n"
    "    xsave64 (%rsp); call *%r12; mov %rax, %rdi\n"
    "    mov $0xe7, %eax; xor %edx, %edx\n"
    "    xrstor64 (%rsp); jmp 2f\n"
    "1:  fxsave64 (%rsp); call *%r12; mov %rax, %rdi\n"
    "    fxrstor64 (%rsp)\n"
    "2:  mov $39, %eax\n"
    "    syscall\n"

    "stub_restore:\n"
    "    mov %rbx, %rsp\n"
    "    mov $14, %eax; mov $2, %edi; mov %rsp, %rsi; xor %edx, %edx; mov $8, %r10d\n"
    "    syscall\n"
    "3:  lea 8(%rbx), %rsp\n"
    "    .irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "    pop %\\name\n"
    "    .endr\n"
    "    popfq\n"
    "    ret $128\n"
    ".org stub_code + 160\n"
    ".irp name, code, system_call, system_call_done, transfer, transfer_done, function, restore\n"
    ".globl stub_\\name; .hidden stub_\\name\n"
    ".endr\n"
    ".popsection");
_Static_assert(STUB_BYTES == 160, "the .org above");

void stub_frame_fill(uint64_t frame[STUB_FRAME_WORDS], const struct registers *registers,
                     uint64_t signal_mask)
{
    const struct user_regs_struct *r = &registers->of;
    const uint64_t words[STUB_FRAME_WORDS] = {
        signal_mask, r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp,    r->r8,
        r->r9,       r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->eflags, r->rip};
    memcpy(frame, words, sizeof words);
}

static uint64_t address_of(struct stub_place place, const uint8_t *label)
{
    return place.code + ((uintptr_t)label - (uintptr_t)stub_code);
}

/* The flags are plain, and the kernel sees no call to restart. */
static void aim(struct registers *registers, struct stub_place place, const uint8_t *label)
{
    registers->of.rip = address_of(place, label);
    registers->of.rsp = registers->of.rbx = place.frame;
    registers->of.orig_rax = (uint64_t)-1;
    registers->of.eflags = 0;
}

void stub_aim_restore(struct registers *registers, struct stub_place place)
{
    aim(registers, place, stub_restore);
}

uint64_t stub_aim_system_call(struct registers *registers, struct stub_place place, int64_t number,
                              const uint64_t arguments[6])
{
    aim(registers, place, stub_system_call);
    registers->of.rax = (uint64_t)number;
    registers_set_arguments(registers, arguments);
    return address_of(place, stub_system_call_done);
}

uint64_t stub_aim_transfer(struct registers *registers, struct stub_place place,
                           const struct thread_call *call)
{
    stub_aim_system_call(registers, place, call->number, call->arguments);
    registers->of.rip = address_of(place, stub_transfer);
    registers->of.rsp = call->sp;
    return address_of(place, stub_transfer_done);
}

uint64_t stub_aim_function(struct registers *registers, struct stub_place place, uint64_t function,
                           uint64_t argument, uint64_t stack)
{
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    aim(registers, place, stub_function);
    registers->of.rsp = stack;
    registers->of.r12 = function;
    registers->of.r13 = features & bit_OSXSAVE;
    registers->of.rdi = argument;
    return address_of(place, stub_restore);
}
