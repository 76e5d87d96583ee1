/* The trampolines that only call C. See trampolines.h. */
#include "producer/arch/macros.inc"
#include "producer/arch/unwinding.h"

.set SAVED_BYTES, 80

.macro save_all
    save_flags
    save rcx, rdx, rsi, rdi, r8, r9, r10, r11
.endm

.macro restore_all
    restore r11, r10, r9, r8, rdi, rsi, rdx, rcx
    restore_flags
.endm

/* The handler's arguments are in place already. The stack may be misaligned. */
.macro plain_trampoline name
    begin trampoline_\name
    save_all
    save rbp
    .cfi_rel_offset rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
    and $-16, %rsp
    call handler_\name
    mov %rbp, %rsp
    .cfi_def_cfa_register rsp
    restore rbp
    .cfi_restore rbp
    restore_all
    ret
    finish trampoline_\name
.endm

    .text
    plain_trampoline custom_event
    plain_trampoline typed_event
    plain_trampoline loader

    /* save_all has left them below the sled's own return address. The vectors are untouched. */
    .macro copy_saved index, number
        mov -16 - 8 * \index(%rdi), %rax
        mov %rax, 8 * \number(%rsi)
    .endm

    begin trampoline_saved_registers
    copy_saved 0, 0 /* rax */
    copy_saved 2, 2 /* rcx */
    copy_saved 3, 1 /* rdx */
    copy_saved 4, 4 /* rsi */
    copy_saved 5, 5 /* rdi */
    copy_saved 6, 8 /* r8 */
    copy_saved 7, 9 /* r9 */
    mov %rdx, 8 * 7(%rsi)
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
        movups %xmm\number, 128 + 16 * \number(%rsi)
    .endr
    ret
    finish trampoline_saved_registers

    /* These stand in for functions of two arguments at most, so other registers are free. */
    .balign UNWINDING_STUB_BYTES
    .globl unwinding_stubs, unwinding_hooks
    .hidden unwinding_stubs, unwinding_hooks
unwinding_stubs:
    .cfi_startproc
    .set .Lindex, 0
    .rept UNWINDING_STUBS
        _CET_ENDBR
        lea unwinding_hooks + 16 * .Lindex(%rip), %r11
        jmp 1f
        .balign UNWINDING_STUB_BYTES, 0xcc
        .set .Lindex, .Lindex + 1
    .endr
1:  save rdi, rsi, r11
    lea 24(%rsp), %rsi
    mov 8(%r11), %edx
    call handler_unwinding
    restore r11, rsi, rdi
    jmp *(%r11)
    .cfi_endproc

    .pushsection .data
    .balign 8
unwinding_hooks:
    .zero 16 * UNWINDING_STUBS
    .popsection

    begin trampoline_sample
    jmp 1f
    .long 1
1:  call trampoline_enter
    call trampoline_exit
    ret
    .long 1
    finish trampoline_sample

    .section .note.GNU-stack, "", @progbits
