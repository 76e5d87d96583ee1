/*
 * Lighter stand-ins for XRay's trampolines.
 * They need not save the flags or any vector register, since they know their handlers.
 */
#pragma once

void trampoline_enter(void);
void trampoline_exit(void);
void trampoline_tail_exit(void);
void trampoline_enter_arg(void);
