/*
 * What a patched sled calls. Each trampoline keeps the flags and every register,
 * and calls a handler for what it cannot do itself. The library's C uses no vector register.
 */
#pragma once

#include <stdint.h>

struct capture_registers;

void trampoline_enter(void);
void trampoline_exit(void);
void trampoline_tail_exit(void);
void trampoline_enter_arg(void);
void trampoline_stub_enter(void);
void trampoline_stub_tail_exit(void);
void trampoline_custom_event(void);
void trampoline_typed_event(void);

/* Stands in for the function by which the dynamic loader tells debuggers of libraries. */
void trampoline_loader(void);

/* An empty function with both of its sleds patched, for timing them. */
void trampoline_sample(void);

/*
 * For the handler of an entry or exit: the registers that can hold its arguments or its result.
 * `top` is the stack pointer before the sled's call, and `place` the address of the function's
 * return address. They differ for a sled in a stub.
 */
void trampoline_saved_registers(uintptr_t top, struct capture_registers *registers,
                                uintptr_t place);
