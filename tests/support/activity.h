/* What the kernel says that a process has been doing. These count; they do not time. */
#pragma once

#include <stdint.h>

#include "process.h"

/* How often all its threads have gone to sleep, and so how often they were woken. */
uint64_t process_wakeup_count(const struct process *process);
/* Waits until its main thread is seen asleep ten times in a row, as one that spins never is. */
void process_wait_asleep(const struct process *process);
