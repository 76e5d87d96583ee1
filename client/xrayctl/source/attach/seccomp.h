/* Works out whether a thread's seccomp filters, which the library's thread inherits, let that run.
 */
#pragma once

#include "xrayctl/source/process/tracee.h"

/* Returns target_fail() unless they are known to. Only root on the host can read them. */
bool seccomp_allows_producer(const struct tracee *tracee);
