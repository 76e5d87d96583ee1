/* Assembler macros for trampolines. */

/* Without its note, the linker would take -fcf-protection away from the whole program. */
#include <cet.h>

.macro save registers:vararg
    .irp register, \registers
        push %\register
        .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro restore registers:vararg
    .irp register, \registers
        pop %\register
        .cfi_adjust_cfa_offset -8
    .endr
.endm

.macro begin name
    .p2align 6
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
    _CET_ENDBR
.endm

.macro finish name
    .cfi_endproc
    .size \name, . - \name
.endm

/* The flags travel in ax, since popf is slow. These save and restore rax too. */
.macro save_flags
    save rax
    lahf
    seto %al
    save rax
.endm

.macro restore_flags
    restore rax
    add $0x7f, %al
    sahf
    restore rax
.endm
