/*
 * The stub of a hooked system call: see hook_code.h. The kernel overwrites rcx and r11, so the stub
 * may too. It keeps the flags, and the 128 bytes below the stack pointer.
 */
#include "producer/arch/macros.inc"

.macro call_below_red_zone target
    lea -128(%rsp), %rsp
    call *\target(%rip)
    lea 128(%rsp), %rsp
.endm

    .section .rodata
    .globl hook_stub, hook_stub_targets
    .hidden hook_stub, hook_stub_targets
hook_stub:
    .fill 5, 1, 0x90
    call_below_red_zone .Lbefore
    jrcxz 2f            /* SYSTEM_CALL_GO_ON */
    loop 1f             /* SYSTEM_CALL_FOLLOW */
    jmp *.Lpast_call(%rip)
1:  syscall
    mov %rax, %rcx
    jrcxz 1f            /* A child may be on another stack. */
    call_below_red_zone .Lafter
1:  jmp *.Lpast_call(%rip)
2:  jmp *.Lcall(%rip)
hook_stub_targets:
    .set .Lbefore, .
    .set .Lafter, . + 8
    .set .Lcall, . + 16
    .set .Lpast_call, . + 24

/* Gives the handler a struct system_call, and leaves its answer in rcx. */
.macro system_call_trampoline name
    begin trampoline_\name
    pushfq
    .cfi_adjust_cfa_offset 8
    save rax, r9, r8, r10, rdx, rsi, rdi
    mov %rsp, %rdi
    save rbp
    .cfi_rel_offset rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
    and $-16, %rsp
    call handler_\name
    mov %eax, %ecx
    mov %rbp, %rsp
    .cfi_def_cfa_register rsp
    restore rbp
    .cfi_restore rbp
    restore rdi, rsi, rdx, r10, r8, r9, rax
    popfq
    .cfi_adjust_cfa_offset -8
    ret
    finish trampoline_\name
.endm

    .text
    system_call_trampoline system_call
    system_call_trampoline cloned

    .section .note.GNU-stack, "", @progbits
