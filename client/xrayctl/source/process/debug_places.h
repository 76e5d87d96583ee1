/* Where xrayctl looks for the debug files of a process: see proto/elf/debug_file.h. */
#pragma once

#include <limits.h>

#include "proto/elf/debug_file.h"
#include "xrayctl/source/process/proc.h"

struct process_places {
    struct debug_places places; /* It points into the rest, so the struct must not move. */
    struct proc_path top;
    const char *roots[2];
    char cache[PATH_MAX];
};

/* The process's own files, then those of this machine, then debuginfod's cache. */
void process_places_init(struct process_places *places, pid_t tid);
