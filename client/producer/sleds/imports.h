/*
 * No sled runs when an exception or a longjmp ends a call. To see that moment, the library hooks
 * the functions that throw, catch and jump, in each object's table of imports, the GOT.
 *
 * A stub goes on to the same address for good, so a thread may be inside it at any time. Where
 * nothing can be hooked, as in a static program, such calls end as they were last seen.
 */
#pragma once

#include <stdbool.h>

#include "producer/arch/unwinding.h"
#include "producer/sleds/code.h"

enum { IMPORTS_MAX = 7, STAND_INS = 4 };

/* A function of the library's that can take the place of one of the C library's. */
struct stand_in {
    const char *name;
    void (*function)(void);
};

/* Zero it, and set `dynamic` if the object has that segment. */
struct imports {
    const Elf64_Dyn *dynamic;
    bool is_searched;
    uintptr_t displaced[STAND_INS][2]; /* By each stand-in: in a call's entry, and an address's. */
    unsigned count;
    struct import {
        uintptr_t *entry;
        enum unwinding kind;
    } list[IMPORTS_MAX];
};

/*
 * For an object that stays loaded meanwhile. Call it often while hooks are wanted: the dynamic
 * loader overwrites an entry when its function is first called.
 */
bool imports_differ(struct imports *imports, uintptr_t bias, bool are_hooked);

/* Between code_open and code_close. */
void imports_set(struct imports *imports, bool are_hooked);

/*
 * Points the object's imports of those names at the stand-ins, or back again. It leaves an entry
 * that leads neither to `libc` nor, being unresolved, to the object's `own` code. Likewise between
 * code_open and code_close.
 */
void imports_stand_in(struct imports *imports, uintptr_t bias, const struct stand_in *stand_ins,
                      bool are_on, const struct segment *libc, const struct segment *own);
