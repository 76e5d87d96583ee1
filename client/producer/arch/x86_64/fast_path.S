/*
 * The trampolines of function sleds, which write an ordinary record themselves: in C that takes twice
 * the registers, each of which must be saved. At the first doubt they leave everything as it was,
 * and call handler_function. sled_code.h shows the sleds that call them.
 */
#include "producer/arch/macros.inc"
#include "producer/arch/offsets.h"

/* On the stack: rdi, rsi, rdx, rcx, the flags, rax, and two return addresses. */
#define ARGUMENT 0
#define SAVED_RSI 8
#define SAVED_RDX 16
#define SAVED_RCX 24
#define SAVED_RAX 40
#define SLED_RETURN 48
#define PLACE 56

/*
 * The place is the address of the function's return address. A sled in a stub is *displaced*: it is
 * called further down the stack, and has there the distance to the place instead.
 */
.macro load_place register
    lea PLACE(%rsp), \register
    .if is_displaced
        add (\register), \register
    .endif
.endm

/* As bindings_find and binding_try_enter. Leaves the binding in rsi, and the place in rdi. */
.macro enter_binding name
    mov %fs:0, %rdx
    movabs $BINDING_HASH, %rsi
    imul %rdx, %rsi
    shr $BINDING_HASH_SHIFT, %rsi
    and tracing + OFFSET_TRACING_BINDING_MASK(%rip), %rsi
    shl $BINDING_SHIFT, %rsi
    add tracing + OFFSET_TRACING_BINDINGS(%rip), %rsi
    cmp %rdx, OFFSET_BINDING_KEY(%rsi)
    jne .Lprobe_\name
.Lfound_\name:
    cmpq $0, OFFSET_BINDING_BUSY(%rsi)
    jne .Lslow_\name
    load_place %rdi
    mov %rdi, OFFSET_BINDING_BUSY(%rsi)
    cmp %rdx, OFFSET_BINDING_KEY(%rsi)
    jne .Lleave_\name
.endm

.macro probe_bindings name
.Lprobe_\name:
    mov $BINDING_PROBES, %ecx
1:  cmpq $0, OFFSET_BINDING_KEY(%rsi)
    je .Lslow_\name
    dec %ecx
    jz .Lslow_\name
    add $1 << BINDING_SHIFT, %rsi
    cmp %rdx, OFFSET_BINDING_KEY(%rsi)
    jne 1b
    jmp .Lfound_\name
.endm

/* As recorder_is_straightforward. Leaves the recorder in rcx, and the ticks that passed in rax. */
.macro check_recorder otherwise
    mov OFFSET_BINDING_RECORDER(%rsi), %rcx
    mov OFFSET_HEAD(%rcx), %rdx
    cmp OFFSET_LIMIT(%rcx), %rdx
    jae \otherwise
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    cmp OFFSET_DUE_TICKS(%rcx), %rax
    jae \otherwise
    sub OFFSET_TICKS(%rcx), %rax
    cmp tracing + OFFSET_TRACING_PAUSE_TICKS(%rip), %rax
    jae \otherwise
.endm

/*
 * Puts the fingerprint in rdx: see recorder.h. It leaves out r10, r11 and the flags, which the
 * dynamic loader changes when a jump goes through the PLT for the first time.
 */
.macro take_fingerprint
    load_place %rdx
    add (%rdx), %rdx
    .irp word, ARGUMENT(%rsp), SAVED_RSI(%rsp), SAVED_RDX(%rsp), SAVED_RCX(%rsp), \
               SAVED_RAX(%rsp), %r8, %r9, %rbx, %rbp, %r12, %r13, %r14, %r15
        imul $0x61c88647, %rdx
        add \word, %rdx
    .endr
.endm

/* As frames_are_current and frames_open. Leaves the new top in rdx, and the tag in edi. */
.macro open_frame otherwise
    mov OFFSET_TOP(%rcx), %rdx
    cmp OFFSET_LAST(%rcx), %rdx
    je \otherwise
    cmp OFFSET_FLOOR(%rcx), %rdi
    jbe \otherwise
    mov %rdi, FRAME_BYTES + OFFSET_FRAME_PLACE(%rdx)
    not %rdi
    add OFFSET_FRAME_PLACE(%rdx), %rdi
    cmp OFFSET_REACH(%rcx), %rdi
    jae \otherwise
    cmpl $0, OFFSET_STACK_KIND(%rcx)
    jne 1f
    .irp back, 0, 1, 2
        mov OFFSET_FRAME_PLACE - \back * FRAME_BYTES(%rdx), %rdi
        mov (%rdi), %rdi
        cmp OFFSET_FRAME_RETURN_ADDRESS - \back * FRAME_BYTES(%rdx), %rdi
        jne \otherwise
    .endr
