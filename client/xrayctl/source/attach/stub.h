/*
 * The code that a borrowed thread runs. Every way through it ends in stub_restore, which puts back
 * the thread as it was. So it needs no tracer to finish, and the tracer may die at any moment.
 */
#pragma once

#include <stdint.h>

/* What stub_restore puts back. It lies just below the red zone, and rbx points to it. */
struct stub_frame {
    uint64_t signal_mask;
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t flags;
    uint64_t pc;
};

/* Makes the system call that the registers describe. This is the first byte. */
extern const uint8_t stub_system_call[];

/*
 * Calls r12 with rdi, then makes a system call that shows a tracer the result in rdi. It keeps the
 * vector registers at rsp, in STUB_VECTOR_BYTES of aligned zeroes: with xsave, unless r13 is 0.
 */
extern const uint8_t stub_call[];
enum { STUB_VECTOR_BYTES = 4096 };

extern const uint8_t stub_restore[];
extern const uint8_t stub_end[];
