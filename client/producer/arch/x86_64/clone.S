/* machine_clone(flags, stack_top, thread_pointer, cleared_at_end, run): see machine.h. */
#include <sys/syscall.h>

#include "producer/arch/macros.inc"

    .text
    begin machine_clone
    mov %r8, %r9
    mov %rdx, %r8
    mov %rcx, %r10
    mov $SYS_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    ret
1:  .cfi_undefined rip
    xor %ebp, %ebp
    call *%r9
    xor %edi, %edi
    mov $SYS_exit, %eax
    syscall
    finish machine_clone

    .section .note.GNU-stack, "", @progbits
