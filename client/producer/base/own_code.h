/*
 * Some servers move their code to huge pages while they have one thread: they copy it, map fresh
 * pages over it, and copy it back. A sender that ran in that code would die, and the program with
 * it. So the linked library's code is not among the program's. It is linked as data, on pages of
 * its own, and made executable at start-up. The preloaded library has its own mapping anyway.
 */
#pragma once

#include <stdbool.h>

/*
 * For a function that the program may call before start-up. It is linked as ordinary code, and may
 * call no other function of the library until own_code_enable has succeeded.
 */
#define ALWAYS_RUNNABLE __attribute__((section(".text.always_runnable")))

/* False if the system does not allow it. Then the library does nothing. */
bool own_code_enable(void);
