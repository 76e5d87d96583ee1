/* The stubs through which the library hears of exceptions and longjmp: see sleds/imports.h. */
#pragma once

#define UNWINDING_STUBS 64
#define UNWINDING_STUB_BYTES 16

#ifndef __ASSEMBLER__
#include <elf.h>
#include <stdint.h>

enum unwinding { UNWINDING_THROW, UNWINDING_CATCH, UNWINDING_JUMP };

enum { RELOCATION_CALL = R_X86_64_JUMP_SLOT, RELOCATION_ADDRESS = R_X86_64_GLOB_DAT };

struct unwinding_hook {
    uintptr_t target;
    enum unwinding kind;
};

/* Each stub calls handler_unwinding with its hook's kind, and then jumps to its hook's target. */
extern const uint8_t unwinding_stubs[UNWINDING_STUBS][UNWINDING_STUB_BYTES]
    __attribute__((visibility("hidden")));
extern struct unwinding_hook unwinding_hooks[UNWINDING_STUBS] __attribute__((visibility("hidden")));

/* The stack pointer that longjmp will restore. glibc hides it with a secret of the thread's. */
static inline uintptr_t jump_stack_pointer(const uintptr_t *buffer)
{
    uintptr_t pointer = buffer[6];
    __asm__("ror $17, %0; xor %%fs:0x30, %0" : "+r"(pointer) : : "cc");
    return pointer;
}
#endif
