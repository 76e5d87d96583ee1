/*
 * What the dynamic loader tells debuggers. It calls an empty function before and after it loads or
 * unloads a library, and says meanwhile that its list is not consistent. The library hooks that
 * function. To wrap dlopen instead would change the caller by which it searches for libraries.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* What the kernel has told the program of itself. */
struct executable {
    const Elf64_Phdr *segments;
    size_t segment_count;
    uintptr_t entry;
    uintptr_t libc;         /* An address in the C library's code. */
    bool was_run_by_loader; /* As in `ld.so PROGRAM`. Then /proc/self/exe is the loader. */
};

/* False for a static program, which has no loader. */
bool loader_find(const struct executable *executable);

/* The empty function, or NULL if there is no loader. */
uint8_t *loader_signal_function(void);

/* Unless it is RT_CONSISTENT, the memory of a library may go at any moment.
 * Before glibc 2.35 it does not cover the namespaces of dlmopen. */
int loader_state(void);

/* The list of the first namespace, from the executable on. Only for a thread inside the loader. */
const struct link_map *loader_list(void);

/* The hook calls this, on the thread that loads or unloads. */
void handler_loader(void);
