/*
 * Follows the dynamic loader as a debugger does: through its list of loaded objects, and the empty
 * function that it calls before and after each change. To wrap dlopen instead would change the
 * caller by which it searches for libraries.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

/* What the kernel has told the program of itself. */
struct executable {
    const Elf64_Phdr *segments;
    size_t segment_count;
    uintptr_t entry;
    bool was_run_by_loader; /* As in `ld.so PROGRAM`. Then /proc/self/exe is the loader. */
};

/* Finds the list. False for a static program, whose list is then empty. */
bool loader_find(const struct executable *executable);

/* From now on the loader calls handler_loader. False if its code cannot be changed. */
bool loader_watch(void);

/* Unless it is RT_CONSISTENT, the list and the memory of a library may go at any moment. */
int loader_state(void);

/* Goes through the shared libraries of all namespaces. All zeroes is the start. */
struct loader_cursor {
    const struct r_debug *space;
    const struct link_map *library;
};

bool loader_next(struct loader_cursor *cursor);

/* Defined by whoever calls loader_watch. It runs on the thread that loads or unloads. */
void handler_loader(void);
