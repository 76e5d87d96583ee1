/* The constants and types of x86-64 that arch/machine.h asks for. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/user.h>

#define MACHINE_NAME "x86-64"

enum {
    MACHINE_ELF = EM_X86_64,
    RELOCATION_RELATIVE = R_X86_64_RELATIVE,
    RELOCATION_DATA = R_X86_64_GLOB_DAT,
    RELOCATION_FUNCTION = R_X86_64_JUMP_SLOT,
};
#define MACHINE_AUDIT AUDIT_ARCH_X86_64

/* So many bytes below the stack pointer are still the function's own. */
enum { RED_ZONE_BYTES = 128 };

/* As DWARF numbers them. */
enum { REGISTER_BP = 6, REGISTER_SP, REGISTER_PC = 16, REGISTER_COUNT };

struct registers {
    struct user_regs_struct of;
};

/* The stub's code, the frame that it restores a thread from, and its store of vector registers. */
enum { STUB_BYTES = 160, STUB_FRAME_WORDS = 18, STUB_VECTOR_BYTES = 4096 };
