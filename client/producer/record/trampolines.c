#include "record/trampolines.h"

/*
 * A sled passes the function's id in r10d. An exit sled jumps here in place of returning; the
 * others call, so their own return address lies below the function's. The number of registers that
 * each saves also aligns the stack. Callers of `ms_abi` and `preserve_most` functions keep values
 * in the argument registers, so an exit saves those too.
 */
__asm__(".macro save registers:vararg\n"
        "    .irp register, \\registers\n"
        "        push %\\register\n"
        "        .cfi_adjust_cfa_offset 8\n"
        "    .endr\n"
        ".endm\n"

        ".macro restore registers:vararg\n"
        "    .irp register, \\registers\n"
        "        pop %\\register\n"
        "        .cfi_adjust_cfa_offset -8\n"
        "    .endr\n"
        ".endm\n"

        ".macro begin name\n"
        "    .p2align 6\n"
        "    .globl \\name\n"
        "    .hidden \\name\n"
        "    .type \\name, @function\n"
        "\\name:\n"
        "    .cfi_startproc\n"
        ".endm\n"

        ".macro finish name\n"
        "    ret\n"
        "    .cfi_endproc\n"
        "    .size \\name, . - \\name\n"
        ".endm\n"

        ".macro called_trampoline name, handler\n"
        "    begin \\name\n"
        "    save rax, rcx, rdx, rsi, rdi, r8, r9, r11\n"
        "    mov %rdi, %rdx\n"
        "    mov %r10d, %edi\n"
        "    lea 72(%rsp), %rsi\n"
        "    call \\handler\n"
        "    restore r11, r9, r8, rdi, rsi, rdx, rcx, rax\n"
        "    finish \\name\n"
        ".endm\n"

        ".pushsection .text\n"
        "called_trampoline trampoline_enter, handler_enter\n"
        "called_trampoline trampoline_tail_exit, handler_tail_exit\n"
        "called_trampoline trampoline_enter_arg, handler_enter_arg\n"

        "begin trampoline_exit\n"
        "    save rax, rdx, rcx, rsi, rdi, r8, r9\n"
        "    mov %r10d, %edi\n"
        "    lea 56(%rsp), %rsi\n"
        "    call handler_exit\n"
        "    restore r9, r8, rdi, rsi, rcx, rdx, rax\n"
        "finish trampoline_exit\n"
        ".popsection\n");