1:  add $FRAME_BYTES, %rdx
    .if is_displaced
        load_place %rdi
        mov (%rdi), %rdi
    .else
        mov PLACE(%rsp), %rdi
    .endif
    mov %rdi, OFFSET_FRAME_RETURN_ADDRESS(%rdx)
    mov SLED_RETURN(%rsp), %rdi
    sub $11, %rdi
    mov %rdi, OFFSET_FRAME_SLED(%rdx)
    mov 2(%rdi), %edi
    mov %edi, OFFSET_FRAME_TAG(%rdx)
    test %edi, %edi
    js \otherwise
.endm

/* If the newest frame is this one, leaves the new top in rdx, and the tag in edi. */
.macro close_frame otherwise, tag_offset
    mov OFFSET_TOP(%rcx), %rdx
    cmp OFFSET_FRAME_PLACE(%rdx), %rdi
    jne \otherwise
    mov SLED_RETURN(%rsp), %rdi
    mov \tag_offset(%rdi), %edi
    test %edi, %edi
    js \otherwise
    xor OFFSET_FRAME_TAG(%rdx), %edi
    shl $4, %edi
    jnz \otherwise
    mov OFFSET_FRAME_TAG(%rdx), %edi
    sub $FRAME_BYTES, %rdx
.endm

/* As fdr_function, fdr_metadata for an argument, and ring_publish. */
.macro write_record kind
    mov %rdx, OFFSET_TOP(%rcx)
    add %rax, OFFSET_TICKS(%rcx)
    shl $4, %edi
    shl $32, %rax
    lea 2 * \kind(%rax, %rdi), %rax
    mov OFFSET_HEAD(%rcx), %rdx
    mov OFFSET_BASE(%rcx), %rdi
    mov %rax, (%rdi, %rdx)
    add $8, %rdx
    .if \kind == 3
        mov ARGUMENT(%rsp), %rax
        movq $6 << 1 | 1, (%rdi, %rdx)
        movq $0, 8(%rdi, %rdx)
        mov %rax, 1(%rdi, %rdx)
        add $16, %rdx
    .endif
    mov %rdx, OFFSET_HEAD(%rcx)
    mov OFFSET_SHARED(%rcx), %rdi
    mov %rdx, OFFSET_SHARED_HEAD(%rdi)
.endm

/* `kind` is an enum sled_kind. The sled's call ends `call_end` bytes into it. */
.macro function_trampoline name, kind, call_end, tag_offset, displaced=0
    .set is_displaced, \displaced
    begin trampoline_\name
    save_flags
    save rcx, rdx, rsi, rdi
    enter_binding \name
    check_recorder .Lleave_\name
    .if \kind == 0 || \kind == 3
        mov OFFSET_HEAD(%rcx), %rdx
        cmp OFFSET_TAIL_END(%rcx), %rdx
        je .Lafter_tail_\name
.Ltimed_\name:
        open_frame .Lleave_\name
    .else
        close_frame .Lleave_\name, (\tag_offset-\call_end)
    .endif
    write_record \kind
    .if \kind == 2
        mov %rdx, OFFSET_TAIL_END(%rcx)
        take_fingerprint
        mov %rdx, OFFSET_TAIL_FINGERPRINT(%rcx)
    .endif
    movq $0, OFFSET_BINDING_BUSY(%rsi)
    cmpb $0, OFFSET_BINDING_HAS_DEFERRED(%rsi)
    jne .Lcatch_up_\name
.Ldone_\name:
    .cfi_remember_state
    restore rdi, rsi, rdx, rcx
    restore_flags
    ret
    .cfi_restore_state

    .if \kind == 0 || \kind == 3
.Lafter_tail_\name:
        /* As request_is_tail_callee. Only the callee may have a delta of 0. */
        test %rax, %rax
        jz .Lleave_\name
        take_fingerprint
        cmp OFFSET_TAIL_FINGERPRINT(%rcx), %rdx
        jne .Ltimed_\name
        xor %eax, %eax
        jmp .Ltimed_\name
    .endif
    probe_bindings \name
.Lcatch_up_\name:
    xor %edi, %edi
    jmp 1f
.Lleave_\name:
    movq $0, OFFSET_BINDING_BUSY(%rsi)
.Lslow_\name:
    mov SLED_RETURN(%rsp), %rdi
    sub $\call_end, %rdi
1:  load_place %rsi
    take_fingerprint
    save r8, r9, r10, r11
    mov %rdx, %r8
    lea 32 + PLACE(%rsp), %r9
    mov 32 + ARGUMENT(%rsp), %rdx
    mov $\kind, %ecx
    call handler_function
    restore r11, r10, r9, r8
    jmp .Ldone_\name
    finish trampoline_\name
.endm

    .text
    function_trampoline enter, 0, 11, 2
    function_trampoline exit, 1, 5, 6
    function_trampoline tail_exit, 2, 11, 2
    function_trampoline enter_arg, 3, 11, 2
    function_trampoline stub_enter, 0, 11, 2, 1
    function_trampoline stub_tail_exit, 2, 11, 2, 1

    .section .note.GNU-stack, "", @progbits
