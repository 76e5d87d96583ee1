/* Works out whether the library's thread could run under the seccomp filters that it inherits. */
#pragma once

#include "proto/ingest/invitation.h"
#include "xrayctl/source/process/proc.h"
#include "xrayctl/source/process/target.h"

/* Returns target_fail() unless they are known to. It reads them, which only root on the
 * host may. If they are its own, as within one container, it tries them out.
 * Sets `copying` for the invitation. */
bool seccomp_allows_producer(struct target *target, pid_t tid, const struct thread_status *status,
                             uint32_t *copying);
