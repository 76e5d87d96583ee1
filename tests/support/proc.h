/* What the kernel says of a process's threads. */
#pragma once

#include "process.h"

/* The rest of that line of /proc/TID/status, such as "S (sleeping)" for "State". */
const char *thread_status(pid_t tid, const char *field);

/* Waits until the process's first thread sleeps in that system call. */
void process_wait_call(const struct process *process, long number);
