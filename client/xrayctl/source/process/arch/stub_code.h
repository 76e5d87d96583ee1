/* The CPU's side of stub.h: the stub's code, and the registers with which a thread enters it. */
#pragma once

#include "xrayctl/source/process/arch/machine.h"

extern const uint64_t stub_code[STUB_BYTES / sizeof(uint64_t)];

/* Where the code and the frame are in the process. */
struct stub_place {
    uint64_t code;
    uint64_t frame;
};

/* The frame must lie right below the thread's red zone. */
void stub_frame_fill(uint64_t frame[STUB_FRAME_WORDS], const struct registers *registers,
                     uint64_t signal_mask);

/*
 * Each of these aims a thread's registers at one way through the stub. All but the first return the
 * pc after the system call at which a tracer can take the result.
 */
void stub_aim_restore(struct registers *registers, struct stub_place place);
uint64_t stub_aim_system_call(struct registers *registers, struct stub_place place, int64_t number,
                              const uint64_t arguments[6]);
/*
 * Makes the call with the stack pointer `call->sp`, and adds the bytes that it moved to the result
 * in the frame. It leaves the signal mask alone.
 */
uint64_t stub_aim_transfer(struct registers *registers, struct stub_place place,
                           const struct thread_call *call);
/*
 * Calls a function on the stack that ends at `stack`. STUB_VECTOR_BYTES of aligned zeroes must lie
 * above that. The function's result becomes the first argument of the system call.
 */
uint64_t stub_aim_function(struct registers *registers, struct stub_place place, uint64_t function,
                           uint64_t argument, uint64_t stack);
