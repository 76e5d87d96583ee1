/* Drives tests/programs/load.c, which makes a known number of records on demand. */
#pragma once

#include "process.h"

enum { LOAD_RECORDS_PER_ROUND = 4, LOAD_CALLS_PER_ROUND = 2 };

/* As that user, or as ourselves with 0. Returns once it runs. */
struct process *load_start(uid_t uid);
/* The same, but also waits until it is connected, and patched for those who subscribe. */
struct process *load_start_traced(uid_t uid);

/* Gives it one of its commands, and waits until it is done. */
__attribute__((format(printf, 2, 3))) void load_run(struct process *load, const char *format, ...);

/* The `process` frames of all whom we may see. */
json_t *processes_list(void);
/* How many functions the process has patched, or -1 if the daemon does not know it. */
int64_t patched_count(pid_t pid);
