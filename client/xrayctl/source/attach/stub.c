#include "xrayctl/source/attach/stub.h"

/*
 * It is data here. The numbers are those of getpid, of rt_sigprocmask and SIG_SETMASK, and of the
 * register files from x87 to AVX-512. `ret $128` steps back over the red zone.
 */
__asm__(".pushsection .rodata\n"
        "stub_system_call:\n"
        "    syscall\n"
        "    jmp stub_restore\n"

        "stub_call:\n"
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
        "    pop %rax\n"
        "    .irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    popfq\n"
        "    ret $128\n"
        "stub_end:\n"
        ".irp name, stub_system_call, stub_call, stub_restore, stub_end\n"
        ".globl \\name; .hidden \\name\n"
        ".endr\n"
        ".popsection");
