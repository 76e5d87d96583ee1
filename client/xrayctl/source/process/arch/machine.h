/* What xrayctl must know of a CPU to stop a thread and to unwind it. Each CPU has a folder here. */
#pragma once

#include "xrayctl/source/process/proc.h"
#include "xrayctl/source/process/target.h"

#ifdef __x86_64__
#include "xrayctl/source/process/arch/x86_64/cpu.h"
#endif

/* Both need the thread stopped under ptrace. */
bool registers_read(pid_t tid, struct registers *registers);
bool registers_write(pid_t tid, const struct registers *registers);

/* False if the thread runs 32-bit code. */
bool registers_are_native(const struct registers *registers);
void registers_to_dwarf(const struct registers *registers, uint64_t dwarf[REGISTER_COUNT]);

/* The system call that the thread is leaving, if any, with its stack pointer and pc. */
struct thread_call registers_call(const struct registers *registers);
int64_t registers_result(const struct registers *registers);
void registers_set_arguments(struct registers *registers, const uint64_t arguments[6]);
void registers_set_result(struct registers *registers, int64_t result);
/* Makes the thread enter the kernel again at the same place, for the call with that number. */
void registers_rewind(struct registers *registers, int64_t number);

/* The registers that a signal interrupted. `sp` is that of the code to which its handler returns.
 */
bool machine_read_signal_frame(const struct target *target, uint64_t sp,
                               uint64_t dwarf[REGISTER_COUNT]);
/* Takes the registers at a function's first instruction back to its caller. */
bool machine_undo_call(const struct target *target, uint64_t dwarf[REGISTER_COUNT]);
/*
 * How far above the stack pointer the function at `start` keeps its frame pointer, by its first
 * instructions. False if they set up none.
 */
bool machine_frame_bytes(const struct target *target, uint64_t start, uint64_t *bytes);
