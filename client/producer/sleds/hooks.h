/*
 * While a process is traced, the library must hear of a few things before they happen: a library is
 * loaded, a child is made, a page's protection changes. So it hooks the dynamic loader and some of
 * the C library's system calls. While nobody looks, the original instructions are back.
 *
 * It hooks the system call, and not the function, so that calls within the C library count too, as
 * that of posix_spawn. Stubs are never unmapped, since a thread may still be in one.
 */
#pragma once

#include "producer/arch/hook_code.h"
#include "producer/sleds/code.h"

/*
 * These open and close the code themselves. `libc` is the C library's code. Returns whether the
 * loader now calls handler_loader, or there is none.
 */
bool hooks_install(const struct segment *libc);
void hooks_remove(void);

/* Whether the C library has a site for that system call, and all such sites are hooked now. */
bool hooks_hear(long number);
